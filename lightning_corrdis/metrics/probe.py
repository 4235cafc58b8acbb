"""The linear probe that people fit to a frozen encoder, and its accuracy in each group."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from lightning_corrdis.arrays import Array, BoolArray, FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.metrics.checks import as_floats, as_sample, require_columns
from lightning_corrdis.metrics.linear import quiet_fitting
from lightning_corrdis.metrics.readout import Frame

_ITERATIONS = 300


@dataclass(frozen=True, eq=False)
class Probe:
    """A linear model of one factor. `fit_probe` makes it.

    Attributes:
        frame: Centres and scales the codes.
        weights: (dimensions, scores). Two classes, and a quantity, have one score.
        bias: (scores).
        classes: The value that each class stands for; `None` for a quantity.
    """

    frame: Frame
    weights: FloatArray
    bias: FloatArray
    classes: Array | None

    def scores(self, codes: ArrayLike) -> FloatArray:
        """The logits (rows, scores), or the predicted quantity (rows, 1)."""
        codes = as_floats(codes, "codes")
        require_columns(codes, len(self.frame.centre), "codes")
        return self.frame(codes) @ self.weights + self.bias

    def predict(self, codes: ArrayLike) -> Array:
        """The factor's value (rows)."""
        scores = self.scores(codes)
        if self.classes is None:
            return scores[:, 0]
        return self.classes[scores.argmax(1) if scores.shape[1] > 1 else (scores[:, 0] > 0) * 1]

    values = predict


def fit_probe(codes: ArrayLike, factor: ArrayLike, continuous: bool = False) -> Probe:
    """Fit logistic regression with scikit-learn's default penalty, or ridge to a quantity.

    (rows, latents), (rows). Each row weighs the same, so the probe takes any shortcut they offer.

    >>> fit_probe([[0.0], [1.0], [4.0], [5.0]], [3, 3, 7, 7]).predict([[-1.0], [6.0]]).tolist()
    [3, 7]
    """
    from sklearn.linear_model import LogisticRegression, RidgeCV

    codes, values = as_sample(codes, np.reshape(factor, (-1, 1)))
    if np.ptp(values.astype(float)) == 0:
        raise CorrdisError("a probe needs a factor that varies: give rows with other values")
    frame = Frame.of(codes)
    if continuous:
        ridge = RidgeCV(len(codes) * np.logspace(-4, 2, 13)).fit(frame(codes), values[:, 0])
        return Probe(frame, ridge.coef_[:, None], np.array([ridge.intercept_]), None)
    classes, indices = np.unique(values[:, 0], return_inverse=True)
    with quiet_fitting():
        model = LogisticRegression(max_iter=_ITERATIONS).fit(frame(codes), indices)
    return Probe(frame, model.coef_.T, model.intercept_, classes)


@dataclass(frozen=True, eq=False)
class GroupAccuracy:
    """Each array is (groups of the predicted factor, groups of the other).

    Attributes:
        right: The test rows that are predicted rightly.
        rows: The test rows.
        trained: The training rows.
        effective: How many independent rows would tell as much as the test rows.
    """

    right: IntArray
    rows: IntArray
    trained: IntArray
    effective: FloatArray

    @property
    def accuracy(self) -> FloatArray:
        """NaN where no row is tested."""
        return self.right / np.where(self.rows > 0, self.rows, np.nan)

    @property
    def interval(self) -> tuple[FloatArray, FloatArray]:
        """Wilson's 95% interval of each accuracy."""
        return self._wilson(0.025)

    @property
    def worst_interval(self) -> tuple[float, float]:
        """The 95% interval of the worst accuracy. Its high end allows for the choice of group."""
        high = self._wilson(0.025 / np.count_nonzero(self.rows))[1]
        return float(np.nanmin(self.interval[0])), float(np.nanmin(high))

    def _wilson(self, tail: float) -> tuple[FloatArray, FloatArray]:
        rows, share = np.where(self.rows > 0, self.effective, np.nan), self.accuracy
        z = -ndtri(tail)
        centre = share + z**2 / (2 * rows)
        half = z * np.sqrt(share * (1 - share) / rows + (z / (2 * rows)) ** 2)
        low, high = ((centre + side * half) / (1 + z**2 / rows) for side in (-1, 1))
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
        """The mean with each tested group weighted by its training rows, as papers report it.

        It is NaN if the untested groups hold over a tenth of those rows.
        """
        weights = self.trained * (self.rows > 0)
        weights = weights * (weights.sum() >= 0.9 * self.trained.sum())
        return float(np.nansum(weights * self.accuracy) / (weights.sum() or math.nan))

    @property
    def overall(self) -> float:
        """The plain mean over the test rows."""
        return float(self.right.sum() / self.rows.sum())


def group_accuracy(
    right: BoolArray,
    tested: IntArray,
    trained: IntArray,
    shape: tuple[int, int],
    subjects: Array | None = None,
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

    effective = count(tested).astype(float)
    if subjects is not None:
        for cell in np.argwhere(effective):
            own = (tested == cell).all(1)
            effective[*cell] = _effective_rows(right[own], subjects[own])
    return GroupAccuracy(count(tested[right]), count(tested), count(trained), effective)


def _effective_rows(right: BoolArray, subjects: Array) -> float:
    """From how far the subjects' accuracies differ: between their number and that of the rows."""
    _, who, sizes = np.unique(subjects, return_inverse=True, return_counts=True)
    fewest = len(right) ** 2 / (sizes @ sizes)
    if len(sizes) < 3 or not (spread := np.sum(np.bincount(who, right - right.mean()) ** 2)):
        return float(fewest)
    rows = len(right) ** 2 * right.var() / spread * (1 - 1 / len(sizes))
    rows *= (ndtri(0.025) / stdtrit(len(sizes) - 1, 0.025)) ** 2
    return float(np.clip(rows, fewest, len(right)))
