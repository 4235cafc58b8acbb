"""The rows that are scored, and the means to get others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lightning_corrdis.arrays import Array, BoolArray, FloatArray, IntArray
from lightning_corrdis.factors.labels import Labels

MANY_COPIES = 0.1
"""The share of copies among some rows from which they are set aside."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Codes with their labels.

    Attributes:
        codes: (rows, latents).
        labels: The same rows' factors, NaN where a label is missing.
        rows: Each row's number in its source or file, if known. Copies share a number.
    """

    codes: FloatArray
    labels: Labels
    rows: IntArray | None = None

    def take(self, which: Array) -> "Sample":
        """Some of the rows, by position or by a mask."""
        rows = None if self.rows is None else self.rows[which]
        return Sample(self.codes[which], self.labels[which], rows)

    def labelled(self, factors: Sequence[int]) -> "Sample":
        """The rows that have all of these labels, with these factors alone."""
        labels = self.labels.select(factors)
        sample = replace(self, labels=labels)
        known = np.flatnonzero(np.isfinite(labels.values).all(axis=1))
        return sample if len(known) == len(labels) else sample.take(known)

    def joined(self, other: "Sample") -> "Sample":
        """These rows, and then another sample's of the same source or file."""
        labels = self.labels.joined(other.labels)
        rows = None if self.rows is None or other.rows is None else np.r_[self.rows, other.rows]
        return Sample(np.concatenate([self.codes, other.codes]), labels, rows)

    @cached_property
    def distinct(self) -> "Sample":
        """The first of each set of copies: the rows that count as evidence."""
        if self.rows is None:
            return self
        first = np.unique(self.rows, return_index=True)[1]
        return self if len(first) == len(self.rows) else self.take(np.sort(first))

    @cached_property
    def wild(self) -> BoolArray:
        """Which rows are among the very few that triple some latent's range."""
        codes, few = self.codes, max(len(self.codes) // 1000, 3)
        if len(codes) < 10 * few:
            return np.zeros(len(codes), bool)
        low, high = np.partition(codes, [few, -few - 1], axis=0)[[few, -few - 1]]
        reach = np.where(high > low, 2 * (high - low), np.inf)
        wild = ((codes > high + reach) | (codes < low - reach)).any(axis=1)
        return wild & (wild.sum() <= 2 * few)  # More are a heavy tail, which belongs to the code.

    @cached_property
    def varies(self) -> BoolArray:
        """For each factor, whether these rows show two or more values of it."""
        values = self.labels.values
        return np.fmin.reduce(values, initial=np.inf) < np.fmax.reduce(values, initial=-np.inf)


@dataclass(frozen=True, eq=False)
class Interventions:
    """The means to set one factor at will and see the code.

    Attributes:
        sample: Draws factor values (count, factors) from the scored distribution.
        represent: The codes (rows, latents) of any factor values (rows, factors).
        sizes: How many values each factor has.
    """

    sample: Callable[[int, np.random.Generator], IntArray]
    represent: Callable[[IntArray], FloatArray]
    sizes: tuple[int, ...]


@dataclass(frozen=True)
class Unavailable:
    """Stands in for something that these data cannot give."""

    reason: str
