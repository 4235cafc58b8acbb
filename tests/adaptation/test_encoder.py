"""Adapting an encoder: from Python, as a callback, and from a checkpoint."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from lightning_corrdis.adaptation import adapt
from lightning_corrdis.adaptation.encoder import AdaptedEncoder, adapt_encoder, load_encoder
from lightning_corrdis.commands import main
from lightning_corrdis.evaluation.plan import Plan
from lightning_corrdis.factors.joint import Joint
from lightning_corrdis.factors.space import FactorSpace
from lightning_corrdis.io.record import Record
from lightning_corrdis.io.tables import read_codes
from lightning_corrdis.sources import GridSource
from lightning_corrdis.sources.population import Population
from lightning_corrdis.training.runs import load_run

pytestmark = pytest.mark.filterwarnings("ignore::lightning_corrdis.errors.CorrdisWarning")

PAIR = ("size", "angle")


class Grid(GridSource):
    """Images of one pixel, whose channels are the factors."""

    name, space, shape = "grid", FactorSpace((*PAIR, "a", "b", "c"), (3, 3, 6, 6, 6)), (5, 1, 1)
    prepare = to = None

    def images(self, rows):
        return torch.tensor(self.factors(rows), dtype=torch.float32)[..., None, None]


def turn(images):
    size, angle, *_ = images.flatten(1).T
    return torch.stack([size + angle, size - angle], dim=1)


# A Gaussian of width 0.5 on three values has weights 1, e^-0.5 and e^-2 by distance.
@pytest.mark.parametrize(
    ("kind", "agreeing"), [("linear", 3 / (3 + 4 * np.exp(-0.5) + 2 * np.exp(-2))), ("mlp", 1 / 3)]
)
def test_labels_follow_the_maps_distribution_and_avoid_the_scored_rows(kind, agreeing):
    grid = Grid()
    population = Population(grid, Joint.named(grid.space, PAIR, 0.5))
    result = adapt_encoder(turn, population, 300, kind=kind, plan=Plan(100, 50))
    rows, before, scores = result.largest.labelled.rows, result.before, result.record.scores
    size, angle, *_ = grid.factors(rows).T
    assert len(set(rows)) == 300 and np.mean(size == angle) == pytest.approx(agreeing, abs=0.05)
    for scored in before, before.independent:
        assert not np.isin(rows, scored.train.joined(scored.test).rows).any()
    for where in "", "independent/":
        assert scores[f"adapted_300/{where}leak/pair"] < 0.01 < 0.9 < scores[f"{where}leak/pair"]
    adapted = AdaptedEncoder(turn, result.largest.map)(grid.images(rows).requires_grad_())
    np.testing.assert_allclose(
        adapted[:, result.largest.map.latents], np.c_[size, angle], atol=0.01
    )


def test_a_callback_a_checkpoint_and_a_file_give_one_answer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    factors = rng.integers(2, size=(600, 2))
    images = (factors @ rng.random((2, 64)) + rng.random((600, 64)) / 9).reshape(-1, 8, 8) / 3
    split = np.repeat([0, 2], [400, 200])
    np.savez("mine.npz", images=images, factors=factors, factor_names=PAIR, split=split)
    fit = (
        "fit --config quickstart --data.source mine.npz --data.pair [size,angle] --data.sigma null "
        "--data.resolution 8 --trainer.max_steps 2 --trainer.default_root_dir run "
        "--trainer.logger false --evaluation.train_rows 150 --evaluation.test_rows 100 "
        "--evaluation.figures false --adaptation.labels [40,5000] --adaptation.maps [unmix,linear]"
    )
    main(fit.split())
    checkpoint = "run/checkpoints/last.ckpt"
    main(["adapt", checkpoint, "--labels", "40", "--map", "unmix", "--out", "out"])
    callback, command = Record.read("run/scores.json"), Record.read("out/scores.json")
    after = {key: value for key, value in command.scores.items() if key.startswith("adapted_40/")}
    assert {key: callback.scores[key] for key in after} == pytest.approx(after, abs=1e-4)
    assert "adapted_40_linear/mig" in callback.scores and "adapted_5000/*" in callback.skipped

    # The same rows as a file: those that taught, and then those that were scored.
    run, adapted = load_run(checkpoint), read_codes("out/adapted_40.npz")
    rows = np.r_[command.matrices["adapted_40/labelled_rows"], np.array(adapted.ids, int)]
    source, split = run.population.source, np.r_[[0] * 40, adapted.split]
    encoded = load_encoder(checkpoint, "out/map_40.npz")(source.images(rows)).double().numpy()
    np.testing.assert_allclose(encoded[40:], adapted.codes, atol=1e-3)
    file = replace(adapted, codes=encoded[:, :-2], code_names=adapted.code_names[:-2], ids=None)
    file = replace(file, labels=source.labels(rows), split=split)
    names = [f"adapted_40/{key}" for key in ("map_leak/pair", "accuracy/size", "angle/pair")]
    result = adapt(file, PAIR, kind="unmix", labels=40, rows=range(40))
    np.testing.assert_allclose(result.adapted(40).codes, encoded, atol=1e-3)
    assert [result.record.scores[key] for key in names] == pytest.approx(
        [after[key] for key in names], abs=1e-2
    )
