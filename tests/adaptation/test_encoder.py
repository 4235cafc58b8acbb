"""Adapting an encoder: from Python, as a callback, and from a checkpoint."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from lightning_corrdis.adaptation import summary
from lightning_corrdis.adaptation.drawing import draw_labelled, label_pool
from lightning_corrdis.adaptation.encoder import AdaptedEncoder, adapt_encoder, load_encoder
from lightning_corrdis.callbacks.adapting import Adaptation
from lightning_corrdis.callbacks.scoring import Scoring
from lightning_corrdis.commands import main
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.codebook import CodeBook, encode_rows
from lightning_corrdis.evaluation.plan import Plan
from lightning_corrdis.factors.joint import Joint
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.factors.space import FactorSpace
from lightning_corrdis.io.record import read_scores
from lightning_corrdis.io.tables import read_codes
from lightning_corrdis.metrics import fairness
from lightning_corrdis.sources import GridSource, Source, open_source
from lightning_corrdis.sources.population import Population, Rows

PAIR = ("size", "angle")
PLAN = Plan(train_rows=200, test_rows=100)


class Pixels(Source):
    """3,000 images that show size and angle in one channel each, beside a little noise."""

    name, space, shape = "pixels", FactorSpace(PAIR, (3, 3)), (3, 1, 1)

    def __init__(self):
        rng = np.random.default_rng(1)
        self.values = rng.integers(3, size=(3_000, 2))
        self.pixels = np.c_[self.values, np.zeros(3_000)] + rng.normal(0, 0.03, (3_000, 3))

    def __len__(self):
        return len(self.values)

    def prepare(self):
        pass

    def to(self, device):
        pass

    def images(self, rows):
        return torch.tensor(self.pixels[rows], dtype=torch.float32)[..., None, None]

    def factors(self, rows):
        return self.values[rows]

    def labels(self, rows):
        return Labels.on_grid(self.space, self.factors(rows))


class Grid(GridSource):
    name, space, shape = "grid", FactorSpace((*PAIR, "rest"), (3, 3, 1_000)), (3, 1, 1)
    prepare = to = images = None


def turn(images):
    size, angle, noise = images.flatten(1).T
    return torch.stack([noise, size + angle, size - angle], dim=1)


def population(source=None, pair=PAIR):
    source = source or Pixels()
    return Population(source, Joint.named(source.space, pair, 0.5))


def scoring(represent=turn, pair=PAIR, **settings):
    data = SimpleNamespace(population=population(pair=pair))
    codes = CodeBook(partial(encode_rows, represent, data.population.source), 3_000)
    return Scoring(None, data, codes, PLAN, **{"draw": False} | settings)


@pytest.fixture(scope="module")
def result():
    with pytest.warns(match="noisy and biased"):
        return adapt_encoder(turn, population(), 60, plan=PLAN)


def test_an_encoder_is_disentangled_on_both_distributions(result):
    scores = result.record.scores
    for where in "", "independent/":
        assert scores[f"{where}entanglement/pair"] > 0.4
        assert scores[f"adapted_60/{where}entanglement/pair"] < 0.01
    assert scores["adapted_60/unfairness/pair"] < 0.01
    assert "accuracy on independent factors" in summary(result)

    source, fitted = Pixels(), result.largest.map
    adapted = AdaptedEncoder(turn, fitted)(source.images(np.arange(50)).requires_grad_())
    assert adapted.dtype == torch.float32
    np.testing.assert_allclose(adapted[:, fitted.latents], source.values[:50], atol=0.15)


def test_the_labelled_images_are_distinct_and_never_held_out_ones(result):
    rows = result.largest.labelled.rows
    assert len(set(rows)) == 60
    assert np.isin(rows, population().training.numbers).all()
    assert not {*map(str, rows)} & {*result.file.ids}


def test_on_a_grid_labels_follow_the_maps_distribution_and_avoid_the_scored_rows():
    people = population(Grid())
    before = PLAN.evaluate(lambda rows: np.zeros((len(rows), 2)), people)
    scored = [part.rows for e in (before, before.independent) for part in (e.train, e.test)]
    # A Gaussian of width 0.5 on three values: weights 1, e^-0.5 and e^-2 by distance.
    on_diagonal = {"linear": 3 / (3 + 4 * np.exp(-0.5) + 2 * np.exp(-2)), "mlp": 1 / 3}
    for kind, expected in on_diagonal.items():
        pool, drawn_from = label_pool(people, kind)
        rows = draw_labelled(pool, 900, before, seed=0)
        size, angle, _ = people.source.factors(rows).T
        assert np.mean(size == angle) == pytest.approx(expected, abs=0.05)
        assert ("independent" in drawn_from) == (kind == "mlp")
        assert not np.isin(rows, np.concatenate(scored)).any()
        assert draw_labelled(pool, 50, before, seed=0).tolist() == rows[:50].tolist()


def test_where_the_scores_are_fitted_on_every_training_row_those_teach_too(result):
    before = result.before
    pool = Rows(np.r_[before.train.distinct.rows, before.test.distinct.rows])
    rows = draw_labelled(pool, 30, before, seed=0)
    assert np.isin(rows, before.train.rows).all() and not np.isin(rows, before.test.rows).any()


def test_the_callback_scores_each_map_as_the_call_does(result):
    state = scoring(draw=True)
    Adaptation([60, 2_500], ["linear", "mlp"]).score(state)
    scores, protocol = state.record.scores, state.record.protocol
    assert {key.split("/")[0] for key in scores} == {"adapted_60", "adapted_60_mlp"}
    first = {key: value for key, value in scores.items() if key.startswith("adapted_60/")}
    assert first.items() <= result.record.scores.items()
    assert scores["adapted_60_mlp/entanglement/pair"] < 0.01
    assert "adapted_60/unfairness/pair" in scores
    assert scores["adapted_60/independent/leak/pair"] < 0.05
    assert protocol["adaptation"]["maps"] == ["linear", "mlp"]
    assert protocol["adaptation"]["adapted_60_mlp"]["labels_from"] == "independent factors"
    assert "2,500 labels were asked for, but only" in protocol["skipped"]["adapted_2500/*"]
    assert list(state.figures) == ["adaptation"]


def test_the_callback_unmixes_and_scores_independent_factors():
    state = scoring()
    Adaptation([60], ["unmix"]).score(state)
    scores, made = state.record.scores, state.record.protocol["adaptation"]["adapted_60"]
    assert made["latents"] == [3, 4] and made["verdicts"][0]["verdict"] == "separate"
    assert scores["adapted_60/independent/leak/pair"] < 0.1
    assert scores["adapted_60/independent/accuracy/angle"] == 1


def test_the_callback_waits_for_labels_and_for_the_end():
    for callback, state in (Adaptation(), scoring()), (Adaptation([60]), scoring(final=False)):
        callback.score(state)
        assert state.record.scores == state.record.protocol == {}
    with pytest.raises(CorrdisError, match="too few"):
        Adaptation([2])


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"pair": None}, "no pair of factors is named"),
        ({"represent": lambda images: images[:, [0, 2], 0, 0]}, "the codes do not hold angle"),
    ],
)
def test_the_callback_notes_why_it_cannot_adapt(settings, reason):
    state = scoring(**settings)
    Adaptation([60]).score(state)
    assert state.record.scores == {}
    assert state.record.protocol["skipped"] == {"adapted_*": reason}


def test_a_checkpoint_is_adapted_and_loads_as_an_encoder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fairness, "DRAWS", 1)
    fit = (
        "fit --config quickstart --trainer.max_steps 2 --trainer.default_root_dir run "
        "--evaluation.at_end false --evaluation.train_rows 100 --evaluation.test_rows 50 "
        "--data.resolution 8 --trainer.logger false"
    )
    main(fit.split())
    checkpoint = "run/checkpoints/last.ckpt"
    main(["adapt", checkpoint, "--labels", "30", "--out", "out"])
    content = read_scores("out/scores.json")
    assert content["protocol"]["pair"] == ["object_size", "azimuth"]
    assert content["protocol"]["sigma"] == 0.2
    assert "adapted_30/independent/accuracy/azimuth" in content["scores"]

    adapted = read_codes("out/adapted_30.npz")
    source = open_source("shapes3d_rendered", 8)
    source.prepare()
    codes = load_encoder(checkpoint, "out/map_30.npz")(source.images(np.array(adapted.ids, int)))
    np.testing.assert_allclose(codes, adapted.codes, atol=1e-2)
