"""A user's own images, from `fit` to their scores."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

pytestmark = pytest.mark.filterwarnings("ignore::lightning_corrdis.errors.CorrdisWarning")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """A text factor, an integer that follows it, and a continuous one."""
    folder, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    kind = rng.integers(3, size=900)
    size, light = np.where(rng.random(900) < 0.4, kind, rng.integers(3, size=900)), rng.random(900)
    for row, values in enumerate(zip(kind / 2, size / 2, light, strict=True)):
        Image.new("RGB", (5, 9), tuple(int(255 * v) for v in values)).save(folder / f"{row}.png")
    columns = {"kind": np.array(["cat", "dog", "eel"])[kind], "size": size, "light": light}
    table = pd.DataFrame({"file": [f"{row}.png" for row in range(900)]} | columns)
    table.to_csv(folder / "labels.csv", index=False)
    return {"data.source": folder, "data.pair": "null", "evaluation.at_end": "true"}


def test_data_as_they_are_report_their_correlations_and_parity(corrdis, photos, tmp_path):
    corrdis.fit(tmp_path, settings=photos)
    corrdis.again("test", tmp_path)
    record = corrdis.record(tmp_path)
    scores, skipped = record["scores"], " ".join(record["protocol"]["skipped"])
    assert record["factors"] == ["kind", "size", "light"]
    assert record["matrices"]["cramers_v"][0][1] == pytest.approx(0.4, abs=0.15)
    assert {"parity/mean", "sap", "accuracy/light"} <= set(scores)
    assert not {"unfairness/mean", "beta_vae"} & set(scores) and "beta_vae" in skipped


def test_resampling_reports_the_correlation_that_it_reached(corrdis, photos, tmp_path):
    corrdis.fit(tmp_path, settings=photos | {"data.pair": "[size,light]", "data.sigma": 0.2})
    scores = corrdis.record(tmp_path)["scores"]
    assert 0.8 < scores["data/pearson_r"] < 0.95
    assert 200 < scores["data/effective_sample_size"] < 400


def test_listed_pairs_need_no_labels(corrdis, photos, tmp_path):
    (tmp_path / "pairs.csv").write_text("".join(f"{i}.png,{i + 1}.png\n" for i in range(0, 900, 2)))
    listed = {"data.labels": "none", "data.image_pairs": tmp_path / "pairs.csv"}
    corrdis.fit(tmp_path / "run", "weak", photos | listed)
    record = corrdis.record(tmp_path / "run")
    assert record["protocol"]["pairing"] == "listed" and record["factors"] == []
    assert {key.split("/")[0] for key in record["scores"]} == {"unsupervised", "validation", "data"}


@pytest.mark.parametrize(
    ("config", "name"),
    [("vectors", "t.csv"), pytest.param("weak", "t.jsonl", marks=pytest.mark.slow)],
)
def test_a_table_of_vectors_trains_resumes_and_is_no_config(corrdis, tmp_path, config, name):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 4)), columns=["x0", "x1", "x2", "x3"])
    table = table.assign(a=rng.integers(3, size=200), b=rng.integers(2, size=200))
    table.to_csv(tmp_path / "t.csv", index=False)
    table.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    own = {"data.source": tmp_path / name, "data.factors": "[a,b]", "data.pair": "[a,b]"}
    corrdis.fit(tmp_path / "run", config, own)
    corrdis.again("fit", tmp_path / "run", "--trainer.max_steps", 6)
    saved = corrdis.saved(tmp_path / "run")
    assert saved["global_step"] == 6 and saved["state_dict"]["x_scale.mean"].shape == (4,)
