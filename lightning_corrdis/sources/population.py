"""A source under a joint distribution: which rows train, which are scored, and how often."""

import copy
import itertools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.dependence import cells, cramers_v, likelihood_gap
from lightning_corrdis.factors.joint import Joint, Pair
from lightning_corrdis.factors.splits import PART_NAMES, PARTS, describe_split, lots, rows_to_test
from lightning_corrdis.sources import parts
from lightning_corrdis.sources.base import GridSource, Source
from lightning_corrdis.sources.parts import Splitting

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
    it, as in the paper. Any other source keeps rows out of training, and scores are tested on its
    test rows. Their classifiers are fitted on the training rows of a user's own split, and on the
    validation rows of one that is made here. Rows without labels train, but are not scored.

    Args:
        source: The images.
        joint: The distribution of its factors.
        held_out: The share of rows that is kept out of training, where the data have no split.
        groups: A number for each row. Rows of one group are held out together.
        split: How the rows are split.
    """

    def __init__(
        self,
        source: Source,
        joint: Joint,
        held_out: float = 0.2,
        groups: IntArray | None = None,
        split: Splitting = "own",
    ) -> None:
        parts.check_splitting(split, held_out)
        self.source, self.joint = source, joint
        self.is_grid = isinstance(source, GridSource)
        self._held_out, self._groups, self._splitting = held_out, groups, split
        self._uses_all = False

    def use_all_rows(self) -> None:
        """For a model that trained elsewhere: test on a third, or on the data's own test rows.

        All the other rows fit the metrics. Call it before any rows are drawn.
        """
        if not self.is_grid:
            own = self._own_split
            tested = lots(self.source.identities) < 1 / 3 if own is None else rows_to_test(own)
            fit, test = np.flatnonzero(~tested), np.flatnonzero(tested)
            self._rows, self._uses_all = (fit, fit[:0], test), True
            self._scored = self._scorable(fit), self._scorable(test)

    @cached_property
    def _own_split(self) -> IntArray | None:
        given = self.source.split if self._splitting == "own" else None
        return parts.own_split(self.source.name, given)

    @cached_property
    def _rows(self) -> tuple[IntArray, ...]:
        """The training, validation and test rows."""
        if self.is_grid:
            return (np.arange(len(self.source)),) * 3
        if self._splitting == "by_position":
            return parts.split_by_position(self.source, self._held_out, self._groups)
        if (split := self._own_split) is None:
            split = parts.split_by_row(self.source, self._held_out, self._groups)
        return tuple(np.flatnonzero(split == part) for part in PARTS)

    @cached_property
    def split(self) -> IntArray | None:
        """Each row's part, as in `factors.splits`. A grid has none."""
        if self.is_grid:
            return None
        split = np.empty(len(self.source), np.int8)
        for part, rows in zip(PARTS, self._rows, strict=True):
            split[rows] = part
        return split

    @cached_property
    def _scored(self) -> tuple[IntArray, IntArray]:
        """The rows that fit the metrics' classifiers, and the rows that test them."""
        training, fit, test = self._rows
        if self._own_split is not None:
            fit, test = training, np.flatnonzero(rows_to_test(self._own_split))
        elif not self.is_grid and len(self._scorable(fit)) < len(fit):
            fit = np.union1d(training, fit)  # Labels are scarce, so all that may be used are.
        return self._scorable(fit), self._scorable(test)

    @cached_property
    def validation(self) -> Rows:
        """What is watched in training: training rows, where a user's split has no validation."""
        validation = self._rows[1]
        if self.is_grid or not len(validation):
            return self.training
        return self.weighted(validation)

    @cached_property
    def validating(self) -> "Population":
        """The same with scores tested on the validation rows, so that test rows tune nothing."""
        if self.is_grid:
            return self
        other = copy.copy(self)
        for name in ("correlated", "independent"):
            vars(other).pop(name, None)
        fit, test = self._rows[0], self.validation.numbers
        if not len(self._rows[1]):
            fit, test = fit[::2], fit[1::2]
        other._scored = self._scorable(fit), self._scorable(test)
        return other

    def _scorable(self, numbers: IntArray) -> IntArray:
        """Those rows that have a label, or both of a resampled pair's. All, if none has."""
        if self.is_grid:
            return numbers
        known = self.source.factors(numbers) >= 0
        kept = known[:, self.joint.columns].all(axis=1) if self.joint.tables else known.any(axis=1)
        return numbers[kept] if kept.sum() > 1 else numbers

    def weighted(self, numbers: IntArray) -> Rows:
        """Some rows, weighted so that they follow the joint distribution.

        A row that lacks a label of the pair cannot be resampled, and keeps the mean weight.
        """
        if not self.joint.tables:
            return Rows(numbers)
        factors = self.source.factors(numbers)
        known = (factors[:, self.joint.columns] >= 0).all(axis=1)
        weights = np.ones(len(numbers))
        if known.any():
            factors = factors if known.all() else factors[known]
            cell = cells(factors[:, self.joint.columns])
            weights[known] = self.joint.weights(factors) / np.bincount(cell)[cell]
            weights[~known] = weights[known].mean()
        if not weights.any():
            raise CorrdisError(
                f"no row of {self.source.name} has any weight under this distribution: "
                "raise sigma, or correlate fewer pairs"
            )
        return Rows(numbers, weights)

    @cached_property
    def training(self) -> Rows:
        """What the model trains on."""
        return self.weighted(self._rows[0])

    @cached_property
    def correlated(self) -> tuple[Rows, Rows]:
        """What the metrics fit on and test on, under the training distribution."""
        if self.is_grid:
            return self.training, self.training
        return self.weighted(self._scored[0]), self.weighted(self._scored[1])

    @cached_property
    def independent(self) -> tuple[Rows, Rows]:
        """The same with the correlation taken out: `correlated` itself, if there is none.

        Raises:
            UnavailableError: The held-out rows lack too many combinations to be rebalanced.
        """
        if self.is_grid:
            uniform = all(np.ptp(table) == 0 for table in self.joint.tables)
            return self.correlated if uniform else (Rows(self._rows[0]),) * 2
        columns = self.joint.columns or self._correlated_columns()
        if not columns:
            return self.correlated
        fit, test = (self._rebalanced(numbers, columns) for numbers in self._scored)
        return fit, test

    def _correlated_columns(self) -> list[int]:
        factors = self.source.factors(np.concatenate(self._scored))
        pairs = itertools.combinations(range(factors.shape[1]), 2)
        found = [pair for pair in pairs if cramers_v(*factors[:, pair].T) > _CORRELATED]
        return sorted({factor for pair in found for factor in pair})

    def _rebalanced(self, numbers: IntArray, columns: list[int]) -> Rows:
        names = ", ".join(self.source.space.names[column] for column in columns)
        numbers = numbers[(self.source.factors(numbers)[:, columns] >= 0).all(axis=1)]
        if not len(numbers):
            raise UnavailableError(f"no held-out row has a label for each of {names}")
        factors = self.source.factors(numbers)[:, columns]
        cell = cells(factors)
        rows = Rows(numbers, 1 / np.bincount(cell)[cell])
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
            if self._splitting != "by_position":  # Any row of a combination may stand for it.
                everything = self.source.identities.argsort()
            usable = (self.source.factors(everything) >= 0).all(axis=1)
            if self._own_split is not None:
                usable &= ~rows_to_test(self._own_split)[everything]
            rows = everything[usable]
            found, first = np.unique(space.rows(self.source.factors(rows)), return_index=True)
            if len(found) == space.combinations:
                return rows[first]
        raise UnavailableError("the data lack combinations, so no factor can be changed alone")

    def table(self, pair: Pair) -> FloatArray:
        """The training probabilities (first factor, second factor) of a pair's combinations."""
        known = self.labelled_training(pair)
        factors = self.source.factors(known.numbers)[:, pair].astype(np.int64)
        rows, columns = (self.source.space.sizes[factor] for factor in pair)
        mass = np.bincount(factors[:, 0] * columns + factors[:, 1], known.weights, rows * columns)
        return mass.reshape(rows, columns) / mass.sum()

    def labelled(self, rows: Rows, factors: Sequence[int]) -> Rows:
        """Those of some rows that have a label for each of some factors.

        Raises:
            UnavailableError: There are none.
        """
        if self.is_grid:
            return rows
        if (known := (self.source.factors(rows.numbers)[:, factors] >= 0).all(axis=1)).all():
            return rows
        if not known.any():
            names = " and ".join(self.source.space.names[factor] for factor in factors)
            raise UnavailableError(f"too few rows have labels for {names}")
        return Rows(rows.numbers[known], None if rows.weights is None else rows.weights[known])

    def labelled_training(self, factors: Sequence[int]) -> Rows:
        """The same among the training rows."""
        return self.labelled(self.training, factors)

    @cached_property
    def pearson(self) -> FloatArray:
        """Pearson's r (factors, factors) of the training distribution; NaN without an order."""
        return self.source.labels(self.training.numbers).pearson(self.training.weights)

    @cached_property
    def scores(self) -> dict[str, float]:
        """The `data/` scores. With several pairs, r is their mean, if each pair has one."""
        scores = {}
        if self.joint.pairs:
            if not np.isnan(r := np.mean([self.pearson[pair] for pair in self.joint.pairs])):
                scores["data/pearson_r"] = float(r)
            with suppress(UnavailableError):
                rows = self.labelled_training(self.joint.columns)
                linked = self.source.factors(rows.numbers)[:, self.joint.columns]
                scores["data/likelihood_gap"] = likelihood_gap(linked, rows.weights)
        if not self.is_grid:
            scores["data/effective_sample_size"] = self.training.effective_size
        return scores

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences on how the data were read and split."""
        if self.split is None:
            return self.source.notes
        counts = describe_split(self.split)
        if self._uses_all:
            counts = "{:,} rows fit the metrics, and {:,} test them.".format(
                *map(len, self._scored)
            )
        elif self._own_split is None:
            counts = f"A share of {self._held_out:g} of the rows is held out. {counts}"
        elif not len(self._rows[1]):
            counts += " With no validation rows, training is watched on training rows."
        return *self.source.notes, counts

    @property
    def protocol(self) -> dict[str, Any]:
        """What these data are, for the record."""
        counts = (
            {}
            if self.is_grid
            else {"split": dict(zip(PART_NAMES, map(len, self._rows), strict=True))}
        )
        scored_on = "the whole grid" if self.is_grid else "held-out rows"
        return self.described | {"scored_on": "all rows" if self._uses_all else scored_on} | counts

    @property
    def described(self) -> dict[str, Any]:
        """The part of `protocol` that does not depend on the split."""
        pairs, sides = self.joint.pair_names, self.source.shape[1:]
        return {
            "source": self.source.name,
            "resolution": sides[0] if len(set(sides)) == 1 else list(sides) or None,
            "pair": pairs[0] if len(pairs) == 1 else pairs or None,
            "kernel": self.joint.kernel,
            "sigma": self.joint.sigma,
            "fingerprint": self.source.fingerprint,
        } | ({"framing": "crop"} if self.source.framing == "crop" else {})
