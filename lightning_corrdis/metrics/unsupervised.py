"""Scores that need no labels: the dependence between latents (Locatello et al., 2019), and UDR."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.metrics.checks import as_floats, warn_if_few_rows
from lightning_corrdis.metrics.information import BINS, discretize

SMALLEST_KL = 0.01
LASSO_ALPHA = 0.1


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


def udr(codes: Sequence[ArrayLike], kl: Sequence[ArrayLike]) -> FloatArray:
    """Return each model's UDR, from 0 to 1, with the lasso, as disentanglement_lib defines it.

    The unsupervised disentanglement ranking (Duan et al., 2020) is high where a model's latents
    match the other models' one to one, in any order and sign. It cannot see an entanglement that
    all the models share.

    Args:
        codes: For each of two or more models, the codes (rows, latents) of the same rows.
        kl: For each model, each latent's mean KL. A latent with 0.01 nats or less is left out.

    >>> x = np.random.default_rng(0).normal(size=(1000, 2))
    >>> udr([x, -x[:, ::-1]], np.ones((2, 2))).round(2).tolist()
    [0.9, 0.9]
    """
    arrays = [as_floats(own, "codes") for own in codes]
    if len(arrays) < 2 or len({len(own) for own in arrays}) > 1:
        raise CorrdisError("UDR compares models: give the codes of the same rows from two or more")
    if [np.shape(own) for own in kl] != [own.shape[1:] for own in arrays]:
        raise CorrdisError("the KLs do not fit the codes: give one for each latent of each model")
    used = [own[:, np.asarray(k) > SMALLEST_KL] for own, k in zip(arrays, kl, strict=True)]
    return np.array(
        [np.median([_agreement(other, own) for other in used if other is not own]) for own in used]
    )


def _agreement(inputs: FloatArray, targets: FloatArray) -> float:
    from sklearn.linear_model import Lasso
    from sklearn.preprocessing import scale

    if not (inputs.size and targets.size):
        return 0.0
    lasso = Lasso(alpha=LASSO_ALPHA).fit(scale(inputs), scale(targets))
    weights = np.abs(lasso.coef_).reshape(targets.shape[1], -1)
    shares = [weights.max(axis) ** 2 / weights.sum(axis).clip(min=1e-12) for axis in (0, 1)]
    return float(np.mean([share.mean() for share in shares]))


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
