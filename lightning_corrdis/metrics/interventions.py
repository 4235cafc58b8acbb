"""Scores that hold one factor fixed while the others vary: BetaVAE, FactorVAE and IRS."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.metrics.checks import as_sample, warn_if_few_rows
from lightning_corrdis.metrics.information import discretize
from lightning_corrdis.metrics.linear import logistic_probabilities

DrawFactors = Callable[[int, np.random.Generator], IntArray]
"""Draws (count, factors) class indices from the scored distribution."""
EncodeFactors = Callable[[IntArray], FloatArray]
"""Maps (rows, factors) class indices to (rows, latents) codes."""

GROUP_SIZE = 64
GROUPS_AT_ONCE = 1_000
VARIANCE_ROWS = 10_000
LEAST_DEVIATION = 0.05
IRS_QUANTILE = 0.99


def beta_vae_score(
    sample: DrawFactors,
    represent: EncodeFactors,
    rng: np.random.Generator,
    *,
    columns: Sequence[int] | None = None,
    train_groups: int = 10_000,
    test_groups: int = 5_000,
) -> float:
    """Return how often logistic regression names the factor that 64 pairs of rows share.

    It sees the pairs' mean absolute difference in each latent (Higgins et al., 2017). Only the
    factors in `columns` are shared and named; with fewer than two the score is NaN.
    """
    fixed = _draw_fixed(sample, rng, columns, train_groups, test_groups)
    if fixed is None:
        return math.nan
    differences = []
    for rows, group, column in _groups(sample, rng, fixed, 2 * GROUP_SIZE):
        rows[group, GROUP_SIZE:, column] = rows[group, :GROUP_SIZE, column]
        codes = encode(represent, rows)
        differences.append(np.abs(codes[:, :GROUP_SIZE] - codes[:, GROUP_SIZE:]).mean(1))
    train, test = np.split(np.concatenate(differences), [train_groups])
    classes, probabilities = logistic_probabilities(train, fixed[:train_groups], test)
    return float(np.mean(classes[probabilities.argmax(1)] == fixed[train_groups:]))


def factor_vae_score(
    sample: DrawFactors,
    represent: EncodeFactors,
    rng: np.random.Generator,
    *,
    columns: Sequence[int] | None = None,
    train_groups: int = 10_000,
    test_groups: int = 5_000,
) -> float:
    """Return how often the stillest latent names, by majority vote, the factor that 64 rows share.

    A latent's variance in the group is taken relative to its overall variance (Kim and Mnih, 2018).
    Latents with a standard deviation under 0.05 are left out, and a code with no other scores 0.
    Only the factors in `columns` are shared and named; with fewer than two the score is NaN.
    """
    fixed = _draw_fixed(sample, rng, columns, train_groups, test_groups)
    if fixed is None:
        return math.nan
    overall = encode(represent, sample(VARIANCE_ROWS, rng)).var(0, ddof=1)
    active = np.sqrt(overall) >= LEAST_DEVIATION
    if not active.any():
        return 0.0
    stillest = []
    for rows, group, column in _groups(sample, rng, fixed, GROUP_SIZE):
        rows[group, :, column] = rows[group, :1, column]
        within = encode(represent, rows).var(1, ddof=1)
        stillest.append(np.argmin(within[:, active] / overall[active], axis=1))
    train, test = np.split(np.concatenate(stillest), [train_groups])
    votes = np.zeros((active.sum(), fixed.max() + 1), dtype=int)
    np.add.at(votes, (train, fixed[:train_groups]), 1)
    return float(np.mean(votes.argmax(1)[test] == fixed[train_groups:]))


def irs(codes: ArrayLike, factors: ArrayLike) -> float:
    """Return how still each latent keeps while its best factor is held and the others vary.

    One minus the latent's spread at a fixed factor value over its largest distance from its mean,
    weighted by that distance (Suter et al., 2019). Every factor is put in 20 equal-width bins and
    constant latents are dropped; a code with no other latent scores 0.

    >>> die = np.arange(1200)[:, None] % 6
    >>> irs(2.0 * die, die)
    1.0
    """
    codes, factors = as_sample(codes, factors)
    warn_if_few_rows(len(codes))
    codes = codes[:, np.ptp(codes, axis=0) > 0]
    if not codes.size:
        return 0.0
    reach = np.abs(codes - codes.mean(0)).max(0)
    least_spread = np.min([_spread(codes, labels) for labels in discretize(factors).T], axis=0)
    return float(1 - least_spread.sum() / reach.sum())


def encode(represent: EncodeFactors, rows: IntArray) -> FloatArray:
    """Return the checked codes of `rows` in one call. (..., factors) -> (..., latents)."""
    flat = rows.reshape(-1, rows.shape[-1])
    codes, _ = as_sample(represent(flat), flat)
    return codes.reshape(*rows.shape[:-1], -1)


def _draw_fixed(
    sample: DrawFactors,
    rng: np.random.Generator,
    columns: Sequence[int] | None,
    train_groups: int,
    test_groups: int,
) -> IntArray | None:
    """Draw the factor that each group shares, unless there is no choice to make."""
    factors = range(sample(1, rng).shape[1])
    choices = sorted(set(factors if columns is None else columns))
    if not set(choices) <= set(factors):
        raise CorrdisError(
            f"Cannot fix the columns {np.array(choices).tolist()} of {len(factors)} factors. "
            f"Choose from 0 to {len(factors) - 1}."
        )
    if min(train_groups, test_groups) < 1:
        raise CorrdisError(
            f"Cannot score with {train_groups} training and {test_groups} test groups. "
            "Ask for at least one of each."
        )
    warn_if_few_rows(train_groups)
    return rng.choice(choices, train_groups + test_groups) if len(choices) > 1 else None


def _groups(
    sample: DrawFactors, rng: np.random.Generator, fixed: IntArray, size: int
) -> Iterator[tuple[IntArray, IntArray, IntArray]]:
    """Yield (groups, size, factors) fresh rows, with each group's number and fixed column."""
    for start in range(0, len(fixed), GROUPS_AT_ONCE):
        column = fixed[start : start + GROUPS_AT_ONCE]
        rows = np.array(sample(len(column) * size, rng))
        yield rows.reshape(len(column), size, -1), np.arange(len(column)), column


def _spread(codes: FloatArray, labels: IntArray) -> FloatArray:
    groups = (codes[labels == label] for label in np.unique(labels))
    return np.mean([np.quantile(abs(g - g.mean(0)), IRS_QUANTILE, axis=0) for g in groups], axis=0)
