"""A probe's accuracy in each combination of two factors (Sagawa et al., 2020)."""

import math
from dataclasses import dataclass

import numpy as np

from lightning_corrdis.arrays import BoolArray, FloatArray, IntArray

_Z = 1.959964


@dataclass(frozen=True, eq=False)
class GroupAccuracy:
    """Each array is (groups of the predicted factor, groups of the other).

    Attributes:
        right: The test rows that are predicted rightly.
        rows: The test rows.
        trained: The training rows.
    """

    right: IntArray
    rows: IntArray
    trained: IntArray

    @property
    def accuracy(self) -> FloatArray:
        """NaN where no row is tested."""
        return self.right / np.where(self.rows > 0, self.rows, np.nan)

    @property
    def interval(self) -> tuple[FloatArray, FloatArray]:
        """Wilson's 95% interval of each accuracy."""
        rows, share = np.where(self.rows > 0, self.rows, np.nan), self.accuracy
        centre = share + _Z**2 / (2 * rows)
        half = _Z * np.sqrt(share * (1 - share) / rows + (_Z / (2 * rows)) ** 2)
        low, high = ((centre + side * half) / (1 + _Z**2 / rows) for side in (-1, 1))
        return low.clip(0, 1), high.clip(0, 1)

    @property
    def ranked(self) -> list[tuple[int, int]]:
        """The tested groups, the worst first. Of equals, the one with more rows leads."""
        cells = [(row, column) for row, column in np.argwhere(self.rows > 0).tolist()]
        accuracy = self.accuracy
        return sorted(cells, key=lambda cell: (accuracy[cell], -self.rows[cell]))

    @property
    def worst(self) -> float:
        """The least accuracy of any tested group."""
        return float(np.nanmin(self.accuracy))

    @property
    def balanced(self) -> float:
        """The mean over the tested groups."""
        return float(np.nanmean(self.accuracy))

    @property
    def weighted(self) -> float:
        """The mean with each tested group weighted by its training rows, as papers report it."""
        weights = self.trained * (self.rows > 0)
        return float(np.nansum(weights * self.accuracy) / (weights.sum() or math.nan))

    @property
    def overall(self) -> float:
        """The plain mean over the test rows."""
        return float(self.right.sum() / self.rows.sum())


def group_accuracy(
    right: BoolArray, tested: IntArray, trained: IntArray, shape: tuple[int, int]
) -> GroupAccuracy:
    """Count the right predictions (rows) by the groups (rows, 2) of test and training rows.

    >>> groups = np.array([[0, 0], [0, 0], [0, 1], [0, 1]])
    >>> found = group_accuracy(np.array([1, 1, 1, 0]) > 0, groups, groups[:3], (1, 2))
    >>> found.worst, found.balanced, round(found.weighted, 3)
    (0.5, 0.75, 0.833)
    """

    def count(groups: IntArray) -> IntArray:
        cells = np.ravel_multi_index(tuple(groups.T), shape)
        return np.bincount(cells, minlength=math.prod(shape)).reshape(shape)

    return GroupAccuracy(count(tested[right]), count(tested), count(trained))
