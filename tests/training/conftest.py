import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from lightning_corrdis.commands import main

collect_ignore = ["second_device.py"]  # Importing it changes torch.

TINY = {
    "data.resolution": 8,
    "data.batch_size": 8,
    "trainer.max_steps": 4,
    "trainer.accelerator": "cpu",
    "trainer.precision": 32,
    "trainer.logger": "false",
    "trainer.enable_progress_bar": "false",
    "evaluation.at_end": "false",
    "evaluation.train_rows": 200,
    "evaluation.test_rows": 100,
    "evaluation.figures": "false",
}
"""Flags that make any config train in a moment."""

STAGED = {"model.validate_every": 1, "model.baseline_steps": 2, "model.hidden": "[16]"}
MODELS = {
    "VAE": ("quickstart", {"model": "VAE"}),
    "AnnealedVAE": ("quickstart", {"model": "AnnealedVAE", "model.anneal_steps": 4}),
    "FactorVAE": ("quickstart", {"model": "FactorVAE", "model.discriminator_width": 16}),
    "BetaTCVAE": ("quickstart", {}),
    "DIPVAE-II": ("quickstart", {"model": "DIPVAE", "model.variant": "ii"}),
    "AdaGVAE": ("weak", {}),
    "AdaMLVAE": ("weak", {"model": "AdaMLVAE"}),
    "HFSVAE": ("hfs", {}),
    "QLAE": ("qlae", {}),
    "flow prior": ("hfs", {"model.prior": "flow"}),
    "iVAE": ("weak", {"model.prior": "conditional", "data.observed": "[azimuth]"}),
    "CVAE": ("cvae", STAGED),
    "CVAE with a mixture and a flow": (
        "cvae",
        STAGED | {"model.posterior": "mixture", "model.prior": "flow"},
    ),
    "a few labels": ("quickstart", {"data.labelled": 20}),
    "a user's": ("quickstart", {"model": "my_models.CrossBatchVAE"}),
}
ALIKE = {"VAE", "BetaTCVAE", "DIPVAE-II", "AdaMLVAE", "HFSVAE", "CVAE", "iVAE"}
"""Another of the models has each kind of state and noise that these have."""


class Corrdis:
    """The command, on tiny settings, and with few rows in place of the rendered grid."""

    models = MODELS

    def __init__(self, source):
        self.source = source

    def flags(self, folder, config="quickstart", settings=()):
        settings = dict(settings)
        classes = {key: settings.pop(key) for key in ("model", "data") if key in settings}
        chosen = {"config": config} | classes | TINY | {"trainer.default_root_dir": folder}
        if config in ("quickstart", "weak", "hfs", "qlae"):
            chosen["data.source"] = self.source
        return [str(w) for key, value in (chosen | settings).items() for w in (f"--{key}", value)]

    def fit(self, folder, config="quickstart", settings=()):
        main(["fit", *self.flags(folder, config, settings)])
        return self.last(folder)

    def again(self, command, folder, *flags):
        main([command, "--ckpt_path", *map(str, [self.last(folder), *flags])])

    def start(self, *arguments, **options):
        command = [sys.executable, "-m", "lightning_corrdis", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=Path(__file__).parent, **pipes, **options)

    def last(self, folder):
        return folder / "checkpoints" / "last.ckpt"

    def saved(self, folder):
        return torch.load(self.last(folder), weights_only=True)

    def record(self, folder):
        return json.loads((folder / "scores.json").read_text())


@pytest.fixture(scope="session")
def corrdis(tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / "colours.npz"
    factors = np.tile(list(np.ndindex(3, 3, 3)), (12, 1))
    images = np.random.default_rng(0).integers(40, size=(len(factors), 8, 8, 3))
    images += 100 * factors[:, None, None]
    names = ["floor_color", "object_size", "azimuth"]
    np.savez(path, images=images.astype("u1"), factors=factors, factor_names=names)
    return Corrdis(path)


@pytest.fixture(params=[pytest.param(n, marks=[pytest.mark.slow] * (n in ALIKE)) for n in MODELS])
def case(request):
    """A config and flags, for each model."""
    return MODELS[request.param]


@pytest.fixture(params=[*MODELS, "ConditionalMI"])
def model(request):
    """The same, with none left to the slow tests."""
    return MODELS.get(request.param, ("quickstart", {"model": request.param}))


@pytest.fixture(autouse=True)
def _users_models(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)


@pytest.fixture(autouse=True)
def _short_trees(request, monkeypatch):
    """These tests are not about the trees, unless they compare with another process's."""
    if request.path.stem != "test_ddp" and not torch.cuda.is_available():
        monkeypatch.setattr("lightning_corrdis.metrics.boosting.ROUNDS", 5)


@pytest.fixture(scope="session")
def small_grid(tmp_path_factory):
    """Data whose factors have few values, so that their trees are quick."""
    path = tmp_path_factory.mktemp("grid") / "grid.npz"
    factors = np.tile(list(np.ndindex(3, 3, 2)), (100, 1))
    images = np.random.default_rng(0).integers(40, size=(len(factors), 8, 8))
    for row, values in enumerate(factors.T):
        images[:, 2 * row : 2 * row + 2] += 100 * values[:, None, None]
    np.savez(path, images=images.astype("u1"), factors=factors, factor_names=["a", "b", "c"])
    return {"data.source": path, "data.pair": "[a,b]", "evaluation.at_end": "true"}
