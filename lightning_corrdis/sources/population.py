"""A source under a joint distribution: which rows train, which are scored, and how often."""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.joint import Joint, Pair, cells, cramers_v, likelihood_gap
from lightning_corrdis.factors.splits import LEFT_OUT, PART_NAMES, TEST, TRAINING, VALIDATION
from lightning_corrdis.sources.base import GridSource, Source
from lightning_corrdis.sources.parts import Parts, among, hold_out, require_enough_subjects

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

    @classmethod
    def following(cls, joint: Joint, source: Source, numbers: IntArray) -> "Rows":
        """Rows weighted to follow a joint. One that lacks a label of it keeps the mean weight."""
        if not joint.tables:
            return cls(numbers)
        factors, weights = source.factors(numbers), np.ones(len(numbers))
        if (known := (factors[:, joint.columns] >= 0).all(axis=1)).any():
            cell = cells(factors[:, joint.columns][known])
            weights[known] = joint.weights(factors)[known] / np.bincount(cell)[cell]
            weights[~known] = weights[known].mean()
        if not weights.any():
            raise CorrdisError(
                f"no row of {source.name} has any weight under this distribution: "
                "raise sigma, or correlate fewer pairs"
            )
        return cls(numbers, weights)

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
        weights = self.weights
        return len(self) if weights is None else float(weights.sum() ** 2 / (weights**2).sum())


