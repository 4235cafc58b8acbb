"""The interventional robustness score."""

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.metrics.checks import as_sample, warn_if_few_rows
from lightning_corrdis.metrics.information import discretize

QUANTILE = 0.99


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


def _spread(codes: FloatArray, labels: IntArray) -> FloatArray:
    groups = (codes[labels == label] for label in np.unique(labels))
    return np.mean([np.quantile(abs(g - g.mean(0)), QUANTILE, axis=0) for g in groups], axis=0)
