from dataclasses import replace

import numpy as np
import pytest

from lightning_corrdis import metrics
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.audit import evaluate_codes
from lightning_corrdis.evaluation.core import Evaluation, Sample
from lightning_corrdis.evaluation.held import FactorAccuracy
from lightning_corrdis.evaluation.wording import pair_latents, ranked_pairs, summary
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.io.tables import read_codes

GROUPS = ("disentanglement", "entanglement")


def said(evaluation, record=None):
    text = summary(evaluation, record or evaluation.record(GROUPS))
    assert max(map(len, text.splitlines())) <= 100
    return " ".join(text.split())


def pearson(evaluation):
    return np.corrcoef(evaluation.train.labels.values.T)[0, 1]


@pytest.fixture(scope="module")
def ideal(world):
    return world.evaluation(world.ideal)


@pytest.mark.parametrize(
    ("importance", "pair", "latents"),
    [
        ([[0.1, 0.8], [0.9, 0.2]], (0, 1), (1, 0)),
        ([[0.1, 0.8], [0.9, 0.2]], (1, 0), (0, 1)),
        ([[0.6, 0.5], [0.25, 0.0], [0.15, 0.2], [0.0, 0.3]], (0, 1), (0, 2)),
        ([[0.0, 0.0], [0.0, 0.0]], (0, 1), (0, 1)),
    ],
)
def test_a_pair_gets_two_different_latents(importance, pair, latents):
    assert pair_latents(np.array(importance), pair) == latents


def test_one_latent_cannot_hold_a_pair():
    with pytest.raises(CorrdisError, match="one latent"):
        pair_latents(np.ones((1, 2)), (0, 1))


def test_of_equally_entangled_pairs_the_one_that_shares_a_latent_ranks_first():
    importance = np.array([[0.7, 0.0, 0.8], [0.3, 0.0, 0.0], [0.0, 1.0, 0.2]])
    assert ranked_pairs(importance) == [(0, 2), (1, 2), (0, 1)]


def test_the_papers_score_is_a_number_and_no_verdict(world, ideal):
    text = said(ideal)
    assert "The paper's pairwise score: 0.00 for the pair" in text
    assert f"size and angle: correlated (r = {pearson(ideal):.2f}" in text
    assert "holds something of every factor" in text
    assert "Warning" not in text
    turned = world.evaluation(world.turned, pairs=())
    text = said(turned)
    assert "Highest: size and angle 0." in text
    assert f"Correlated in the data: size and angle (r = {pearson(turned):.2f})." in text
    assert "entangled" not in text.lower()


@pytest.mark.parametrize("pairs", [((0, 1),), ()])
def test_a_factor_known_only_through_its_partner_is_doubted(world, pairs):
    assert "may not hold angle" in said(world.evaluation(world.no_angle, pairs=pairs))


def test_independent_rows_settle_what_the_code_holds(world):
    other = world.evaluation(world.no_angle, agree=0, independent=None)
    text = said(world.evaluation(world.no_angle, independent=other))
    assert "size: accuracy 1.00 on independent factors" in text
    assert f"angle: accuracy {other.accuracy[1]:.2f} on independent factors" in text
    assert "does not hold angle" in text
    assert "correlated 0." in text
    assert "independent 0." in text


def test_a_quantity_known_only_through_its_partner_is_warned_of():
    def sample(seed):
        age, noise, spare = np.random.default_rng(seed).normal(size=(3, 1000))
        values = np.c_[age, age + 0.2 * noise]
        return Sample(np.c_[age, spare], Labels(("age", "height"), values, (None,) * 2, (1,) * 2))

    text = said(Evaluation(sample(0), sample(1), ((0, 1),)))
    assert "may not hold height" in text
    assert "age: R² " in text
    assert "Continuous: age, height. Scored with regression trees" in text


def test_a_lead_within_the_noise_does_not_count_but_a_perfect_score_does():
    assert FactorAccuracy(0.58, 0.5, 0.5, None, rows=100).absent
    assert not FactorAccuracy(0.58, 0.5, 0.5, None, rows=5000).absent
    assert not FactorAccuracy(1.0, 0.9, 0.9, None, rows=10).absent


def test_the_summary_fits_no_trees_and_claims_nothing_unscored(ideal, monkeypatch):
    monkeypatch.delattr(metrics, "fit_trees")
    fresh = replace(ideal)
    text = said(fresh, fresh.record(["unsupervised"]))
    assert "size and angle: correlated" in text
    assert "total correlation" in text
    assert "ENTANGLED" not in text
    assert "hold" not in text


def test_data_without_labels_say_so(ideal):
    bare = Sample(ideal.train.codes[:50], Labels((), np.empty((50, 0)), (), ()))
    text = said(Evaluation(bare, bare))
    assert "the data have no labels" in text
    assert "too few rows" in text


def test_text_classes_get_cramers_v_and_odd_names_stay_in_their_lines(ideal):
    changes = {"names": ("{0}\x1b[2J\n" + "x" * 200, "{angle}", "c", "d"), "ordered": (False,) * 4}
    train, test = (
        replace(part, labels=replace(part.labels, **changes)) for part in (ideal.train, ideal.test)
    )
    text = said(replace(ideal, train=train, test=test))
    assert "Cramér's V = 0.7" in text
    assert "r =" not in text
    assert "\x1b" not in text


def test_a_whole_run_fits_on_a_screen(ideal):
    evaluation = replace(ideal, independent=ideal)
    record = evaluation.record([*GROUPS, "fairness", "unsupervised"])
    record.add(dict.fromkeys(["sap", "modularity", "explicitness", "irs"], 0.5))
    record.add({"beta_vae": 1, "factor_vae": 1, "validation/elbo": -123.46, "validation/kl": 7.5})
    errors = {"seen": 10.5, "unseen": 20.5, "baseline": 30.5}
    record.add(errors, "ood/reconstruction_")
    record.add(
        {"unseen_share": 0.4, "accuracy_seen/size": 0.9, "accuracy_unseen/size": 0.2}, "ood/"
    )
    text = said(evaluation, record)
    for part in "ELBO -123.5", "KL 7.5", "10.5", "20.5", "30.5", "40%", "size 0.90 / 0.20":
        assert part in text
    assert len(summary(evaluation, record).splitlines()) <= 25


@pytest.mark.parametrize("name", ["unlearned", "entangled"])
def test_a_sample_of_the_reference_codes_is_warned_of_only_where_unlearned(reference, name):
    file = read_codes(reference / f"codes_{name}.npz", factors=["object_size", "azimuth"])
    part = replace(file, codes=file.codes[:3000], labels=file.labels[:3000], is_test=None)
    text = said(evaluate_codes(part, ("object_size", "azimuth")))
    assert ("not hold azimuth" in text) == (name == "unlearned")
