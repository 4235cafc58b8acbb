"""Gradient-boosted trees that predict each factor from the codes, and the DCI of their splits."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis.arrays import Array, FloatArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.metrics import boosting, checks

BACKENDS = ("xgboost", "sklearn")


@dataclass(frozen=True, eq=False)
class _Model:
    """One factor's estimator, which reads the latents in units of its own."""

    estimator: Any
    centre: FloatArray
    scale: FloatArray

    def predict(self, codes: FloatArray) -> Array:
        return self.estimator.predict(_rescaled(codes, self.centre, self.scale))


@dataclass(frozen=True, eq=False)
class Trees:
    """One fitted model for each factor. `fit_trees` makes it."""

    models: tuple[_Model, ...]
    classes: tuple[Array | None, ...]
    """The value that each class index stands for; None for a continuous factor."""
    importance: FloatArray
    """(latents, factors). A column sums to 1, or to 0 where no latent tells anything."""

    @property
    def continuous(self) -> tuple[bool, ...]:
        """Whether each factor has regression trees."""
        return tuple(classes is None for classes in self.classes)

    def predict(self, codes: ArrayLike, factor: int) -> Array:
        """Return the predicted values of one factor. (rows, latents) -> (rows,)."""
        self._require_factors([factor])
        codes = checks.as_floats(codes, "codes")
        checks.require_columns(codes, len(self.importance), "codes")
        predicted, classes = self.models[factor].predict(codes), self.classes[factor]
        return predicted if classes is None else classes[predicted]

    def accuracy(self, codes: ArrayLike, factors: ArrayLike) -> FloatArray:
        """Return each factor's accuracy on these rows, or its R² if continuous. -> (factors,)."""
        codes, factors = checks.as_sample(codes, factors)
        checks.require_columns(factors, len(self.models), "factors")
        scores = []
        for factor, (truth, flag) in enumerate(zip(factors.T, self.continuous, strict=True)):
            predicted = self.predict(codes, factor)
            scores.append(_r_squared(predicted, truth) if flag else np.mean(predicted == truth))
        return np.array(scores)

    def select(self, columns: Sequence[int]) -> "Trees":
        """Return the trees of these factors alone, in this order, without fitting again."""
        self._require_factors(columns)
        return Trees(
            tuple(self.models[column] for column in columns),
            tuple(self.classes[column] for column in columns),
            self.importance[:, list(columns)],
        )

    def _require_factors(self, columns: Sequence[int]) -> None:
        for column in columns:
            if column not in range(len(self.models)):
                raise CorrdisError(
                    f"There are no trees for factor {column}. "
                    f"Choose a column from 0 to {len(self.models) - 1}."
                )


def fit_trees(
    codes: ArrayLike,
    factors: ArrayLike,
    *,
    continuous: Sequence[bool] | None = None,
    backend: str = "xgboost",
    seed: int = 0,
    warn_few_rows: bool = True,
) -> Trees:
    """Fit scikit-learn's default gradient boosting to each factor, with either tree builder.

    `sklearn` is the reference's own code, and breaks ties between latents by `seed`. `xgboost` runs
    the same algorithm on binned codes and draws nothing at random. Each factor takes one of
    OMP_NUM_THREADS threads, so their number changes no result. Neither do a latent's units or
    offset. (rows, latents), (rows, factors).

    >>> factors = np.indices((2, 4, 125)).reshape(3, -1).T[:, :2]
    >>> fit_trees(factors[:, ::-1] / 2, factors).importance.round(3).tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    """
    if backend not in BACKENDS:
        raise CorrdisError(f"There is no tree back end {backend!r}. Use {' or '.join(BACKENDS)}.")
    codes, factors = checks.as_sample(codes, factors)
    flags = checks.continuous_flags(factors, continuous)
    if warn_few_rows:
        checks.warn_if_few_rows(len(codes))
    units = _units(codes)
    scaled = _rescaled(codes, *units)

    def fit(values: Array, flag: bool) -> tuple[Any, Array | None]:
        classes, targets = (
            (None, values.astype(np.float64)) if flag else np.unique(values, return_inverse=True)
        )
        if values.min() == values.max():
            return _Constant(targets[0], np.zeros(codes.shape[1])), classes
        if backend == "sklearn":
            return _fit_sklearn(scaled, targets, flag, seed), classes
        return boosting.boost(scaled, targets, flag), classes

    with ThreadPoolExecutor(_threads()) as pool:
        fitted, classes = zip(*pool.map(fit, factors.T, flags), strict=True)
    importance = np.stack([estimator.feature_importances_ for estimator in fitted], axis=1)
    # scikit-learn's are a hair below zero at times, and 0 / 0 where no split gains anything.
    importance = np.abs(np.nan_to_num(importance))
    return Trees(tuple(_Model(estimator, *units) for estimator in fitted), classes, importance)


