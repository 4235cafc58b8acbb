import numpy as np
import pandas as pd
import pytest
from PIL import Image

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.sources import open_source

ROWS = np.arange(24)
WHO, KIND = ROWS // 4, ROWS % 2
VECTORS = np.random.default_rng(0).normal(size=(24, 2))
TABLE = pd.DataFrame({"a": VECTORS[:, 0], "b": VECTORS[:, 1], "donor": WHO, "label": KIND})


class Items:
    def __len__(self):
        return 24

    def __getitem__(self, row):
        return VECTORS[row], {"label": KIND[row], "speaker": WHO[row]}


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (TABLE, {}),
        (TABLE.drop(columns="label"), {"labels": {"label": KIND}}),
        ({"vectors": VECTORS, "factors": {"label": KIND}, "video": WHO}, {"subject": "video"}),
        (VECTORS, {"labels": {"label": KIND}, "subject": WHO}),
        (Items(), {}),
    ],
)
def test_a_sources_labels_carry_subjects_that_are_no_factor_or_feature(data, options):
    source = open_source(data, exact_labels=True, **options)
    labels = source.labels(ROWS[::-1])
    assert (source.shape, labels.names, labels.exact) == ((2,), ("label",), True)
    assert labels.subjects.tolist() == [*map(str, WHO[::-1])]


def test_features_leave_out_what_is_ignored_or_paired_and_stored_runs_have_no_subject():
    assert open_source(TABLE, ignore=["b"]).feature_names == ("a",)
    assert open_source(TABLE, pair=["donor", "label"]).space.names == ("donor", "label")
    stored = open_source(TABLE, legacy_columns=True)
    assert stored.feature_names == ("a", "b", "donor") and stored.labels(ROWS).subjects is None
    with pytest.raises(CorrdisError, match="subject"):
        open_source("dsprites_rendered", subject="shape")


@pytest.mark.parametrize("factors", [{"kind": KIND}, {}])
def test_pictures_without_a_row_are_their_own_subjects(tmp_path, factors):
    names = [f"{'ab'[row % 2]}/{row}.png" for row in ROWS]
    for row, name in enumerate(names):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("L", (4, 4), row).save(tmp_path / name)
    table = pd.DataFrame({"file": names, "patient_id": WHO} | factors)
    table[:20].to_csv(tmp_path / "labels.csv", index=False)
    labels = open_source(tmp_path, cache=str(tmp_path / ".cache")).labels(ROWS)
    assert pd.factorize(labels.subjects)[0].tolist() == [*WHO[:20], 5, 6, 7, 8]
    assert labels.names == (tuple(factors) or ("class",))
