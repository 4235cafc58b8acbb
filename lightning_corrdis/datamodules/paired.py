"""Pairs of images that share most factors, for weak supervision."""

import warnings
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lightning_corrdis.arrays import Array, BoolArray, FloatArray, IntArray
from lightning_corrdis.datamodules.correlated import CorrelatedDataModule
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.sources.base import Source
from lightning_corrdis.sources.own import read_pairs
from lightning_corrdis.sources.population import Population, Rows, UnavailableError
from lightning_corrdis.streams import Stream

Mode = Literal["observational", "confounded", "causal"]

_TRIAL_PAIRS, _FEWEST_CHANGED = 2_000, 0.05
_LONGEST_CHAIN = 50
_REMEDY = "list pairs in --data.image_pairs, or name fewer factors in --data.factors"


class PairedDataModule(CorrelatedDataModule):
    """Batches of `batch_size` pairs. Nothing in a batch says which factor changed.

    Args:
        mode: How a correlated factor is redrawn: given the others (observational), uniformly
            (confounded), or uniformly if it is the pair's first and given that if not (causal).
        changed: How many factors are redrawn.
        image_pairs: A table of your own pairs, by file name or row number. It needs no labels,
            and takes the place of `mode` and `changed`.
    """

    paired = True

    def __init__(
        self,
        mode: Mode = "observational",
        changed: int = 1,
        image_pairs: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.mode, self.changed = mode, changed
        self._listed: IntArray | None = None
        if image_pairs is not None:
            if self.joint.tables:
                raise CorrdisError("listed pairs cannot be resampled: add --data.sigma null")
            self._listed = read_pairs(Path(image_pairs), self.source)
        elif not (factors := len(self.source.space)):
            raise CorrdisError("without labels no pairs can be drawn: give --data.image_pairs")
        elif mode not in get_args(Mode):
            raise CorrdisError(f"unknown mode {mode!r}: choose observational, confounded or causal")
        elif not 1 <= changed <= factors:
            raise CorrdisError(f"changed is {changed}: choose from 1 to {factors} factors")

    def chains(self) -> IntArray | None:
        """Images that listed pairs chain together are held out together, so few pairs are lost."""
        if self._listed is None:
            return None
        count, links = len(self.source), (np.ones(len(self._listed)), tuple(self._listed.T))
        chains = connected_components(coo_array(links, shape=(count, count)))[1]
        # A long chain could fill a part by itself. The first release let it.
        long = (np.bincount(chains)[chains] > _LONGEST_CHAIN) & (self.split != "by_position")
        return np.where(long, count + np.arange(count), chains)

    @cached_property
    def pairing(self) -> "Pairing":
        """What draws the pairs from the labels."""
        pairing = Pairing(self.population, self.mode, self.changed)
        first, second = map(self.source.factors, pairing.draw(_TRIAL_PAIRS, self.rng(0)).T)
        if (first != second).any(axis=1).mean() < _FEWEST_CHANGED:
            raise CorrdisError(
                f"hardly any two images of {self.source.name} differ in one factor alone: {_REMEDY}"
            )
        return pairing

    @cached_property
    def listed_pairs(self) -> IntArray | None:
        """The user's pairs (pairs, 2) of which neither image is held out."""
        if self._listed is None:
            return None
        pairs = self._listed[np.isin(self._listed, self.population.training.numbers).all(axis=1)]
        if not len(pairs):
            raise CorrdisError("every listed pair is held out: list more, or lower --data.held_out")
        return pairs

    @property
    def protocol(self) -> dict[str, Any]:
        if self._listed is not None:
            return super().protocol | {"pairing": "listed"}
        return super().protocol | {"pairing": self.mode, "changed": self.changed}

    def rows(self, step: int) -> IntArray:
        """The row numbers (batch, 2) of a step's global batch."""
        if self.listed_pairs is None:
            return self.pairing.draw(self.batch_size, self.rng(step))
        return self.rng(step).choice(self.listed_pairs, self.batch_size)


class Pairing:
    """A draw from the training distribution, and a copy with some factors redrawn.

    A factor outside every correlated pair is redrawn uniformly, and may repeat its value. For a
    correlated one, `mode` decides:

    - observational: from its distribution given the others, its current value excluded.
    - confounded: uniformly.
    - causal: a pair's first factor uniformly, and its second given the first.

    Where the source is no complete grid, a factor takes only values for which a training row
    exists. A factor with no possible value keeps its own. Only rows with every label are paired.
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
    try:
        rows = population.labelled_training(range(len(population.source.space)))
    except UnavailableError as reason:
        raise CorrdisError(f"{reason}, which pairs are drawn by: {_REMEDY}") from None
    if len(rows) < len(population.training):
        warnings.warn(
            f"pairs are drawn by the labels, so only the {len(rows):,} training images that have "
            f"them all will train: to use more, {_REMEDY}",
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
