"""Gradient-boosted trees that predict each factor from the codes, and what they lean on."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis.arrays import Array, FloatArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.metrics.checks import (
    MAX_MAGNITUDE,
    as_floats,
    as_sample,
    continuous_flags,
    require_columns,
    warn_if_few_rows,
)
from lightning_corrdis.metrics.trees.boosting import boost
from lightning_corrdis.metrics.trees.cuts import LEAST_GAP

BACKENDS = ("xgboost", "sklearn")


class Estimator(Protocol):
    """The part of a fitted scikit-learn estimator that the trees need."""

    @property
    def feature_importances_(self) -> FloatArray: ...

    def predict(self, codes: FloatArray, /) -> Array: ...


@dataclass(frozen=True, eq=False)
class Trees:
    """One fitted model for each factor. `fit_trees` makes it."""

    models: tuple[Estimator, ...]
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
        codes = as_floats(codes, "codes")
        require_columns(codes, len(self.importance), "codes")
        predicted, classes = self.models[factor].predict(codes), self.classes[factor]
        return predicted if classes is None else classes[predicted]

    def accuracy(self, codes: ArrayLike, factors: ArrayLike) -> FloatArray:
        """Return each factor's accuracy on these rows, or its R² if continuous. -> (factors,)."""
        codes, factors = as_sample(codes, factors)
        require_columns(factors, len(self.models), "factors")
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
    codes, factors = as_sample(codes, factors)
    flags = continuous_flags(factors, continuous)
    if warn_few_rows:
        warn_if_few_rows(len(codes))
    units = _Units.of(codes)
    scaled = units.apply(codes)

    def fit(values: Array, flag: bool) -> tuple[Estimator, Array | None]:
        classes, targets = (
            (None, values.astype(np.float64)) if flag else np.unique(values, return_inverse=True)
        )
        if values.min() == values.max():
            return _Constant(targets[0], np.zeros(codes.shape[1])), classes
        if backend == "sklearn":
            return _Rescaled(_fit_sklearn(scaled, targets, flag, seed), units), classes
        return _Rescaled(boost(scaled, targets, flag), units), classes

    with ThreadPoolExecutor(_threads()) as pool:
        models, classes = zip(*pool.map(fit, factors.T, flags), strict=True)
    importance = np.stack([model.feature_importances_ for model in models], axis=1)
    # scikit-learn's are a hair below zero at times, and 0 / 0 where no split gains anything.
    return Trees(models, classes, np.abs(np.nan_to_num(importance)))


@dataclass(frozen=True, eq=False)
class _Constant:
    value: float
    feature_importances_: FloatArray

    def predict(self, codes: FloatArray) -> Array:
        return np.full(len(codes), self.value)


@dataclass(frozen=True, eq=False)
class _Units:
    """A centre and a scale for each latent, under which float32 trees can tell its values apart."""

    centre: FloatArray
    scale: FloatArray

    @classmethod
    def of(cls, codes: FloatArray) -> "_Units":
        """Latents that need no change get none, so that their trees are the reference's."""
        low, centre, high = np.quantile(codes, [0.25, 0.5, 0.75], axis=0)
        spread = np.where(high > low, high - low, np.ptp(codes, axis=0))
        # Neighbouring values lie about spread / rows apart. The trees resolve LEAST_GAP, and
        # float32 about that share of a value's size.
        finest = LEAST_GAP * np.maximum(np.abs(centre), 1)
        blurred = (spread > 0) & (spread < max(len(codes), 10_000) * finest)
        return cls(np.where(blurred, centre, 0), np.where(blurred, spread, 1))

    def apply(self, codes: FloatArray) -> FloatArray:
        return ((codes - self.centre) / self.scale).clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)


@dataclass(frozen=True, eq=False)
class _Rescaled:
    model: Estimator
    units: _Units

    @property
    def feature_importances_(self) -> FloatArray:
        return self.model.feature_importances_

    def predict(self, codes: FloatArray) -> Array:
        return self.model.predict(self.units.apply(codes))


def _fit_sklearn(codes: FloatArray, targets: Array, continuous: bool, seed: int) -> Estimator:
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