class Population:
    """The rows of a source, weighted so that their factors follow a joint distribution.

    A benchmark's complete grid is the whole world, so training and scoring both draw from all of
    it, as in the paper. Any other source keeps rows out of training, and scores are tested on its
    test rows. Their classifiers are fitted on the training rows of a user's own split, and on the
    validation rows of one that is made here. Rows without labels train, but are not scored.

    Args:
        source: The images.
        joint: The distribution of its factors.
        parts: How a source that is no grid is split; by default, as `hold_out` does it.
    """

    def __init__(self, source: Source, joint: Joint, parts: Parts | None = None) -> None:
        self.source, self.joint, self.is_grid = source, joint, isinstance(source, GridSource)
        if self.is_grid:
            grid = np.arange(len(source))
            parts = Parts(grid, grid[:0], grid, "own")
        self.parts = parts or hold_out(source)

    @cached_property
    def split(self) -> IntArray | None:
        """Each row's part, as in `factors.splits`. A grid has none."""
        if self.is_grid:
            return None
        split = np.full(len(self.source), LEFT_OUT, np.int8)
        split[self.parts.training] = TRAINING
        split[self.parts.validation], split[self.parts.test] = VALIDATION, TEST
        return split

    @cached_property
    def training(self) -> Rows:
        """What the model trains on."""
        return self._weighted(self.parts.training)

    @cached_property
    def validation(self) -> Rows:
        """What is watched in training: the training rows, where there are no validation rows."""
        rows = self.parts.validation
        return self._weighted(rows) if len(rows) else self.training

    @cached_property
    def correlated(self) -> tuple[Rows, Rows]:
        """What the metrics fit on and test on, under the training distribution."""
        if self.is_grid:
            return self.training, self.training
        return self._weighted(self._scored[0]), self._weighted(self._scored[1])

    @cached_property
    def independent(self) -> tuple[Rows, Rows]:
        """The same with the correlation taken out: `correlated` itself, if there is none.

        Raises:
            UnavailableError: The held-out rows lack too many combinations to be rebalanced.
        """
        if self.is_grid:
            uniform = all(np.ptp(table) == 0 for table in self.joint.tables)
            return self.correlated if uniform else (Rows(self.parts.training),) * 2
        if not (columns := self.joint.columns or self._correlated_columns()):
            return self.correlated
        fit, test = (self._rebalanced(numbers, columns) for numbers in self._scored)
        return fit, test

    @cached_property
    def validating(self) -> "Population":
        """The same with scores tested on the validation rows, so that test rows tune nothing."""
        if self.is_grid:
            return self
        other = Population(self.source, self.joint, self.parts)
        fit, test = self.parts.training, self.parts.validation
        if not len(test):
            subjects = among(self.source.subjects, fit)
            odd = np.unique(fit if subjects is None else subjects, return_inverse=True)[1] % 2 == 1
            require_enough_subjects(self.source.name, subjects, odd.any())
            fit, test = fit[~odd], fit[odd]
        other._scored = self._scorable(fit), self._scorable(test)
        return other

    def as_trained(self, protocol: Mapping[str, Any]) -> "Population":
        """These rows under the distribution that a model's training data had, by their protocol.

        Raises:
            UnavailableError: The model was trained on other rows.
        """
        now = self.protocol
        known_by = "fingerprint" if protocol.get("fingerprint") else "source"
        if protocol and protocol.get(known_by) != now[known_by]:
            raise UnavailableError("the model was trained on other data")
        if not protocol:
            return self
        pair, sigma, table = map(protocol.get, ("pair", "sigma", "table"))
        kernel: Any = "band" if protocol.get("kernel") == "band" else "gaussian"
        invert = "inverted" in protocol
        joint = Joint.named(self.source.space, pair, sigma, kernel, invert=invert, table=table)
        tables = [[table.tolist() for table in each.tables] for each in (joint, self.joint)]
        if tables[0] == tables[1] and (joint.pairs == self.joint.pairs or not joint.tables):
            return self
        return Population(
            self.source,
            joint if joint.pairs else replace(joint, pairs=self.joint.pairs),
            self.parts,
        )

    @cached_property
    def _scored(self) -> tuple[IntArray, IntArray]:
        """The rows that fit the metrics' classifiers, and the rows that test them."""
        fit = self.parts.validation
        if self.parts.chosen == "own" or not len(fit):
            fit = self.parts.training
        elif len(self._scorable(fit)) < len(fit):  # Labels are scarce, so use all that may be.
            fit = np.union1d(self.parts.training, fit)
        return self._scorable(fit), self._scorable(self.parts.tested)

    def _scorable(self, numbers: IntArray) -> IntArray:
        """Those rows that have a label, or both of a resampled pair's. All, if none has."""
        known = self.source.factors(numbers) >= 0
        kept = known[:, self.joint.columns].all(axis=1) if self.joint.tables else known.any(axis=1)
        return numbers[kept] if kept.sum() > 1 else numbers

    def _weighted(self, numbers: IntArray) -> Rows:
        return Rows.following(self.joint, self.source, numbers)

    def _correlated_columns(self) -> list[int]:
        factors = self.source.factors(np.concatenate(self._scored))
        pairs = itertools.combinations(range(factors.shape[1]), 2)
        found = [pair for pair in pairs if cramers_v(*factors[:, pair].T) > _CORRELATED]
        return sorted({factor for pair in found for factor in pair})

    def _rebalanced(self, numbers: IntArray, columns: list[int]) -> Rows:
        names = ", ".join(self.source.space.names[column] for column in columns)
        numbers = self.labelled(Rows(numbers), columns).numbers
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
        """A row for every combination of factors, in C order. None is a user's own test row.

        Raises:
            UnavailableError: The source lacks a combination, so it allows no intervention.
        """
        rows, space = np.arange(len(self.source)), self.source.space
        if self.is_grid:
            return rows
        if any(self.source.labels(rows[:1]).continuous):
            raise UnavailableError("a continuous factor cannot be set to each of its values")
        if len(space) and space.combinations <= len(rows):
            if self.parts.chosen != "by_position":  # So that the rows' order does not matter.
                rows = self.source.identities.argsort()
            if self.parts.chosen == "own":
                rows = rows[~np.isin(rows, self.parts.tested)]
            rows = rows[(self.source.factors(rows) >= 0).all(axis=1)]
            found, first = np.unique(space.rows(self.source.factors(rows)), return_index=True)
            if len(found) == space.combinations:
                return rows[first]
        raise UnavailableError("the data lack combinations, so no factor can be changed alone")

    def labelled(self, rows: Rows, factors: Sequence[int]) -> Rows:
        """Those of some rows that have a label for each of some factors.

        Raises:
            UnavailableError: There are none.
        """
        if self.is_grid:
            return rows
        if not (known := (self.source.factors(rows.numbers)[:, factors] >= 0).all(axis=1)).any():
            names = " and ".join(self.source.space.names[factor] for factor in factors)
            raise UnavailableError(f"too few rows have labels for {names}")
        return Rows(rows.numbers[known], None if rows.weights is None else rows.weights[known])

    def labelled_training(self, factors: Sequence[int]) -> Rows:
        """The same among the training rows."""
        return self.labelled(self.training, factors)

    def table(self, pair: Pair) -> FloatArray:
        """The training probabilities (first factor, second factor) of a pair's combinations."""
        known = self.labelled_training(pair)
        first, second = self.source.factors(known.numbers)[:, pair].astype(np.int64).T
        rows, columns = (self.source.space.sizes[factor] for factor in pair)
        mass = np.bincount(first * columns + second, known.weights, rows * columns)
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
    def protocol(self) -> dict[str, Any]:
        """What these data are, for the record."""
        found = source_protocol(self.source, self.joint)
        if self.split is None:
            return found | {"scored_on": "the whole grid"}
        counts = dict(zip(PART_NAMES, np.bincount(self.split, minlength=3).tolist(), strict=False))
        scored_on = "all rows" if self.parts.all_scored else "held-out rows"
        return found | {"scored_on": scored_on, "split": counts}


def source_protocol(source: Source, joint: Joint) -> dict[str, Any]:
    """The part of a protocol that does not depend on the split."""
    pairs, sides = joint.pair_names, source.shape[1:]
    subjects = {} if source.subjects is None else {"subjects": len(np.unique(source.subjects))}
    framing = {"framing": "crop"} if source.framing == "crop" else {}
    return {
        "source": source.name,
        "resolution": sides[0] if len(set(sides)) == 1 else list(sides) or None,
        "pair": pairs[0] if len(pairs) == 1 else pairs or None,
        "kernel": joint.kernel,
        "sigma": joint.sigma,
        "fingerprint": source.fingerprint,
        **subjects,
        **framing,
    }