def disentanglement(importance: ArrayLike) -> float:
    """Return how far each latent serves one factor alone; NaN with one factor.

    One minus each row's entropy in base F, weighted by the row's share of the total
    (Eastwood and Williams, 2018).

    >>> round(disentanglement([[1.0, 0.0], [0.5, 0.5]]), 4)
    0.5
    """
    return _row_purity(checks.as_weights(importance, "the importance matrix"))


def completeness(importance: ArrayLike) -> float:
    """Return how far each factor lies in one latent alone; NaN with one latent.

    One minus each column's entropy in base L, weighted by the column's share of the total
    (Eastwood and Williams, 2018).
    """
    return _row_purity(checks.as_weights(importance, "the importance matrix").T)


def _row_purity(weights: FloatArray) -> float:
    if weights.shape[1] < 2:
        return math.nan
    if not weights.any():
        return 0.0
    rows, columns = np.nonzero(weights)
    held = weights[rows, columns]
    mean_entropy = -np.sum(held * np.log(held / weights.sum(1)[rows])) / held.sum()
    return max(0.0, float(1 - mean_entropy / math.log(weights.shape[1])))


@dataclass(frozen=True, eq=False)
class _Constant:
    value: float
    feature_importances_: FloatArray

    def predict(self, codes: FloatArray) -> Array:
        return np.full(len(codes), self.value)


def _units(codes: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return a centre and a scale for each latent, under which float32 trees can part its values.

    Latents that need no change get none, so that their trees are the reference's.
    """
    low, centre, high = np.quantile(codes, [0.25, 0.5, 0.75], axis=0)
    spread = np.where(high > low, high - low, np.ptp(codes, axis=0))
    # Neighbouring values lie about spread / rows apart. The trees resolve LEAST_GAP, and
    # float32 about that share of a value's size.
    finest = boosting.LEAST_GAP * np.maximum(np.abs(centre), 1)
    blurred = (spread > 0) & (spread < max(len(codes), 10_000) * finest)
    return np.where(blurred, centre, 0), np.where(blurred, spread, 1)


def _rescaled(codes: FloatArray, centre: FloatArray, scale: FloatArray) -> FloatArray:
    return ((codes - centre) / scale).clip(-checks.MAX_MAGNITUDE, checks.MAX_MAGNITUDE)


def _fit_sklearn(codes: FloatArray, targets: Array, continuous: bool, seed: int) -> Any:
    from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

    estimator = GradientBoostingRegressor if continuous else GradientBoostingClassifier
    return estimator(random_state=seed % 2**32).fit(codes, targets)


def _r_squared(predicted: FloatArray, truth: Array) -> float:
    if truth.min() == truth.max():
        return math.nan
    return float(1 - np.mean((predicted - truth) ** 2) / truth.var(dtype=np.float64))


def _threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return max(1, int(asked) if asked.isdecimal() else os.cpu_count() or 1)
