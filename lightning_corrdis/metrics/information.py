"""Mutual information in nats, and the scores built on it: MIG, modularity, InfoM and InfoC.

InfoMEC (Hsu et al., 2023) follows its authors' code of 2023: all is fitted and scored in sample.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis.arrays import Array, BoolArray, FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.metrics import checks
from lightning_corrdis.streams import Stream

BINS = 20
NEIGHBOURS = 10
ACTIVE = 20
"""A latent is active if its range is more than the widest one's over this."""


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
    codes, factors = checks.as_sample(codes, factors)
    labels = factor_classes(factors, continuous)
    checks.warn_if_few_rows(len(codes))
    latents = [bin_like(latent, latent) for latent in codes.T]
    return np.array([[information_between(z, label) for label in labels] for z in latents])


def entropy(factors: ArrayLike, *, continuous: Sequence[bool] | None = None) -> FloatArray:
    """Return each factor's entropy, a continuous one's in 20 equal-width bins.

    (rows, factors) -> (factors,).
    """
    labels = factor_classes(checks.as_table(factors, "factors"), continuous)
    return np.array([information_between(label, label) for label in labels])


def mig(information: ArrayLike, entropies: ArrayLike) -> float:
    """Return the mutual information gap; NaN with one latent or a constant factor.

    The gap between each factor's two most informative latents, over its entropy, averaged
    (Chen et al., 2018). (latents, factors), (factors,) -> a number.

    >>> mig([[2.0], [0.5]], [2.0])
    0.75
    """
    information = checks.as_weights(information, "the information matrix")
    entropies = checks.as_weights(np.reshape(entropies, (1, -1)), "the entropies")[0]
    if len(entropies) != information.shape[1]:
        raise CorrdisError(
            f"There are {len(entropies)} entropies for {information.shape[1]} factors. "
            "Pass information as (latents, factors), and one entropy for each factor."
        )
    return float(np.mean(gaps(information) / entropies)) if entropies.all() else math.nan


def modularity(information: ArrayLike) -> float:
    """Return how far each latent informs on one factor alone; NaN with one factor.

    The mean over latents of 1 - (Σ m² - max m²) / (max m² (F - 1)), which counts as 0 for a
    latent that holds nothing (Ridgeway and Mozer, 2018).

    >>> modularity([[1.0, 0.0], [1.0, 0.5]])
    0.875
    """
    squares = checks.as_weights(information, "the information matrix") ** 2
    latents, factors = squares.shape
    if factors < 2:
        return math.nan
    squares = squares[squares.any(1)]
    peaks = squares.max(1)
    return float(np.sum(1 - (squares.sum(1) - peaks) / (peaks * (factors - 1))) / latents)


def normalized_information(
    codes: ArrayLike,
    factors: ArrayLike,
    *,
    continuous: Sequence[bool] | None = None,
    quantized: bool = False,
) -> FloatArray:
    """Return each latent's information on each factor, over that factor's entropy.

    It is estimated from 10 neighbours (Ross, 2014), or by counting if the codes are `quantized`.
    A continuous factor is put in 20 equal-width bins. -> (latents, factors).
    """
    codes, factors = checks.as_sample(codes, factors)
    labels = factor_classes(factors, continuous)
    matrix = np.zeros((codes.shape[1], len(labels)))
    scaled, rng = checks.standardized(codes, codes), Stream.BASELINE.rng()
    for latent in np.flatnonzero(np.ptp(codes, axis=0)):
        if quantized:
            values = class_indices(codes[:, latent])
            matrix[latent] = [information_between(values, label) for label in labels]
        else:
            # The estimator needs distinct values, so ties are broken at random.
            jittered = scaled[:, latent] + 1e-8 * rng.standard_normal(len(codes))
            order = np.argsort(jittered)
            matrix[latent] = [_from_neighbours(jittered[order], label[order]) for label in labels]
    return matrix / [information_between(label, label) or np.inf for label in labels]


def active_latents(codes: ArrayLike, *, quantized: bool = False) -> BoolArray:
    """Return which latents count for InfoM and InfoC: if `quantized`, all that vary."""
    ranges = np.ptp(checks.as_floats(codes, "codes"), axis=0)
    return ranges > (0 if quantized else ranges.max() / ACTIVE)


def info_modularity(information: ArrayLike) -> float:
    """Return InfoM: how far each active latent informs on one factor; NaN with one factor.

    InfoC is the same of the transpose. A row of zeros, for which the authors' code gives NaN, is
    left out. (active latents, factors) -> a number.

    >>> info_modularity([[1.0, 0.0], [0.5, 0.5]])
    0.5
    """
    matrix = np.asarray(information, np.float64)
    matrix, count = matrix[matrix.any(axis=1)], matrix.shape[1]
    if count < 2 or not len(matrix):
        return math.nan
    return float((np.mean(matrix.max(1) / matrix.sum(1)) - 1 / count) / (1 - 1 / count))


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
    columns = checks.as_floats(values, "values").T
    return np.stack([bin_like(column, column, bins) for column in columns], axis=1)


def bin_like(values: Array, training: Array, bins: int = BINS) -> IntArray:
    """Number `values` by the equal-width bins of `training`; the outer two are open-ended."""
    edges = np.linspace(float(training.min()), float(training.max()), bins + 1)
    return np.digitize(values, edges[1:-1])


def class_indices(values: Array, continuous: bool = False) -> IntArray:
    """Number one factor's classes from 0, or its bins if it is continuous."""
    return bin_like(values, values) if continuous else np.unique(values, return_inverse=True)[1]


def factor_classes(factors: Array, continuous: Sequence[bool] | None) -> list[IntArray]:
    """Return `class_indices` of each factor."""
    flags = checks.continuous_flags(factors, continuous)
    return [class_indices(values, flag) for values, flag in zip(factors.T, flags, strict=True)]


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


def gaps(matrix: FloatArray) -> FloatArray:
    """Return how far the best latent leads the next for each factor; NaN with one latent."""
    if len(matrix) < 2:
        return np.full(matrix.shape[1], np.nan)
    ranked = np.sort(matrix, axis=0)
    return ranked[-1] - ranked[-2]


def _from_neighbours(values: FloatArray, labels: IntArray) -> float:
    """Return Ross's estimate for sorted values. On a line, neighbours need no search tree."""
    from scipy.special import digamma

    shared = np.bincount(labels)[labels] > 1
    values, labels = values[shared], labels[shared]
    if not len(values):
        return 0.0
    by_class = np.argsort(labels, kind="stable")
    points, labels = values[by_class], labels[by_class]
    sizes = np.bincount(labels)[labels]
    first, here = labels.searchsorted(labels), np.arange(len(points))
    neighbours = np.minimum(NEIGHBOURS, sizes - 1)
    # A point and its nearest neighbours are a run of its class: take the run that reaches least.
    radius: FloatArray = np.full(len(points), np.inf)
    for before in range(NEIGHBOURS + 1):
        start = (here - np.minimum(before, neighbours)).clip(first, first + sizes - 1 - neighbours)
        reach = np.maximum(points - points[start], points[start + neighbours] - points)
        radius = np.minimum(radius, reach)
    radius -= 4 * np.spacing(np.abs(points) + radius)  # The last neighbour lies outside.
    inside = values.searchsorted(points + radius, "right") - values.searchsorted(points - radius)
    terms = digamma(neighbours) - digamma(sizes) - digamma(inside.clip(min=1))
    return max(0.0, float(digamma(len(points)) + terms.mean()))
