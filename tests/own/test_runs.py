"""A Dataset and a file of vectors, through the real command."""

import json

import numpy as np
import pytest
import torch

from lightning_corrdis.commands import main

FIT = "fit --config vectors --trainer.logger false --evaluation.figures false"
NOISY = """
import torch

class Noisy(torch.utils.data.Dataset):
    def __init__(self, count: int):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, row):
        return torch.rand(6) + row % 3
"""


@pytest.mark.slow
def test_a_dataset_with_random_transforms_resumes_exactly(tmp_path, monkeypatch):
    (tmp_path / "noisy_rows.py").write_text(NOISY)
    monkeypatch.syspath_prepend(tmp_path)
    flags = (
        "--data.source noisy_rows.Noisy --data.source.count 90 --data.pair null --data.batch_size 8"
    )
    for name, steps in ("whole", "4"), ("resumed", "2"):
        run = ["--trainer.max_steps", steps, "--trainer.default_root_dir", str(tmp_path / name)]
        assert not main([*FIT.split(), *flags.split(), *run])
    whole, resumed = (tmp_path / name / "checkpoints/last.ckpt" for name in ("whole", "resumed"))
    assert not main(["fit", "--ckpt_path", str(resumed), "--trainer.max_steps", "4"])
    weights = [torch.load(path)["state_dict"] for path in (whole, resumed)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_partly_labelled_vectors_with_a_split_train_and_score(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    factors = rng.integers(2, size=(400, 2)).astype(float)
    vectors = factors @ rng.normal(size=(2, 8)) + rng.normal(0, 0.01, (400, 8))
    factors[rng.random(factors.shape) < 0.3] = np.nan
    split = np.repeat([0, 1, 2], [240, 40, 120])
    np.savez(tmp_path / "a.npz", x=vectors, factors=factors, factor_names=["a", "b"], split=split)
    monkeypatch.chdir(tmp_path)
    flags = (
        "--data.source a.npz --data.pair [a,b] --trainer.max_steps 2 --trainer.default_root_dir run"
    )
    assert not main([*FIT.split(), *flags.split()])
    scores = json.loads((tmp_path / "run" / "scores.json").read_text())["scores"]
    assert min(scores["accuracy/a"], scores["accuracy/b"]) > 0.9
