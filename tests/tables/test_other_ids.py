"""Ids and markers of no label, under the names and spellings that people give them."""

import numpy as np
import pandas as pd
import pytest

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.tables import as_codes, read_codes
from lightning_corrdis.sources import open_source

RNG = np.random.default_rng(0)
KIND, ORDER = RNG.integers(3, size=90), RNG.permutation(90)
NUMBERS, NAMES = 100 + RNG.permutation(9000)[:90], np.array([f"s{row}" for row in range(90)])
CODES = pd.DataFrame({"z0": KIND + 0.01 * RNG.normal(size=90), "z1": RNG.normal(size=90)})
LABELS = pd.DataFrame({"kind": KIND})


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_joined(file):
    assert file.labels.names == ("kind",) and file.codes.shape == (90, 2)
    assert file.labels.values[:, 0].tolist() == KIND.tolist()


def test_whole_numbers_under_one_name_on_both_sides_are_ids():
    CODES.assign(eid=NUMBERS).to_csv("c.csv", index=False)
    LABELS.assign(eid=NUMBERS).iloc[ORDER].to_csv("l.csv", index=False)
    assert_joined(read_codes("c.csv", factors=["l.csv"]))
    source = open_source("c.csv", 64, labels="l.csv")
    assert source.shape == (2,) and source.labels(np.arange(90)).values[:, 0].tolist() == [*KIND]


@pytest.mark.parametrize("key", ["id", "filenames", "sample_ids"])
def test_an_archives_ids_join_under_any_usual_name(key):
    np.savez("c.npz", codes=CODES.to_numpy(), **{key: NAMES})
    LABELS.assign(id=NAMES).iloc[ORDER].to_csv("l.csv", index=False)
    assert_joined(read_codes("c.npz", factors=["l.csv"]))


@pytest.mark.parametrize(
    ("codes", "labels"),
    [
        (CODES.set_axis(NAMES), dict(LABELS.set_axis(NAMES).iloc[ORDER])),
        (CODES.assign(id=NUMBERS), LABELS.assign(id=NUMBERS).iloc[ORDER].reset_index(drop=True)),
        (CODES.set_axis(NUMBERS), LABELS.set_axis(NUMBERS.astype(str)).iloc[ORDER]),
    ],
)
def test_frames_join_by_their_ids(codes, labels):
    assert_joined(as_codes(codes, labels))


@pytest.mark.parametrize(
    ("codes", "labels"),
    [(CODES, LABELS), (CODES.assign(file=np.char.add(NAMES, ".wav")), LABELS.assign(clip=NAMES))],
)
def test_shuffled_labels_that_cannot_be_joined_are_refused(codes, labels):
    codes.to_parquet("c.parquet")
    labels.iloc[ORDER].to_parquet("l.parquet")
    with pytest.raises(CorrdisError, match="--ignore"):
        read_codes("c.parquet", factors=["l.parquet"])


@pytest.mark.parametrize(("classes", "marker"), [("abc", "-1"), ("012", "-2"), ("abc", "-")])
def test_a_marker_is_never_a_class_unasked(classes, marker):
    cells = [marker] * 20 + [classes[kind] for kind in KIND[20:]]
    CODES.assign(kind=cells).to_csv("c.csv", index=False)
    if marker != "-":
        with pytest.raises(CorrdisError, match=f"--missing {marker}"):
            read_codes("c.csv")
    labels = read_codes("c.csv", missing=[marker] * (marker != "-")).labels
    assert labels.classes == (tuple(classes),) and np.isnan(labels.values).sum() == 20
