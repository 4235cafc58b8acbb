from dataclasses import replace

import numpy as np
import pytest
from scipy.stats.contingency import association, crosstab

from lightning_corrdis.evaluation import Evaluation, Sample
from lightning_corrdis.evaluation.sample import Interventions
from lightning_corrdis.evaluation.unseen import unseen_scores
from lightning_corrdis.factors.labels import Labels


@pytest.fixture(scope="module")
def ideal(world):
    return world.evaluation(world.ideal)


def with_labels(evaluation, **changes):
    train, test = (
        replace(part, labels=replace(part.labels, **changes))
        for part in (evaluation.train, evaluation.test)
    )
    return replace(evaluation, train=train, test=test)


def test_ideal_codes_score_as_ideal_and_a_table_says_what_it_cannot_give(ideal):
    record = ideal.record()
    for key in "dci/disentanglement", "pair/dci/completeness", "accuracy/angle":
        assert record.scores[key] > 0.98
    assert record.scores["entanglement/pair"] < 0.02
    # Two uniform factors that are made equal with probability p have r = V = p.
    assert record.scores["data/pearson_r"] == pytest.approx(0.7, abs=0.05)
    assert record.scores["data/cramers_v"] == pytest.approx(0.7, abs=0.05)
    assert record.scores["parity/pair"] == pytest.approx(0.7 * 0.75, abs=0.04)
    assert not [key for key in record.scores if key.startswith(("unfair", "independent", "beta"))]
    assert set(record.protocol["skipped"]) == {
        "independent/*",
        "unfairness/*",
        "beta_vae, factor_vae",
    }
    assert record.scores["parity/size/by/angle"] == record.matrices["parity"][0, 1]
    assert record.protocol["pair"] == ["size", "angle"]


def test_independent_scores_come_from_the_independent_rows(world, ideal):
    other = world.evaluation(world.no_angle, agree=0, independent=None)
    record = replace(ideal, independent=other).record(["disentanglement"])
    assert record.scores["accuracy/angle"] > 0.98
    assert record.scores["independent/accuracy/angle"] == pytest.approx(0.25, abs=0.05)
    assert record.matrices["importance"][1, 1] > 0.98


def test_ideal_codes_are_fair_under_intervention_and_mapping_reaches_every_code(world, ideal):
    means = Interventions(world.factors, lambda factors: factors.astype(float), world.sizes)
    evaluation = replace(ideal, interventions=means, independent=ideal)
    record = evaluation.record(["fairness"])
    assert record.scores["unfairness/pair"] < 0.02
    assert "parity/pair" not in record.scores

    doubled = evaluation.mapped(lambda codes: 2 * codes)
    np.testing.assert_array_equal(doubled.test.codes, 2 * ideal.test.codes)
    np.testing.assert_array_equal(doubled.independent.train.codes, 2 * ideal.train.codes)
    assert doubled.interventions.represent(np.ones((1, 4), int)).tolist() == [[2] * 4]
    assert "trees" not in vars(doubled)


def test_the_metrics_that_intervene_score_all_factors_and_the_pair_alone(world):
    mixing = np.diag([1.0, 1, 0, 0])
    means = Interventions(world.factors, lambda factors: factors @ mixing, world.sizes)
    scores = world.evaluation(mixing, agree=0, interventions=means).findings("intervention").scores
    assert scores["pair/beta_vae"] == scores["pair/factor_vae"] == 1
    # The last two factors cannot be told apart.
    assert scores["beta_vae"] == pytest.approx(0.75, abs=0.05)


def test_text_classes_have_an_association_but_no_r(ideal):
    record = with_labels(ideal, ordered=(False, True, True, False)).record([])
    table = crosstab(*ideal.train.labels.values.T[:2]).count
    assert record.scores["data/cramers_v"] == pytest.approx(association(table), abs=0.01)
    assert "data/pearson_r" not in record.scores
    assert np.isnan(record.matrices["correlation"][0]).all()
    assert np.isfinite(record.matrices["correlation"][1:, 1:]).all()


def test_baselines_of_classes_have_their_closed_form(ideal):
    expected = np.repeat(1 / np.array([[4], [4], [3], [2]]), 4, axis=1)
    expected[0, 1] = expected[1, 0] = 0.7 + 0.3 / 4
    np.testing.assert_allclose(ideal.baselines, expected, atol=0.045)


@pytest.mark.parametrize("r", [0.5, 0.99])
def test_baselines_of_quantities_follow_a_line_and_a_curve(r):
    def sample(seed):
        x, noise = np.random.default_rng(seed).normal(size=(2, 5000))
        values = np.c_[x + 1e6, r * x + np.sqrt(1 - r**2) * noise, np.abs(x), x > 0]
        return Sample(values, Labels(tuple("abcd"), values, (None,) * 3 + (("0", "1"),), (1,) * 4))

    baselines = Evaluation(sample(0), sample(1)).baselines
    assert 1 - baselines[1, 0] == pytest.approx(1 - r**2, rel=0.08)
    assert baselines[0, 0] == pytest.approx(0, abs=0.01)
    assert baselines[2, 0] > 0.97
    assert baselines[3, 0] > 0.98
    assert baselines[0, 3] == pytest.approx(2 / np.pi, abs=0.02)


def test_unseen_scores_take_vectors(ideal):
    train, test = (replace(part, rows=np.arange(1000)) for part in (ideal.train, ideal.test))
    evaluation = replace(ideal, train=train, test=test)
    scores = unseen_scores(evaluation, test, test.codes.__getitem__, lambda codes: codes + 2)
    assert scores["ood/reconstruction_unseen"] == pytest.approx(4)
    assert scores["ood/reconstruction_baseline"] == pytest.approx(test.codes.var(0).mean())
