"""The frequencies of each mode of pairing, against their closed forms."""

import numpy as np
import pytest

from lightning_corrdis.datamodules import PairedDataModule
from lightning_corrdis.errors import CorrdisError

SIZE, SHAPE = 3, 4
TABLE = np.random.default_rng(0).random((8, 4)) ** 3 * (np.add.outer(range(8), range(4)) % 3 > 0)
TABLE[0] = [0, 0, 1, 0]  # At this size the shape has no other value to take.
P = TABLE / TABLE.sum()


def pairs(count=60_000, **arguments):
    data = PairedDataModule(pair=["object_size", "object_shape"], table=TABLE, **arguments)
    rows = data.pairing.draw(count, np.random.default_rng(0))
    return data.source.factors(rows[:, 0]), data.source.factors(rows[:, 1])


def redrawn(weights, current, how):
    """The distribution of a factor's new value, given its weights at the other factor's value."""
    if how == "uniform":
        return np.full(len(weights), 1 / len(weights))
    if how == "excluded":
        weights = np.where(np.arange(len(weights)) == current, 0, weights)
    return weights / weights.sum() if weights.any() else np.eye(len(weights))[current]


@pytest.mark.parametrize(
    ("mode", "cause", "effect"),
    [
        ("observational", "excluded", "excluded"),
        ("confounded", "uniform", "uniform"),
        ("causal", "uniform", "given"),
    ],
)
def test_the_pairs_values_follow_the_closed_form(mode, cause, effect):
    expected = np.zeros((8, 4, 8, 4))
    for (a, b), p in np.ndenumerate(P):
        expected[a, b, a, b] += p * 4 / 6
        expected[a, b, :, b] += p / 6 * redrawn(P[:, b], a, cause)
        expected[a, b, a, :] += p / 6 * redrawn(P[a], b, effect)
    first, second = pairs(mode=mode)
    counts = np.zeros_like(expected)
    np.add.at(counts, (*first[:, [SIZE, SHAPE]].T, *second[:, [SIZE, SHAPE]].T), 1)
    expected *= len(first)
    assert not counts[expected == 0].any()
    assert (np.abs(counts - expected) <= 4.5 * np.sqrt(expected) + 1).all()
    changed = first != second
    assert changed.sum(1).max() == 1
    np.testing.assert_allclose(changed.mean(0)[[0, 5]], [9 / 60, 14 / 90], atol=0.006)


@pytest.mark.parametrize("changed", [2, 6])
def test_k_factors_are_redrawn_and_never_more(changed):
    first, second = pairs(20_000, mode="confounded", changed=changed)
    repeats = 1 / np.array([10, 10, 10, 8, 4, 15])
    assert (first != second).sum(1).max() == changed
    np.testing.assert_allclose((first != second).mean(0), changed / 6 * (1 - repeats), atol=0.015)


def test_observational_pairs_never_leave_the_support():
    _, second = pairs(20_000, changed=4)
    assert P[second[:, SIZE], second[:, SHAPE]].all()


def test_more_changes_than_factors_are_refused():
    with pytest.raises(CorrdisError, match="changed"):
        PairedDataModule(changed=7)
