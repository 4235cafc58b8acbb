"""A source under a joint distribution: which rows train, which are scored, and how often."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.dependence import cells, cramers_v, likelihood_gap
from lightning_corrdis.factors.joint import Joint, Pair
from lightning_corrdis.sources.base import GridSource, Source
from lightning_corrdis.streams import Stream

MOST_HELD_OUT = 15_000
_FEWEST_HELD_OUT = 6
_CORRELATED = 0.1
"""Cramér's V from which a pair that nobody named is rebalanced."""
_BALANCED = 0.02
"""The total correlation, in nats, under which rebalanced rows count as independent."""
_FEWEST_EFFECTIVE = 50


class UnavailableError(CorrdisError):
    """These data cannot give what a score needs. The message is the reason."""


@dataclass(frozen=True, eq=False)
class Rows:
    """A distribution over row numbers. Without weights, each row counts once."""

    numbers: IntArray
    weights: FloatArray | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def _cumulative(self) -> FloatArray:
        total = np.cumsum(np.ones(len(self)) if self.weights is None else self.weights)
        return total / total[-1]

    def draw(self, count: int, rng: np.random.Generator) -> IntArray:
        """Row numbers (count), drawn with replacement."""
        return self.numbers[self._cumulative.searchsorted(rng.random(count), side="right")]

    @property
    def effective_size(self) -> float:
        """Kish's effective sample size, (Σw)² / Σw²."""
        if self.weights is None:
            return len(self)
        return float(self.weights.sum() ** 2 / (self.weights**2).sum())


