"""Each formula against a closed form, a worked example or another implementation."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import stats
from scipy.sparse.csgraph import connected_components
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mutual_info_score, roc_auc_score

from lightning_corrdis import metrics
from lightning_corrdis.errors import CorrdisError

weights = arrays(
    float,
    array_shapes(min_dims=2, max_dims=2, min_side=2, max_side=6),
    elements=st.integers(0, 20).map(lambda n: n / 20),
    fill=st.nothing(),
)


@given(weights)
def test_entanglement_is_the_last_threshold_that_connects(matrix):
    latents, factors = matrix.shape
    expected = np.zeros((factors, factors))
    for threshold in np.unique(matrix):
        graph = np.zeros((latents + factors,) * 2)
        graph[:latents, latents:] = matrix >= threshold
        component = connected_components(graph, directed=False)[1][latents:]
        expected[component[:, None] == component] = threshold
    np.fill_diagonal(expected, 0)
    np.testing.assert_array_equal(metrics.pairwise_entanglement(matrix), expected)


@given(weights.filter(np.any))
def test_dci_is_weighted_entropy(matrix):
    purity = 1 - stats.entropy(matrix.T + 1e-11, base=matrix.shape[1])
    expected = pytest.approx(np.average(purity, weights=matrix.sum(1)), abs=1e-7)
    assert metrics.disentanglement(matrix) == expected
    assert metrics.completeness(matrix.T) == expected


def test_summaries_of_a_square_matrix():
    matrix = [[9, 1, 2], [3, 9, 4], [2, 8, 9]]
    assert metrics.pair_score(matrix, [(1, 0)]) == 2
    assert metrics.pair_score(matrix, np.array([(0, 1), (1, 2)])) == 4
    assert metrics.median_other(matrix, [(0, 1)]) == 3
    assert metrics.off_diagonal_mean(matrix) == pytest.approx(20 / 6)
    assert math.isnan(metrics.pair_score(matrix, []))
    assert math.isnan(metrics.median_other(np.eye(2), [(1, 0)]))


def test_of_equally_entangled_pairs_one_that_shares_a_latent_leads():
    importance = np.array([[0.4, 0.0, 0.5], [0.0, 0.6, 0.5]])
    assert metrics.ranked_pairs(importance) == [(1, 2), (0, 2), (0, 1)]
    assert metrics.pair_latents(importance, (1, 0)) == (1, 0)
    assert metrics.pair_latents(importance, (0, 2)) == (1, 0)


@pytest.mark.parametrize("pairs", [[(0, 0)], [(0, 3)], [(-1, 0)], (0, 1), [("a", "b")]])
def test_bad_pairs_are_refused(pairs):
    with pytest.raises(CorrdisError, match="not a pair"):
        metrics.pair_score(np.eye(3), pairs)


def test_bad_matrices_are_refused():
    with pytest.raises(CorrdisError, match="not factors x factors"):
        metrics.off_diagonal_mean(np.ones((3, 2)))
    with pytest.raises(CorrdisError, match="zero or more"):
        metrics.disentanglement([[1, -1]])
    with pytest.raises(CorrdisError, match="2 entropies for 3 factors"):
        metrics.mig(np.ones((2, 3)), [1, 1])


def test_bins_are_numpys_even_on_their_edges(rng):
    values = np.c_[rng.normal(size=410), np.arange(410) % 41]
    expected = [np.digitize(v, np.histogram(v, 20)[1][:-1]) - 1 for v in values.T]
    np.testing.assert_array_equal(metrics.discretize(values).T, expected)


def test_information_with_a_continuous_factor(rng):
    factors = np.c_[rng.normal(size=1000), 3 * rng.integers(4, size=1000)]
    codes = factors[:, :1] * factors[:, 1:]
    latent, labels = metrics.discretize(codes[:, 0]), metrics.discretize(factors).T
    flags = {"continuous": [True, False]}
    expected = [mutual_info_score(latent, label) for label in labels]
    assert metrics.mutual_information(codes, factors, **flags)[0] == pytest.approx(expected)
    expected = [stats.entropy(np.bincount(label)) for label in labels]
    assert metrics.entropy(factors, **flags) == pytest.approx(expected)


def test_unsupervised_scores_of_two_correlated_latents():
    x, y = np.tile([[1, 1, -1, -1], [1, -1, 1, -1]], 250)
    r = 0.6
    codes = np.c_[x, r * x + math.sqrt(1 - r * r) * y]
    assert metrics.total_correlation(codes) == pytest.approx(-math.log(1 - r * r) / 2)
    assert metrics.wasserstein_correlation(codes, normalize=True) == pytest.approx(
        2 - math.sqrt(1 + r) - math.sqrt(1 - r)
    )
    assert metrics.latent_information(codes) == pytest.approx(math.log(2))
    assert metrics.total_correlation(np.c_[codes, codes.sum(1)]) == math.inf


def test_irs_puts_factors_in_twenty_bins():
    factor = np.arange(1200)[:, None] % 40
    assert metrics.irs(factor, factor) == pytest.approx(1 - 0.5 / 19.5)


@pytest.mark.parametrize("classes", [2, 4])
def test_explicitness_is_sklearns_auc_with_ties(classes, rng):
    labels = rng.integers(classes, size=(1500, 1))
    codes = (labels + rng.normal(size=(1500, 2))).round()
    scaled = (codes - codes[:1000].mean(0)) / codes[:1000].std(0)
    model = LogisticRegression().fit(scaled[:1000], labels[:1000, 0])
    truth = labels[1000:] == np.arange(classes)
    expected = roc_auc_score(truth, model.predict_proba(scaled[1000:]))
    ours = metrics.explicitness(codes[:1000], labels[:1000], codes[1000:], labels[1000:])
    assert ours == pytest.approx([expected])


def test_sap_of_a_continuous_factor_is_squared_correlation():
    x, y = np.tile([[1.0, 1, -1, -1], [1, -1, 1, -1]], 250)
    sample = np.c_[-x, x + y, y, 0 * x], x[:, None]
    matrix = metrics.sap_matrix(*sample, *sample, continuous=[True])
    assert matrix[:, 0] == pytest.approx([1, 0.5, 0, 0])
