import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader, TensorDataset

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.torchmetrics import ConditionalLeak, DisentanglementScores

ARGUMENTS = {
    "factors": ["size", "shape", "angle"],
    "pairs": [("angle", "size")],
    "continuous": ["angle"],
}


@pytest.fixture(scope="module")
def rows():
    """Size and angle share two latents; shape has its own."""
    generator = torch.Generator().manual_seed(0)
    size, shape = torch.randint(3, (2, 1500), generator=generator)
    angle, *noise = torch.randn(4, 1500, generator=generator)
    codes = torch.stack([size + angle, size - angle, shape], 1) + 0.05 * torch.stack(noise, 1)
    return codes, torch.stack([size, 10 * shape, angle], 1)


@pytest.fixture(scope="module")
def expected(rows):
    metric = DisentanglementScores(**ARGUMENTS)
    metric.update(*rows)
    return {key: score.item() for key, score in metric.compute().items()}


def test_the_scores_show_what_the_codes_hold(expected):
    assert expected["entanglement/pair"] > 0.4
    assert expected["entanglement/median_other"] < 0.02
    assert expected["dci/disentanglement"] == pytest.approx(1 - 2 / 3 * 0.631, abs=0.02)
    assert expected["pair/dci/disentanglement"] < 0.05
    assert expected["accuracy/shape"] == 1
    assert expected["accuracy/angle"] > 0.95
    assert {"sap", "irs", "parity/pair", "unsupervised/wasserstein"} < set(expected)


@pytest.mark.slow
def test_two_ranks_with_equal_unequal_and_no_rows(rows, expected, tmp_path):
    torch.save((*rows, ARGUMENTS), tmp_path / "rows.pt")
    script = Path(__file__).with_name("two_ranks.py")
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    ranks = [subprocess.Popen([sys.executable, script, r, tmp_path], env=loopback) for r in "01"]
    assert [rank.wait() for rank in ranks] == [0, 0]
    for rank in "01":
        assert json.loads((tmp_path / f"{rank}.json").read_text()) == [expected] * 3


@pytest.mark.filterwarnings("ignore:.*does not have many workers")
def test_in_a_lightning_module_on_shuffled_batches(rows, expected, tmp_path):
    class Module(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.scores = DisentanglementScores(**ARGUMENTS)

        def validation_step(self, batch):
            self.scores(*batch)

        def on_validation_epoch_end(self):
            self.log_dict(self.scores.compute())
            self.scores.reset()

    loader = DataLoader(TensorDataset(*(part.flip(0) for part in rows)), batch_size=128)
    trainer = pl.Trainer(
        accelerator="cpu", logger=False, enable_progress_bar=False, default_root_dir=tmp_path
    )
    assert trainer.validate(Module(), loader, verbose=False) == [expected]


def test_codes_without_labels_get_the_unsupervised_scores(rows, expected):
    metric = DisentanglementScores()
    metric.update(rows[0].clone().requires_grad_())
    scores = metric.compute()
    assert set(scores) == {key for key in expected if key.startswith("unsupervised/")}
    key = "unsupervised/total_correlation"
    assert scores[key].item() == pytest.approx(expected[key], abs=0.02)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pairs": ("a", "b")}, "no list of pairs"),
        ({"pairs": [("a", "c")]}, "'c' is not known"),
        ({"continuous": ["c"]}, "'c' is not known"),
        ({"groups": ["intervention"]}, "Choose from .*entanglement"),
        ({"trees": "oak"}, "Choose from .*sklearn"),
        ({"factors": ["a", "a"]}, "repeat a name"),
    ],
)
def test_bad_arguments_are_refused_at_once(arguments, message):
    with pytest.raises(CorrdisError, match=message):
        DisentanglementScores(**{"factors": ["a", "b"]} | arguments)


def test_bad_batches_are_refused():
    metric = DisentanglementScores(["a"])
    metric.update(torch.zeros(2, 3), torch.zeros(2, 1))
    with pytest.raises(CorrdisError, match="fewer than 3 rows"):
        metric.compute()
    with pytest.raises(CorrdisError, match="same latents in every batch"):
        metric.update(torch.zeros(2, 4), torch.zeros(2, 1))
    with pytest.raises(CorrdisError, match="one row for each code"):
        metric.update(torch.zeros(2, 3), torch.zeros(5, 1))
    metric.update(torch.zeros(2, 3), torch.full((2, 1), torch.inf))
    with pytest.raises(CorrdisError, match="row 2, column 3"):
        metric.compute()


@pytest.mark.parametrize(("leak", "verdict"), [(0.0, "separate"), (0.4, "entangled")])
def test_the_leak_has_its_size_and_verdict_with_copies_and_missing_labels(rng, leak, verdict):
    factors = rng.integers(5, size=(2000, 2)).astype(float)
    codes = factors @ [[1, 0], [leak, 1]] + 0.1 * rng.normal(size=factors.shape)
    factors[:100, 0] = np.nan
    metric = ConditionalLeak(["a", "b"], pairs=[("a", "b")])
    for _ in range(2):
        metric.update(torch.tensor(codes), torch.tensor(factors))
    assert metric.compute()["leak/pair"].item() == pytest.approx(leak, abs=0.03)
    assert [found["verdict"] for found in metric.verdicts()] == [verdict]
