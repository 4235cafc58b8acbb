import json
import math

import numpy as np
import pytest

from lightning_corrdis import metrics
from lightning_corrdis.errors import CorrdisError

SIZES = (3, 4, 5)
FEW = {"train_groups": 1000, "test_groups": 500}
SCORES = [metrics.beta_vae_score, metrics.factor_vae_score]


def uniform(count, rng):
    return rng.integers(SIZES, size=(count, 3))


def ideal(factors):
    return factors.astype(float)


@pytest.mark.parametrize("seeds", [1, pytest.param(5, marks=pytest.mark.slow)])
def test_the_mean_over_seeds_agrees_with_the_reference(reference, seeds):
    """Run with -s to see each difference."""
    with np.load(reference / "grid.npz") as file:
        codes, sizes, joint = file["codes"], file["sizes"], file["joint"]
    expected = json.loads((reference / "grid.json").read_text())

    def sample(count, rng):
        factors = rng.integers(sizes, size=(count, len(sizes)))
        cells = rng.choice(joint.size, count, p=joint.ravel() / joint.sum())
        factors[:, 1], factors[:, 3] = np.unravel_index(cells, joint.shape)
        return factors

    def represent(factors):
        return codes[np.ravel_multi_index(factors.T, sizes)]

    def run(rng):
        factors = sample(10_000, rng)
        trees = metrics.fit_trees(represent(factors), factors)
        unfairness = metrics.unfairness(trees, sample, represent, sizes, rng)
        return {
            "beta_vae": metrics.beta_vae_score(sample, represent, rng),
            "factor_vae": metrics.factor_vae_score(sample, represent, rng),
            "unfairness_pair": metrics.pair_score(unfairness, [(1, 3)]),
            "unfairness_mean": metrics.off_diagonal_mean(unfairness),
            "unfairness": unfairness,
        }

    runs = [run(np.random.default_rng(seed)) for seed in range(seeds)]
    shares = {}
    for key, theirs in expected.items():
        gap = np.abs(np.mean([scores[key] for scores in runs], axis=0) - theirs["mean"])
        shares[key] = np.max(gap / np.maximum(3 * np.array(theirs["sd"]), 0.005))
        print(f"\n{key} differs by {gap.max():.4f}, {shares[key]:.0%} of its tolerance", end="")
    assert max(shares.values()) <= 1, shares


@pytest.mark.parametrize("score", SCORES)
def test_ideal_codes_score_one_and_noise_scores_chance(score, rng):
    assert score(uniform, ideal, rng, **FEW) == 1
    noise = score(uniform, lambda rows: rng.normal(size=(len(rows), 4)), rng, **FEW)
    assert noise == pytest.approx(1 / 3, abs=0.07)


@pytest.mark.parametrize("score", SCORES)
def test_only_the_given_columns_are_fixed(score, rng):
    def first_alone(factors):
        return np.c_[factors[:, 0], 0.1 * rng.normal(size=len(factors))]

    assert score(uniform, first_alone, rng, columns=[0, 2], **FEW) > 0.7
    assert score(uniform, first_alone, rng, columns=[2, 1], **FEW) == pytest.approx(0.5, abs=0.07)
    assert math.isnan(score(uniform, ideal, rng, columns=[1], **FEW))


def test_factor_vae_leaves_out_latents_that_barely_vary(rng):
    assert metrics.factor_vae_score(uniform, lambda rows: 0.03 * rows, rng, **FEW) == 0
    assert metrics.factor_vae_score(uniform, lambda rows: 0.07 * rows, rng, **FEW) == 1


@pytest.mark.parametrize("score", SCORES)
def test_codes_are_asked_for_in_few_bounded_calls(score, rng):
    calls = []

    def represent(factors):
        calls.append(len(factors))
        return ideal(factors)

    score(uniform, represent, rng, train_groups=2500, test_groups=500)
    assert len(calls) <= 4
    assert max(calls) <= 128_000


@pytest.mark.parametrize("score", SCORES)
def test_mistakes_are_refused(score, rng):
    with pytest.raises(CorrdisError, match="Found nan in codes"):
        score(uniform, lambda rows: rows * np.nan, rng, **FEW)
    with pytest.raises(CorrdisError, match="rows of codes"):
        score(uniform, lambda rows: ideal(rows).T, rng, **FEW)
    with pytest.raises(CorrdisError, match="Choose from 0 to 2"):
        score(uniform, ideal, rng, columns=[0, 3])
    with pytest.raises(CorrdisError, match="at least one of each"):
        score(uniform, ideal, rng, test_groups=0)


def test_unfairness_is_target_by_sensitive(rng):
    def twins(count, rng):
        return rng.integers(4, size=(count, 1)).repeat(2, axis=1)

    def first_alone(factors):
        return ideal(factors[:, :1])

    factors = twins(1000, rng)
    trees = metrics.fit_trees(first_alone(factors), factors)
    matrix = metrics.unfairness(trees, twins, first_alone, (4, 4), rng)
    np.testing.assert_allclose(matrix, [[0, 0], [0.75, 0]], atol=1e-12)
    with pytest.raises(CorrdisError, match="3 sizes for the trees of 2"):
        metrics.unfairness(trees, twins, first_alone, SIZES, rng)


def test_ideal_codes_are_fair_but_lack_parity_on_correlated_factors(rng):
    factors = np.repeat([[0, 0], [0, 1], [1, 1], [1, 0]], [700, 100, 150, 50], axis=0)
    trees = metrics.fit_trees(ideal(factors), factors)
    unfair = metrics.unfairness(trees, lambda n, rng: rng.choice(factors, n), ideal, (2, 2), rng)
    np.testing.assert_allclose(unfair, 0, atol=1e-12)
    expected = 0.75 * abs(50 / 750 - 0.2) + 0.25 * abs(150 / 250 - 0.2)
    assert metrics.demographic_parity(trees, factors, factors)[0, 1] == pytest.approx(expected)
