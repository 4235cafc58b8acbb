"""Scores of the dependence between latents, which need no labels (Locatello et al., 2019)."""

import math

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.metrics.checks import as_floats, warn_if_few_rows
from lightning_corrdis.metrics.information import BINS, discretize


def total_correlation(codes: ArrayLike) -> float:
    """Return the total correlation, in nats, of the Gaussian with the codes' covariance C.

    (log det D - log det C) / 2, where D is C's diagonal. Constant latents add nothing. It is
    infinite where a latent is a linear function of others.

    >>> x, y = np.tile([[1, 1, -1, -1], [1, -1, 1, -1]], 250)
    >>> round(total_correlation(np.c_[x, x + y]), 4)
    0.3466
    """
    covariance = _covariance(codes)
    scale = np.sqrt(np.diag(covariance))
    spectrum = np.linalg.eigvalsh(covariance / np.outer(scale, scale))
    # Anything smaller is what rounding leaves of a zero.
    if np.any(spectrum < 1e-14 * len(spectrum)):
        return math.inf
    return max(0.0, float(-np.log(spectrum).sum() / 2))


def wasserstein_correlation(codes: ArrayLike, normalize: bool = False) -> float:
    """Return the squared Wasserstein distance from that Gaussian to the product of its marginals.

    2 tr C - 2 tr √(D C), over tr C if `normalize` (NaN where every latent is constant).
    """
    covariance = _covariance(codes)
    if not covariance.size:
        return math.nan if normalize else 0.0
    # D C has the eigenvalues of the symmetric √D C √D.
    scale = np.sqrt(np.diag(covariance))
    spectrum = np.linalg.eigvalsh(covariance * np.outer(scale, scale))
    variance = np.trace(covariance)
    distance = max(0.0, 2 * variance - 2 * np.sqrt(spectrum.clip(min=0)).sum())
    return float(distance / variance if normalize else distance)


def latent_information(codes: ArrayLike) -> float:
    """Return the mean binned information between two different latents; NaN with one latent."""
    codes = as_floats(codes, "codes")
    warn_if_few_rows(len(codes))
    bins = np.ascontiguousarray(discretize(codes).T)
    if len(bins) < 2:
        return math.nan
    alone = _entropies(bins, BINS)
    shared = [
        alone[one] + alone[:one] - _entropies(BINS * bins[one] + bins[:one], BINS**2)
        for one in range(1, len(bins))
    ]
    return float(np.concatenate(shared).clip(min=0).mean())


def _entropies(indices: IntArray, values: int) -> FloatArray:
    """Return the entropy of each row of indices below `values`, all counted in one pass."""
    cells = indices + values * np.arange(len(indices))[:, None]
    shares = np.bincount(cells.ravel(), minlength=values * len(cells)) / cells.shape[1]
    terms = shares * np.log(shares, out=np.zeros_like(shares), where=shares > 0)
    return -terms.reshape(-1, values).sum(1)


def _covariance(codes: ArrayLike) -> FloatArray:
    """Return the covariance of the latents that vary."""
    codes = as_floats(codes, "codes")
    warn_if_few_rows(len(codes))
    varying = codes[:, np.ptp(codes, axis=0) > 0]
    centred = varying - varying.mean(0)
    return centred.T @ centred / (len(codes) - 1)
