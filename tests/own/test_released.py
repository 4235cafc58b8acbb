"""Stored runs reopen only if their data keep the rows, labels and identities of release 0.2."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from torch.utils.data import Subset

from lightning_corrdis import encode, load_run
from lightning_corrdis.commands import main
from lightning_corrdis.sources import open_source

STORED = Path(__file__).parents[1] / "data" / "table-16aac60"
"""Two steps of that release on `rows.csv`. Only the checkpoint's paths were made relative."""
PIXELS = (np.arange(24 * 5 * 7 * 3) * 37 % 251).astype(np.uint8).reshape(24, 5, 7, 3)


def folder(path):
    for i, picture in enumerate(PIXELS):
        name = f"{'test' if i % 4 else 'train'}/{'ab'[i % 3 > 0]}/{i}.pgm"
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(b"P5 7 5 255 " + picture[..., 0].tobytes())
    return path


def table(path):
    rows = [f"{i}.pgm,{'xyz'[i % 3]},{i / 8}" for i in range(20, 2, -1)]
    (folder(path) / "labels.csv").write_text("\n".join(["file,kind,mass", *rows]))
    return path


def arrays(_):
    return {"images": PIXELS, "factors": np.arange(24) % 3}


def dataset(_):
    items = [{"image": Image.fromarray(p), "id": f"p{i}", "k": i % 2} for i, p in enumerate(PIXELS)]
    return Subset(items, range(24))


@pytest.mark.parametrize(
    ("make", "fingerprint", "last_identity"),
    [
        (folder, "57300fae75aff0cf", 8122518611878531614),
        (table, "5c4ec0e6aa80f62b", 9238624367556733014),
        (arrays, "85a74d398e5bb092", 12433077221317408331),
        (dataset, "5846a509116269d3", 4314947623370309409),
    ],
)
def test_data_are_read_as_they_were(tmp_path, make, fingerprint, last_identity):
    source = open_source(make(tmp_path), (5, 7))
    assert (source.fingerprint, source.identities[-1]) == (fingerprint, last_identity)


def test_a_stored_run_on_a_table_keeps_its_features_and_its_factors_kinds(tmp_path, monkeypatch):
    """That release took `age` and `level` as quantities, and the scattered `label` as classes."""
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    run = load_run(checkpoint := "checkpoints/last.ckpt")
    source = run.data.source
    assert source.fingerprint == run.provenance["data"]["fingerprint"]
    assert source.fingerprint != open_source("rows.csv", factors=source.space.names).fingerprint
    assert source.feature_names == ("mass", "height", "patient_id", "set", "group")
    encode(checkpoint, "rows.csv", out="codes.npz", factors=source.space.names)
    assert np.load("codes.npz")["codes"].shape == (300, 2)
    assert not main(["fit", "--ckpt_path", checkpoint, "--trainer.max_steps", "3"])
    resumed = load_run(checkpoint)
    assert (resumed.step, resumed.data.source.fingerprint) == (3, source.fingerprint)
    assert "changes" not in resumed.provenance
