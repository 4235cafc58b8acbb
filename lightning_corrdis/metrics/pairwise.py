"""Pairwise entanglement, and summaries of any factors x factors matrix."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis.arrays import BoolArray, FloatArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.metrics.checks import as_floats

Pairs = Sequence[Sequence[int]]


def pairwise_entanglement(matrix: ArrayLike) -> FloatArray:
    """Return the highest threshold at which each two factors are still joined through latents.

    That is the widest path between them in the latent-factor graph, which may pass through other
    factors (Träuble et al., 2021). (latents, factors) -> (factors, factors), zero on the diagonal.

    >>> pairwise_entanglement([[0.9, 0.3], [0.1, 0.7]]).tolist()
    [[0.0, 0.3], [0.3, 0.0]]
    """
    weights = as_floats(matrix, "the latents x factors matrix")
    width = np.array([np.minimum(column[:, None], weights).max(0) for column in weights.T])
    for via in range(len(width)):
        width = np.maximum(width, np.minimum.outer(width[:, via], width[via]))
    np.fill_diagonal(width, 0.0)
    return width


def ranked_pairs(importance: FloatArray) -> list[tuple[int, int]]:
    """Return all pairs of factors by falling entanglement. Of equals, one sharing a latent leads.

    >>> ranked_pairs(np.array([[0.5, 0.0, 0.4], [0.0, 0.9, 0.4]]))
    [(0, 2), (1, 2), (0, 1)]
    """
    score = pairwise_entanglement(importance)
    pairs = itertools.combinations(range(len(score)), 2)
    return sorted(pairs, key=lambda p: (-score[p], -importance[:, list(p)].min(axis=1).max()))


def pair_latents(importance: FloatArray, pair: Sequence[int]) -> tuple[int, int]:
    """Return each factor's most important latent, from an importance matrix (latents, factors).

    Where both name the same one, the factor that leans on it less takes the best of the rest by
    their summed importance.

    >>> pair_latents(np.array([[0.1, 0.0], [0.6, 0.7], [0.3, 0.3]]), (0, 1))
    (2, 1)
    """
    if len(importance) < 2:
        raise CorrdisError("the code has one latent, and a pair needs two: give more latents")
    shares = importance[:, list(pair)]
    first, second = shares.argmax(axis=0).tolist()
    if first != second:
        return first, second
    rest = np.where(np.arange(len(shares)) == first, -np.inf, shares.sum(axis=1))
    other = int(rest.argmax())
    return (first, other) if shares[first, 0] >= shares[first, 1] else (other, first)


def pair_score(matrix: ArrayLike, pairs: Pairs) -> float:
    """Return the mean entry of the given pairs, in both directions; NaN with no pair.

    >>> pair_score([[0.0, 0.25], [0.75, 0.0]], [(0, 1)])
    0.5
    """
    matrix = _as_square(matrix)
    entries = matrix[_cells(len(matrix), pairs)]
    return float(entries.mean()) if entries.size else math.nan


def median_other(matrix: ArrayLike, pairs: Pairs) -> float:
    """Return the median entry of all pairs but the given ones; NaN where there is no other."""
    matrix = _as_square(matrix)
    entries = matrix[~_cells(len(matrix), pairs) & ~np.eye(len(matrix), dtype=bool)]
    return float(np.median(entries)) if entries.size else math.nan


def off_diagonal_mean(matrix: ArrayLike) -> float:
    """Return the mean entry of all pairs, in both directions; NaN with one factor."""
    matrix = _as_square(matrix)
    entries = matrix[~np.eye(len(matrix), dtype=bool)]
    return float(entries.mean()) if entries.size else math.nan


def _as_square(values: ArrayLike) -> FloatArray:
    matrix = as_floats(values, "the factors x factors matrix")
    if matrix.shape[0] != matrix.shape[1]:
        raise CorrdisError(
            f"The matrix is {matrix.shape}, not factors x factors. "
            "Pass the result of `pairwise_entanglement`, `unfairness` or `demographic_parity`."
        )
    return matrix


def _cells(factors: int, pairs: Pairs) -> BoolArray:
    cells = np.zeros((factors, factors), dtype=bool)
    for pair in pairs:
        if np.shape(pair) != (2,) or len(set(pair) & set(range(factors))) != 2:
            raise CorrdisError(
                f"{pair!r} is not a pair of different factors. "
                f"Give a list of pairs such as [(0, 1)], with columns from 0 to {factors - 1}."
            )
        cells[int(pair[0]), int(pair[1])] = True
    return cells | cells.T
