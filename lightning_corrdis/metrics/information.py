"""Binned mutual information and entropy, in nats."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis.arrays import Array, FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.metrics.checks import (
    as_floats,
    as_sample,
    as_table,
    continuous_flags,
    warn_if_few_rows,
)

BINS = 20


def discretize(values: ArrayLike, bins: int = BINS) -> IntArray:
    """Number each column's values by equal-width bins between its least and greatest value.

    (rows, columns) or (rows,) -> the same shape, from 0 to `bins` - 1.

    >>> discretize([0.0, 0.2, 0.5, 1.0], bins=2).tolist()
    [0, 0, 1, 1]
    """
    if bins < 1:
        raise CorrdisError(f"Cannot make {bins} bins. Ask for one or more.")
    if np.ndim(values) == 1:
        return discretize(np.asarray(values)[:, None], bins)[:, 0]
    columns = as_floats(values, "values").T
    return np.stack([bin_like(column, column, bins) for column in columns], axis=1)


def bin_like(values: Array, training: Array, bins: int = BINS) -> IntArray:
    """Number `values` by the equal-width bins of `training`; the outer two are open-ended."""
    edges = np.linspace(float(training.min()), float(training.max()), bins + 1)
    return np.digitize(values, edges[1:-1])


def class_indices(values: Array, continuous: bool = False) -> IntArray:
    """Number one factor's classes from 0, or its bins if it is continuous."""
    return bin_like(values, values) if continuous else np.unique(values, return_inverse=True)[1]


def contingency(first: IntArray, second: IntArray) -> FloatArray:
    """Return the share of rows at each combination of two columns of indices."""
    height, width = first.max() + 1, second.max() + 1
    counts = np.bincount(first * width + second, minlength=height * width)
    return counts.reshape(height, width) / len(first)


def information_between(first: IntArray, second: IntArray) -> float:
    """Return the mutual information of two columns of indices."""
    joint = contingency(first, second)
    seen = joint > 0
    if min(seen.any(0).sum(), seen.any(1).sum()) == 1:
        # Exactly zero, because modularity tells a latent that holds nothing by that.
        return 0.0
    independent = np.outer(joint.sum(1), joint.sum(0))
    return max(0.0, float(np.sum(joint[seen] * np.log(joint[seen] / independent[seen]))))


def mutual_information(
    codes: ArrayLike, factors: ArrayLike, *, continuous: Sequence[bool] | None = None
) -> FloatArray:
    """Return the information between each latent, in 20 equal-width bins, and each factor.

    A continuous factor is binned in the same way.
    (rows, latents), (rows, factors) -> (latents, factors).

    >>> coin = np.arange(1000)[:, None] % 2
    >>> mutual_information(3.0 * coin, coin).round(4).tolist()
    [[0.6931]]
    """
    codes, factors = as_sample(codes, factors)
    labels = factor_classes(factors, continuous)
    warn_if_few_rows(len(codes))
    latents = [bin_like(latent, latent) for latent in codes.T]
    return np.array([[information_between(z, label) for label in labels] for z in latents])


def entropy(factors: ArrayLike, *, continuous: Sequence[bool] | None = None) -> FloatArray:
    """Return each factor's entropy, a continuous one's in 20 equal-width bins.

    (rows, factors) -> (factors,).
    """
    labels = factor_classes(as_table(factors, "factors"), continuous)
    return np.array([information_between(label, label) for label in labels])


def factor_classes(factors: Array, continuous: Sequence[bool] | None) -> list[IntArray]:
    """Return `class_indices` of each factor."""
    flags = continuous_flags(factors, continuous)
    return [class_indices(values, flag) for values, flag in zip(factors.T, flags, strict=True)]
