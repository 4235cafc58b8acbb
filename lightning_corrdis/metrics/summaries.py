"""Scores that summarise a latents x factors matrix."""

import math

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.metrics.checks import as_floats


def disentanglement(importance: ArrayLike) -> float:
    """Return how far each latent serves one factor alone; NaN with one factor.

    One minus each row's entropy in base F, weighted by the row's share of the total
    (Eastwood and Williams, 2018).

    >>> round(disentanglement([[1.0, 0.0], [0.5, 0.5]]), 4)
    0.5
    """
    return _row_purity(_as_weights(importance, "the importance matrix"))


def completeness(importance: ArrayLike) -> float:
    """Return how far each factor lies in one latent alone; NaN with one latent.

    One minus each column's entropy in base L, weighted by the column's share of the total
    (Eastwood and Williams, 2018).
    """
    return _row_purity(_as_weights(importance, "the importance matrix").T)


def mig(information: ArrayLike, entropies: ArrayLike) -> float:
    """Return the mutual information gap; NaN with one latent or a constant factor.

    The gap between each factor's two most informative latents, over its entropy, averaged
    (Chen et al., 2018). (latents, factors), (factors,) -> a number.

    >>> mig([[2.0], [0.5]], [2.0])
    0.75
    """
    information = _as_weights(information, "the information matrix")
    entropies = _as_weights(np.reshape(entropies, (1, -1)), "the entropies")[0]
    if len(entropies) != information.shape[1]:
        raise CorrdisError(
            f"There are {len(entropies)} entropies for {information.shape[1]} factors. "
            "Pass information as (latents, factors), and one entropy for each factor."
        )
    return float(np.mean(_gaps(information) / entropies)) if entropies.all() else math.nan


def sap(matrix: ArrayLike) -> float:
    """Return the separated attribute predictability of a `sap_matrix`; NaN with one latent.

    The gap between each factor's two most predictive latents, averaged (Kumar et al., 2018).

    >>> sap([[1.0, 0.25], [0.5, 0.25]])
    0.25
    """
    return float(_gaps(as_floats(matrix, "the SAP matrix")).mean())


def modularity(information: ArrayLike) -> float:
    """Return how far each latent informs on one factor alone; NaN with one factor.

    The mean over latents of 1 - (Σ m² - max m²) / (max m² (F - 1)), which counts as 0 for a
    latent that holds nothing (Ridgeway and Mozer, 2018).

    >>> modularity([[1.0, 0.0], [1.0, 0.5]])
    0.875
    """
    squares = _as_weights(information, "the information matrix") ** 2
    latents, factors = squares.shape
    if factors < 2:
        return math.nan
    squares = squares[squares.any(1)]
    peaks = squares.max(1)
    return float(np.sum(1 - (squares.sum(1) - peaks) / (peaks * (factors - 1))) / latents)


def _as_weights(values: ArrayLike, name: str) -> FloatArray:
    weights = as_floats(values, name)
    if weights.min() < 0:
        raise CorrdisError(f"Found {weights.min()} in {name}. Pass values of zero or more.")
    return weights


def _row_purity(weights: FloatArray) -> float:
    if weights.shape[1] < 2:
        return math.nan
    if not weights.any():
        return 0.0
    rows, columns = np.nonzero(weights)
    held = weights[rows, columns]
    mean_entropy = -np.sum(held * np.log(held / weights.sum(1)[rows])) / held.sum()
    return max(0.0, float(1 - mean_entropy / math.log(weights.shape[1])))


def _gaps(matrix: FloatArray) -> FloatArray:
    if len(matrix) < 2:
        return np.full(matrix.shape[1], np.nan)
    ranked = np.sort(matrix, axis=0)
    return ranked[-1] - ranked[-2]
