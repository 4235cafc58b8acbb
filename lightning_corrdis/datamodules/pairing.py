"""Draw pairs of rows that differ in a few factors."""

import warnings
from typing import Literal

import numpy as np

from lightning_corrdis.arrays import Array, BoolArray, FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.sources.base import Source
from lightning_corrdis.sources.population import Population, Rows, UnavailableError
from lightning_corrdis.streams import Stream

Mode = Literal["observational", "confounded", "causal"]


class Pairing:
    """A draw from the training distribution, and a copy with some factors redrawn.

    A factor outside every correlated pair is redrawn uniformly, and may repeat its value. For a
    correlated one, `mode` decides:

    - observational: from its distribution given the others, its current value excluded.
    - confounded: uniformly.
    - causal: a pair's first factor uniformly, and its second given the first.

    Where the source is no complete grid, a factor takes only values for which a training row
    exists. A factor with no possible value keeps its own. Only rows with every label are paired.

    Args:
        population: The rows and their distribution.
        mode: How a correlated factor is redrawn.
        changed: How many factors, chosen uniformly, are redrawn.
    """

    def __init__(self, population: Population, mode: Mode, changed: int = 1) -> None:
        joint, source = population.joint, population.source
        self._population, self._mode, self._changed = population, mode, changed
        self._pairs, self._sizes = joint.pairs, source.space.sizes
        self._tables = joint.tables or [population.table(pair) for pair in joint.pairs]
        self._rows = _fully_labelled(population)
        self._index = None if population.is_grid else _Index(source, self._rows.numbers)
        effects = {second for _, second in joint.pairs}
        self._order = sorted(range(len(self._sizes)), key=effects.__contains__)

    def draw(self, count: int, rng: np.random.Generator) -> IntArray:
        """Row numbers (count, 2)."""
        source = self._population.source
        first = self._rows.draw(count, rng)
        factors = source.factors(first).astype(np.int64)
        chosen = rng.random(factors.shape).argsort(axis=1) < self._changed
        luck = rng.random(factors.shape)
        for column in self._order:
            rows = np.flatnonzero(chosen[:, column])
            total = self._weights(factors[rows], column).cumsum(axis=1)
            drawn = (total <= luck[rows, column, None] * total[:, -1:]).sum(axis=1)
            factors[rows, column] = np.where(total[:, -1] > 0, drawn, factors[rows, column])
        second = self._index.draw(factors, rng) if self._index else source.space.rows(factors)
        return np.stack([first, second], axis=1)

    def _weights(self, factors: IntArray, column: int) -> FloatArray:
        """How likely each value (rows, values) of one factor is to be drawn."""
        weights = np.ones((len(factors), self._sizes[column]))
        for (cause, effect), table in zip(self._pairs, self._tables, strict=True):
            if column == effect and self._mode != "confounded":
                weights *= table[factors[:, cause]]
            if column == cause and self._mode == "observational":
                weights *= table.T[factors[:, effect]]
            if column in (cause, effect) and self._mode == "observational":
                weights[np.arange(len(factors)), factors[:, column]] = 0
        return weights * self._index.exists(factors, column) if self._index else weights


def _fully_labelled(population: Population) -> Rows:
    remedy = "list pairs in --data.image_pairs, or name fewer factors in --data.factors"
    try:
        rows = population.labelled_training(range(len(population.source.space)))
    except UnavailableError as reason:
        raise CorrdisError(f"{reason}, which pairs are drawn by: {remedy}") from None
    if len(rows) < len(population.training):
        warnings.warn(
            f"pairs are drawn by the labels, so only the {len(rows):,} training images that have "
            f"them all will train: to use more, {remedy}",
            CorrdisWarning,
            stacklevel=2,
        )
    return rows


class _Index:
    """The training rows of a source that is no grid, found by their combination of factors."""

    def __init__(self, source: Source, rows: IntArray) -> None:
        self._sizes = source.space.sizes
        # Combinations can outnumber any integer, so a key is a random linear hash, modulo 2⁶⁴.
        self._hash = Stream.SHUFFLE.rng().integers(2**64, size=len(self._sizes), dtype="u8")
        keys = self._key(source.factors(rows))
        order = keys.argsort(kind="stable")
        self._keys, self._rows = keys[order], rows[order]

    def _key(self, factors: IntArray) -> Array:
        return factors.astype("u8") @ self._hash

    def exists(self, factors: IntArray, column: int) -> BoolArray:
        """For each value (rows, values) of one factor, whether a row has it with the others."""
        change = np.arange(self._sizes[column]) - factors[:, [column]]
        keys = self._key(factors)[:, None] + change.astype("u8") * self._hash[column]
        return self._keys.take(self._keys.searchsorted(keys), mode="clip") == keys

    def draw(self, factors: IntArray, rng: np.random.Generator) -> IntArray:
        """One of the rows of each combination."""
        keys = self._key(factors)
        start, end = self._keys.searchsorted(keys), self._keys.searchsorted(keys, side="right")
        return self._rows[rng.integers(start, end)]


def check_pairing(mode: str, changed: int, factors: int) -> None:
    """Refuse settings from which no pair can be drawn."""
    if not factors:
        raise CorrdisError("without labels no pairs can be drawn: list them in --data.image_pairs")
    if mode not in Mode.__args__:  # type: ignore[attr-defined]
        raise CorrdisError(f"unknown mode {mode!r}: choose observational, confounded or causal")
    if not 1 <= changed <= factors:
        raise CorrdisError(f"changed is {changed}: choose from 1 to {factors}, the factors' number")
