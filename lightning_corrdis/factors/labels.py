"""Labels: the factor values of some rows, as numbers for the metrics or in a few named groups."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lightning_corrdis.arrays import Array, BoolArray, FloatArray, IntArray
from lightning_corrdis.factors.joint import pearson_matrix
from lightning_corrdis.factors.space import FactorSpace

NO_SUBJECT = "(row "
"""How the subject of a row that names none begins. A split takes each such row by itself."""


@dataclass(frozen=True)
class Labels:
    """Named factor values.

    Attributes:
        names: The factors.
        values: (rows, factors). A discrete factor holds class indices from 0, a continuous one
            its own values, and a row without a label NaN.
        classes: For each factor, the text of its classes in order; `None` if it is continuous.
        ordered: For each factor, whether its values have an order. Text has none.
        subjects: (rows,) whose row each is, if rows repeat a patient, a speaker or a video. Any
            values will do that are equal for one subject.
        exact: Whether the labels are known to have no errors.
        guessed: The factors that nobody named: a table's further columns.
    """

    names: tuple[str, ...]
    values: FloatArray
    classes: tuple[tuple[str, ...] | None, ...]
    ordered: tuple[bool, ...]
    subjects: Array | None = None
    exact: bool = False
    guessed: frozenset[str] = frozenset()

    @classmethod
    def on_grid(cls, space: FactorSpace, factors: IntArray) -> "Labels":
        """The labels of rows (rows, factors) of a factor space."""
        classes = tuple(tuple(map(str, range(size))) for size in space.sizes)
        return cls(space.names, factors.astype(np.float64), classes, (True,) * len(space))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Array | slice) -> "Labels":
        subjects = None if self.subjects is None else self.subjects[rows]
        return replace(self, values=self.values[rows], subjects=subjects)

    def joined(self, other: "Labels") -> "Labels":
        """These rows, and then others of the same source or file."""
        subjects = None if self.subjects is None else np.r_[self.subjects, other.subjects]
        return replace(self, values=np.r_[self.values, other.values], subjects=subjects)

    @property
    def options(self) -> dict[str, Any]:
        """What the leak and the angle must know of these labels, as their keywords."""
        kinds = {"continuous": self.continuous, "ordered": self.ordered}
        if (subjects := self.subjects) is not None and subjects.dtype.kind == "U":
            # Rows that name no subject may all be one's, so they are one observation.
            subjects = np.where(np.char.startswith(subjects, NO_SUBJECT), "", subjects)
        return kinds | {"subjects": subjects, "exact_labels": self.exact}

    @property
    def continuous(self) -> tuple[bool, ...]:
        """For each factor, whether it is continuous."""
        return tuple(classes is None for classes in self.classes)

    def select(self, factors: Sequence[int]) -> "Labels":
        """These factors alone, in this order."""
        return replace(
            self,
            names=tuple(self.names[factor] for factor in factors),
            values=self.values[:, list(factors)],
            classes=tuple(self.classes[factor] for factor in factors),
            ordered=tuple(self.ordered[factor] for factor in factors),
        )

    def span(self, factor: int, first: float, last: float) -> str:
        """A range of a factor's values in words, or the one class that it holds."""
        classes = self.classes[factor]
        ends = [classes[int(end)] if classes else f"{end:.3g}" for end in (first, last)]
        ends = [f"{float(e):.3g}" if re.fullmatch(r"-?\d+\.\d{4,}", e) else e for e in ends]
        return " to ".join(dict.fromkeys(ends))

    def has(self, factors: Sequence[int]) -> BoolArray:
        """For each row, whether it has a label for all of these factors."""
        return np.asarray(np.isfinite(self.values[:, list(factors)]).all(axis=1))

    @property
    def on_a_scale(self) -> BoolArray:
        """For each factor, whether its values can be taken as numbers: ordered, or only two."""
        return np.array([len(classes or ()) < 3 for classes in self.classes]) | self.ordered

    def pearson(self, weights: FloatArray | None = None) -> FloatArray:
        """Pearson's r (factors, factors); NaN for three or more classes in an arbitrary order."""
        scaled = self.on_a_scale
        return np.where(np.outer(scaled, scaled), pearson_matrix(self.values, weights), np.nan)


@dataclass(frozen=True, eq=False)
class Groups:
    """Call it on a factor's values (rows) to get their groups, from 0.

    Attributes:
        starts: The least value of each group but the first.
        names: Each group's class, or its range.
    """

    starts: FloatArray
    names: tuple[str, ...]

    @classmethod
    def of(cls, labels: Labels, factor: int, most: int, ranges: int | None = None) -> "Groups":
        """A group for each class, or ranges of about equal size where there is an order.

        Args:
            labels: The rows, of which those without this label are passed over.
            factor: Its column.
            most: The most ordered classes that stay apart. Classes without an order always do.
            ranges: How many ranges take their place; by default `most`.

        >>> ages = Labels(("age",), np.arange(10.0, 70)[:, None], (None,), (True,))
        >>> Groups.of(ages, 0, 3).names
        ('10 to 29', '30 to 49', '50 to 69')
        """
        classes, values = labels.classes[factor], labels.values[:, factor]
        if classes is not None and (len(classes) <= most or not labels.ordered[factor]):
            return cls(np.arange(1.0, len(classes)), classes)
        values, count = np.sort(values[~np.isnan(values)]), ranges or most
        starts = np.unique(values[np.arange(count) * len(values) // count])
        if len(starts) == 1 and values[-1] > values[0]:
            starts = np.unique(values)[:2]
        ends = values[[*values.searchsorted(starts[1:]) - 1, -1]]
        spans = (labels.span(factor, *span) for span in zip(starts, ends, strict=True))
        return cls(starts[1:], tuple(spans))

    def __call__(self, values: FloatArray) -> IntArray:
        return self.starts.searchsorted(values, side="right")

    def __len__(self) -> int:
        return len(self.names)


def places_in_groups(groups: IntArray, keys: FloatArray | IntArray) -> IntArray:
    """Each row's place in its own group, from 0, where the rows are sorted by their keys.

    >>> places_in_groups(np.array([7, 3, 7, 7]), np.array([0.9, 0.5, 0.1, 0.4]))
    array([2, 0, 0, 1])
    """
    order = np.lexsort((keys, groups))
    return (np.arange(len(groups)) - groups[order].searchsorted(groups[order]))[order.argsort()]
