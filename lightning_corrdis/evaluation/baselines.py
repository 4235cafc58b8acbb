"""How well a factor is guessed without the code: by chance, or from another factor's label."""

import math

import numpy as np

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.factors.labels import Labels


def baselines(train: Labels, test: Labels) -> FloatArray:
    """The test accuracy (factor, other) from another's true value; chance on the diagonal."""
    matrix = np.full((len(train.names),) * 2, np.nan)
    for factor, other in np.ndindex(matrix.shape):
        parts = [part.values[:, [factor, other]] for part in (train, test)]
        parts = [part[np.isfinite(part).all(axis=1)] for part in parts]
        if not all(map(len, parts)):
            continue
        truth, known = [p[:, 0] for p in parts], [p[:, 1] * (factor != other) for p in parts]
        groups = _groups(*known) if train.continuous[other] else [k.astype(int) for k in known]
        if train.continuous[factor]:
            matrix[factor, other] = _explained(truth[0], truth[1], known, groups)
        else:
            matrix[factor, other] = _guessed(truth[0], truth[1], groups)
    return matrix


def _groups(train: FloatArray, test: FloatArray) -> list[IntArray]:
    """Cut a continuous factor's training and test values at √rows quantiles."""
    edges = np.sort(train)[:: math.isqrt(len(train))][1:]
    return [np.digitize(train, edges), np.digitize(test, edges)]


def _guessed(train: FloatArray, test: FloatArray, groups: list[IntArray]) -> float:
    """The test accuracy of each group's commonest class."""
    votes = np.zeros((max(map(np.max, groups)) + 1, int(train.max()) + 1))
    np.add.at(votes, (groups[0], train.astype(int)), 1)
    # Overall shares settle ties, and groups that training lacks.
    commonest = (votes + votes.sum(axis=0) / (len(train) + 1)).argmax(axis=1)
    return float(np.mean(commonest[groups[1]] == test))


def _explained(
    train: FloatArray, test: FloatArray, known: list[FloatArray], groups: list[IntArray]
) -> float:
    """The test R² of a line through the `known` values, plus each group's mean residual."""
    centred = [part - known[0].mean() for part in known]
    slope = centred[0] @ (train - train.mean()) / (centred[0] @ centred[0] or 1)
    line = [train.mean() + slope * part for part in centred]
    rows = np.bincount(groups[0], minlength=groups[1].max() + 1)
    offsets = np.bincount(groups[0], train - line[0], len(rows)) / rows.clip(1)
    return float(1 - np.mean((line[1] + offsets[groups[1]] - test) ** 2) / (test.var() or 1))