class Population:
    """The rows of a source, weighted so that their factors follow a joint distribution.

    A benchmark's complete grid is the whole world, so training and scoring both draw from all of
    it, as in the paper. Any other source keeps rows out of training, and scores come from those.

    Args:
        source: The images. Nothing here reads them.
        joint: The distribution of its factors.
        held_out: The share of rows that is kept for scoring, up to `MOST_HELD_OUT` rows.
        groups: A number for each row. Rows of one group are held out together.
    """

    def __init__(
        self, source: Source, joint: Joint, held_out: float = 0.2, groups: IntArray | None = None
    ) -> None:
        if not 0 < held_out < 1:
            raise CorrdisError(f"held_out is a share of the rows, but is {held_out}: try 0.2")
        self.source, self.joint = source, joint
        self.is_grid = isinstance(source, GridSource)
        self._held_out, self._groups = held_out, groups

    @cached_property
    def _parts(self) -> tuple[IntArray, IntArray, IntArray]:
        """The rows that train the model, that fit the metrics' classifiers, and that test them."""
        count = len(self.source)
        if self.is_grid:
            return (np.arange(count),) * 3
        held = min(round(self._held_out * count), MOST_HELD_OUT)
        if not _FEWEST_HELD_OUT <= held < count:
            raise CorrdisError(
                f"{self.source.name} has {count} images, too few to keep {_FEWEST_HELD_OUT} for "
                "scoring and train on the rest: add images, or change --data.held_out"
            )
        # One split for every seed, so that runs are scored on the same rows.
        rng = Stream.SHUFFLE.rng()
        groups = np.arange(count) if self._groups is None else self._groups
        order = np.lexsort((rng.random(count), rng.random(count)[groups]))
        return np.sort(order[held:]), order[: held - held // 3], order[held - held // 3 : held]

    def weighted(self, numbers: IntArray) -> Rows:
        """Some rows, weighted so that they follow the joint distribution."""
        if not self.joint.tables:
            return Rows(numbers)
        factors = self.source.factors(numbers)
        cell = cells(factors[:, self.joint.columns])
        weights = self.joint.weights(factors) / np.bincount(cell)[cell]
        if not weights.any():
            raise CorrdisError(
                f"no row of {self.source.name} has any weight under this distribution: "
                "raise sigma, or correlate fewer pairs"
            )
        return Rows(numbers, weights)

    @cached_property
    def training(self) -> Rows:
        """What the model trains on."""
        return self.weighted(self._parts[0])

    @cached_property
    def correlated(self) -> tuple[Rows, Rows]:
        """What the metrics fit on and test on, under the training distribution."""
        if self.is_grid:
            return self.training, self.training
        return self.weighted(self._parts[1]), self.weighted(self._parts[2])

    @cached_property
    def independent(self) -> tuple[Rows, Rows]:
        """The same with the correlation taken out: `correlated` itself, if there is none.

        Raises:
            UnavailableError: The held-out rows lack too many combinations to be rebalanced.
        """
        if self.is_grid:
            uniform = all(np.ptp(table) == 0 for table in self.joint.tables)
            return self.correlated if uniform else (Rows(self._parts[0]),) * 2
        columns = self.joint.columns or self._correlated_columns()
        if not columns:
            return self.correlated
        return self._rebalanced(self._parts[1], columns), self._rebalanced(self._parts[2], columns)

    def _correlated_columns(self) -> list[int]:
        factors = self.source.factors(np.concatenate(self._parts[1:]))
        pairs = itertools.combinations(range(factors.shape[1]), 2)
        found = [pair for pair in pairs if cramers_v(*factors[:, pair].T) > _CORRELATED]
        return sorted({factor for pair in found for factor in pair})

    def _rebalanced(self, numbers: IntArray, columns: list[int]) -> Rows:
        factors = self.source.factors(numbers)[:, columns]
        cell = cells(factors)
        rows = Rows(numbers, 1 / np.bincount(cell)[cell])
        names = ", ".join(self.source.space.names[column] for column in columns)
        if likelihood_gap(factors, rows.weights) > _BALANCED:
            raise UnavailableError(f"the held-out rows lack too many combinations of {names}")
        if rows.effective_size < _FEWEST_EFFECTIVE:
            raise UnavailableError(f"too few held-out rows remain after rebalancing {names}")
        return rows

    def sample(self, rows: Rows, count: int, rng: np.random.Generator) -> IntArray:
        """Row numbers to score on: `count` of them, or as many as are held out."""
        if self.is_grid:
            return rows.draw(count, rng)
        if rows.weights is None:
            return rng.permutation(rows.numbers)[:count]
        return rows.draw(min(count, len(rows)), rng)

    def rows_by_combination(self) -> IntArray:
        """A row for every combination of factors, in C order.

        Raises:
            UnavailableError: The source lacks a combination, so it allows no intervention.
        """
        everything, space = np.arange(len(self.source)), self.source.space
        if self.is_grid:
            return everything
        if any(self.source.labels(everything[:1]).continuous):
            raise UnavailableError("a continuous factor cannot be set to each of its values")
        if len(space) and space.combinations <= len(everything):
            found, rows = np.unique(space.rows(self.source.factors(everything)), return_index=True)
            if len(found) == space.combinations:
                return rows
        raise UnavailableError("the data lack combinations, so no factor can be changed alone")

    def table(self, pair: Pair) -> FloatArray:
        """The training probabilities (first factor, second factor) of a pair's combinations."""
        first, second = self.source.factors(self.training.numbers)[:, pair].T.astype(np.int64)
        rows, columns = (self.source.space.sizes[factor] for factor in pair)
        mass = np.bincount(first * columns + second, self.training.weights, rows * columns)
        return mass.reshape(rows, columns) / mass.sum()

    @cached_property
    def pearson(self) -> FloatArray:
        """Pearson's r (factors, factors) of the training distribution; NaN without an order."""
        return self.source.labels(self.training.numbers).pearson(self.training.weights)

    @cached_property
    def scores(self) -> dict[str, float]:
        """The `data/` scores. With several pairs, r is their mean, if each pair has one."""
        scores = {}
        if self.joint.pairs:
            linked = self.source.factors(self.training.numbers)[:, self.joint.columns]
            if not np.isnan(r := np.mean([self.pearson[pair] for pair in self.joint.pairs])):
                scores["data/pearson_r"] = float(r)
            scores["data/likelihood_gap"] = likelihood_gap(linked, self.training.weights)
        if not self.is_grid:
            scores["data/effective_sample_size"] = self.training.effective_size
        return scores

    @property
    def protocol(self) -> dict[str, Any]:
        """What these data are, for the record."""
        pairs = self.joint.pair_names
        return {
            "source": self.source.name,
            "resolution": self.source.shape[-1],
            "pair": pairs[0] if len(pairs) == 1 else pairs or None,
            "kernel": self.joint.kernel,
            "sigma": self.joint.sigma,
            "scored_on": "the whole grid" if self.is_grid else "held-out rows",
        }
