"""InfoMEC: modularity, explicitness and compactness from mutual information (Hsu et al., 2023).

This is the rule of the authors' `infomec.py` of 2023. Everything is fitted and scored in sample.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis.arrays import BoolArray, FloatArray, IntArray
from lightning_corrdis.metrics.checks import as_floats, as_sample
from lightning_corrdis.metrics.information import (
    class_indices,
    factor_classes,
    information_between,
)
from lightning_corrdis.metrics.linear import logistic_probabilities, standardized
from lightning_corrdis.streams import Stream

NEIGHBOURS = 10
ACTIVE = 20
"""A latent is active if its range is more than the widest one's over this."""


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
    codes, factors = as_sample(codes, factors)
    labels = factor_classes(factors, continuous)
    matrix = np.zeros((codes.shape[1], len(labels)))
    scaled, rng = standardized(codes, codes), Stream.BASELINE.rng()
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
    ranges = np.ptp(as_floats(codes, "codes"), axis=0)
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


def info_explicitness(
    codes: ArrayLike,
    factors: ArrayLike,
    *,
    continuous: Sequence[bool] | None = None,
    quantized: bool = False,
) -> FloatArray:
    """Return InfoE: the share of log(classes) that a logistic regression on all latents saves.

    It has no penalty and weighs the classes equally. A constant factor gets NaN. -> (factors,).
    """
    codes, factors = as_sample(codes, factors)
    inputs: FloatArray
    if quantized:
        inputs = np.hstack([z[:, None] == np.unique(z) for z in codes.T]).astype(np.float64)
    else:
        inputs = standardized(codes, codes)
    saved = []
    for label in factor_classes(factors, continuous):
        classes, chances = logistic_probabilities(
            inputs, label, inputs, C=np.inf, class_weight="balanced"
        )
        right = chances[np.arange(len(label)), classes.searchsorted(label)]
        loss = -np.log(right.clip(min=np.finfo(np.float64).eps)).mean()
        saved.append(1 - loss / math.log(len(classes)) if len(classes) > 1 else math.nan)
    return np.array(saved)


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
