"""The command, the function, the callbacks and the torchmetrics give one answer."""

import numpy as np
import pytest
import pytorch_lightning as pl
import torch

from lightning_corrdis import ConditionalLeak, CorrelatedDataModule, audit, callbacks, score
from lightning_corrdis.commands import main
from lightning_corrdis.evaluation import Plan
from lightning_corrdis.evaluation.torchmetrics import DisentanglementScores
from lightning_corrdis.io.record import Record
from lightning_corrdis.models import BetaVAE

pytestmark = pytest.mark.filterwarnings("ignore::lightning_corrdis.errors.CorrdisWarning")

PAIR, METRICS = ["a", "b"], ["leak", "shortcuts", "disentanglement"]


def rows(kind):
    """Codes and factors, in the order in which the torchmetrics sort theirs."""
    rng = np.random.default_rng(0)
    a = rng.integers(3, size=900)
    factors = np.c_[a, np.where(rng.random(900) < 0.6, a, rng.integers(3, size=900))]
    mixing = {"clean": np.eye(2), "leaking": [[1, 0], [0.6, 1]], "wide": rng.normal(size=(2, 70))}
    codes = factors @ mixing[kind]
    codes = (codes + 0.1 * rng.normal(size=codes.shape)).astype(np.float32)
    order = np.lexsort(np.c_[codes, factors].T)
    return codes[order], factors[order]


@pytest.mark.parametrize(
    ("kind", "word"), [("clean", "separate"), ("leaking", "entangled"), ("wide", "separate")]
)
def test_the_command_the_function_and_the_torchmetrics_agree(kind, word, tmp_path):
    codes, factors = rows(kind)
    np.savez(path := tmp_path / "codes.npz", codes=codes, factors=factors, factor_names=PAIR)
    main(["audit", str(path), "--pair", *PAIR, "--out", str(tmp_path), "--metrics", *METRICS])
    saved = Record.read(tmp_path / "scores.json")
    called = audit(codes, PAIR, factors=factors, factor_names=PAIR, metrics=METRICS)
    leak = ConditionalLeak(PAIR, pairs=[PAIR])
    scores = DisentanglementScores(PAIR, pairs=[PAIR], groups=METRICS)
    for metric in leak, scores:
        metric.update(torch.tensor(codes).flip(0), torch.tensor(factors).flip(0))
    defined = {key: value.item() for key, value in scores.compute().items() if value.isfinite()}
    assert saved.verdicts[0]["verdict"] == word
    assert saved.verdicts == called.verdicts == leak.verdicts()
    assert saved.scores == called.scores
    assert defined == pytest.approx({key: called.scores[key] for key in defined}, rel=1e-5)


@pytest.mark.parametrize("kind", ["leaking", "wide"])
def test_the_callbacks_agree_with_score_and_audit(kind, tmp_path):
    class Given(BetaVAE):
        def represent(self, images):
            return images

    codes, factors = rows(kind)
    np.savez(path := tmp_path / "rows.npz", features=codes, factors=factors, factor_names=PAIR)
    data = CorrelatedDataModule(str(path), pair=PAIR, sigma=None)
    evaluator = callbacks.Evaluator(independent=False, figures=False)
    trainer = pl.Trainer(
        accelerator="cpu",
        logger=False,
        enable_progress_bar=False,
        default_root_dir=tmp_path,
        callbacks=[evaluator, callbacks.Leak()],
    )
    trainer.test(model := Given(shape=codes.shape[1:]), data, verbose=False)
    watched, evaluation = Record.read(tmp_path / "scores.json"), evaluator.latest.evaluation
    plan = Plan(independent=False)
    scored = score(model.represent, data.source, PAIR, groups=["leak"], plan=plan)
    seen = evaluation.train.joined(evaluation.test)
    split = np.repeat([0, 2], [len(evaluation.train.codes), len(evaluation.test.codes)])
    labels = dict(zip(PAIR, seen.labels.values.T, strict=True))
    audited = audit(seen.codes, PAIR, factors=labels, split=split, metrics=["leak"])
    assert watched.verdicts == audited.verdicts
    assert scored.verdicts[0]["verdict"] == watched.verdicts[0]["verdict"]
