"""Labels: the factor values of some rows, as numbers that the metrics can take."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lightning_corrdis.arrays import Array, BoolArray, FloatArray, IntArray
from lightning_corrdis.factors.dependence import pearson_matrix
from lightning_corrdis.factors.space import FactorSpace


@dataclass(frozen=True)
class Labels:
    """Named factor values.

    Attributes:
        names: The factors.
        values: (rows, factors). A discrete factor holds class indices from 0, a continuous one
            its own values, and a row without a label NaN.
        classes: For each factor, the text of its classes in order; `None` if it is continuous.
        ordered: For each factor, whether its values have an order. Text has none.
    """

    names: tuple[str, ...]
    values: FloatArray
    classes: tuple[tuple[str, ...] | None, ...]
    ordered: tuple[bool, ...]

    @classmethod
    def on_grid(cls, space: FactorSpace, factors: IntArray) -> "Labels":
        """The labels of rows (rows, factors) of a factor space."""
        classes = tuple(tuple(map(str, range(size))) for size in space.sizes)
        return cls(space.names, factors.astype(np.float64), classes, (True,) * len(space))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Array | slice) -> "Labels":
        return replace(self, values=self.values[rows])

    @property
    def continuous(self) -> tuple[bool, ...]:
        """For each factor, whether it is continuous."""
        return tuple(classes is None for classes in self.classes)

    def select(self, factors: Sequence[int]) -> "Labels":
        """These factors alone, in this order."""
        return Labels(
            tuple(self.names[factor] for factor in factors),
            self.values[:, list(factors)],
            tuple(self.classes[factor] for factor in factors),
            tuple(self.ordered[factor] for factor in factors),
        )

    def has(self, factors: Sequence[int]) -> BoolArray:
        """For each row, whether it has a label for all of these factors."""
        return np.asarray(np.isfinite(self.values[:, list(factors)]).all(axis=1))

    def pearson(self, weights: FloatArray | None = None) -> FloatArray:
        """Pearson's r (factors, factors); NaN for three or more classes in an arbitrary order."""
        scaled = np.array([len(classes or ()) < 3 for classes in self.classes]) | self.ordered
        return np.where(np.outer(scaled, scaled), pearson_matrix(self.values, weights), np.nan)
