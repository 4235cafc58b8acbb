"""What a classifier's hits and misses on held-out rows show, with intervals that count subjects."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, stdtrit

from lightning_corrdis.arrays import Array, BoolArray, FloatArray, IntArray
from lightning_corrdis.factors.joint import cells
from lightning_corrdis.streams import Stream

_DRAWS = 1_000
_NEXT_TO_NONE = 0.07
"""A size of association, as Cohen's w."""


class Estimate(NamedTuple):
    """A size with its 95% interval."""

    size: float
    low: float
    high: float


def harm(
    right: BoolArray,
    unusual: BoolArray,
    classes: IntArray,
    strata: IntArray,
    subjects: Array | None = None,
    tries: int = 1,
) -> Estimate | None:
    """How much lower the accuracy is where an attribute is unusual for the row's class.

    Each class counts the same, so an attribute that only makes rows harder has none. Rows are
    compared within their strata. The interval holds for all of so many `tries` at once.

    >>> unusual = np.arange(4000) % 2 == 1
    >>> right = np.arange(4000) % 8 != 1
    >>> same = np.zeros(4000, int)
    >>> [round(end, 2) for end in harm(right, unusual, same, same)]
    [0.25, 0.23, 0.27]
    """
    stratum = cells(np.c_[classes, strata])
    cell = 2 * stratum + unusual
    counts = np.bincount(cell, minlength=2 * stratum.max() + 2).reshape(-1, 2)
    # Mantel and Haenszel's weights, which are 0 where a stratum has only one kind of row.
    say = (counts.prod(1) / counts.sum(1))[stratum]
    totals = np.bincount(classes, say / counts.sum(1)[stratum])
    if not totals.any():
        return None
    weights = say / np.where(totals > 0, totals, 1)[classes] / np.count_nonzero(totals)
    weights *= np.where(unusual, -1, 1) / counts.ravel()[cell]
    hits, rows = np.bincount(cell, right)[cell], counts.ravel()[cell]
    share = (hits + 1) / (rows + 2)  # Or a few rows that are all right would look certain.
    error, units = weights**2 @ (share * (1 - share)), len(right)
    if subjects is not None:
        whose = np.unique(subjects, return_inverse=True)[1]
        units, sums = whose.max() + 1, np.bincount(whose, weights * (right - hits / rows))
        error = max(error, sums @ sums * units / max(units - 2, 0.1))
    size, margin = weights @ right, -stdtrit(max(units - 2, 1), 0.025 / tries) * np.sqrt(error)
    return Estimate(float(size), float(max(size - margin, -1)), float(min(size + margin, 1)))


def is_tied(counts: FloatArray) -> bool | None:
    """Whether a table of counts clearly shows an association, next to none, or `None` for neither.

    The first is Pearson's test, which forgives each cell a twentieth of what it expects.

    >>> [is_tied(np.array([[n, 1000 - n], [1000 - n, n]])) for n in (510, 550, 600)]
    [False, None, True]
    """
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    if not counts.size:
        return None
    expected = np.outer(counts.sum(1), counts.sum(0)) / counts.sum()
    gaps, freedom = abs(counts - expected), (len(counts) - 1) * (len(counts.T) - 1)
    if ((gaps - 0.05 * expected).clip(0) ** 2 / expected).sum() > chdtri(max(freedom, 1), 0.005):
        return True
    return False if (gaps**2 / expected).sum() - freedom < _NEXT_TO_NONE**2 * counts.sum() else None


def beats_chance(said: IntArray, truth: IntArray, strata: IntArray, subjects: Array | None) -> bool:
    """Whether predictions are clearly right more often than they are once shuffled in strata."""
    shares = np.zeros((strata.max() + 1, max(said.max(), truth.max()) + 1))
    np.add.at(shares, (strata, truth), 1)
    chance = (shares / shares.sum(1, keepdims=True).clip(1))[strata, said]
    whose = (
        np.arange(len(said)) if subjects is None else np.unique(subjects, return_inverse=True)[1]
    )
    gains = np.bincount(whose, (said == truth) - chance)
    margin = -stdtrit(max(len(gains) - 1, 1), 0.005) * gains.std() * np.sqrt(len(gains))
    return bool(gains.sum() - margin > 0.05 * (1 - chance).sum())


def changes(
    before: BoolArray,
    after: BoolArray,
    groups: IntArray,
    summaries: Sequence[Callable[..., FloatArray]],
    subjects: Array | None = None,
    tries: int = 1,
) -> list[Estimate]:
    """How each summary of the groups' accuracies changes, from a bootstrap of the same rows.

    A summary is a function such as `np.min`, which takes `axis`. The bootstrap is the Bayesian one,
    so no group ever loses all its rows.
    """
    whose = (
        np.arange(len(groups)) if subjects is None else np.unique(subjects, return_inverse=True)[1]
    )
    members = np.unique(groups, return_inverse=True)[1]
    rng, found = Stream.BASELINE.rng(0, 1), np.empty((2, 1 + _DRAWS, members.max() + 1))
    for draw in range(1 + _DRAWS):
        weights = rng.exponential(size=whose.max() + 1)[whose] if draw else np.ones(len(whose))
        hits = [np.bincount(members, weights * right) for right in (before, after)]
        found[:, draw] = hits / np.bincount(members, weights)
    estimates = []
    for summary in summaries:
        size, *draws = summary(found[1], axis=1) - summary(found[0], axis=1)
        margin = -stdtrit(max(whose.max(), 1), 0.025 / tries) * np.std(draws)
        estimates.append(Estimate(float(size), float(size - margin), float(size + margin)))
    return estimates
