"""The kinds of map, and what they all share."""

import itertools
import os
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.io.tables import CodesFile
from lightning_corrdis.io.tables.cells import is_number
from lightning_corrdis.metrics.checks import as_floats

Kind = Literal["linear", "mlp", "gp", "unmix", "reweight", "erase"]
ALL_KINDS: tuple[Kind, ...] = get_args(Kind)
KINDS: tuple[Kind, ...] = ("linear", "mlp", "gp")
"""The maps that overwrite two latents, as in the paper."""
BALANCING: tuple[Kind, ...] = ("reweight", "erase")
"""The maps that serve a probe for the pair's first factor, and learn from balanced rows."""

FEWEST_LABELS, MOST_LABELS = 10, 50_000
_BLOCK = 2_048


class CodeMap(ABC):
    """Call it on codes (rows, latents) to get the adapted codes. `fit_map` makes it.

    Attributes:
        kind: Which map it is.
        pair: The two factors.
        code_names: The name of every latent that it takes.
    """

    kind: Kind
    pair: tuple[str, ...]
    code_names: tuple[str, ...]

    @property
    @abstractmethod
    def written(self) -> tuple[tuple[int, ...], ...]:
        """For each factor of the pair, the columns of the adapted codes that now predict it."""

    @abstractmethod
    def describe(self) -> str:
        """What it does to a code, as a clause."""

    @abstractmethod
    def _adapt(self, codes: FloatArray) -> FloatArray: ...

    def __call__(self, codes: ArrayLike) -> FloatArray:
        codes = as_floats(codes, "codes")
        if codes.shape[1] != len(self.code_names):
            raise CorrdisError(
                f"these codes have {codes.shape[1]} latents, but the map was fitted on "
                f"{len(self.code_names)}: give codes of the same encoder"
            )
        adapted = np.empty((len(codes), len(self.adapted_names)))
        for start in range(0, len(codes), _BLOCK):
            adapted[start : start + _BLOCK] = self._adapt(codes[start : start + _BLOCK])
        return adapted

    @property
    def adapted_names(self) -> tuple[str, ...]:
        """The adapted latents' names. New ones go on as the others, so a pattern finds them."""
        names = self.code_names
        added = sum(column >= len(names) for own in self.written for column in own)
        stem = os.path.commonprefix(names).rstrip("0123456789") or "z"  # noqa: RUF071
        free = (name for i in itertools.count(len(names)) if (name := f"{stem}{i}") not in names)
        return (*names, *itertools.islice(free, added))

    def apply(self, file: CodesFile) -> CodesFile:
        """The same file with its codes adapted. The map's own columns may come in any order."""
        order = list(range(len(file.code_names)))
        if len(set(file.code_names)) == len(order) and {*file.code_names} == {*self.code_names}:
            order = [file.code_names.index(name) for name in self.code_names]
        adapted = self(file.codes[:, order])
        adapted[:, order] = adapted[:, : len(order)].copy()
        names = (*file.code_names, *self.adapted_names[len(order) :])
        return replace(file, codes=adapted, code_names=names)


def targets(labels: Labels, factor: int) -> tuple[FloatArray, tuple[str, ...]]:
    """A factor's own numbers; for text, the positions among its classes here, and those classes.

    Class indices would not do: they depend on which classes the other rows have.
    """
    values, classes = labels.values[:, factor], labels.classes[factor]
    if classes is None:
        return values, ()
    present, position = np.unique(values.astype(np.int64), return_inverse=True)
    names = tuple(classes[index] for index in present)
    if labels.ordered[factor] and all(map(is_number, names)):
        return np.array(names, float)[position], ()
    return position.astype(np.float64), names


def target_columns(labels: Labels, factor: int) -> FloatArray:
    """`targets` as one column, or as one for each of three or more classes without an order."""
    numbers, classes = targets(labels, factor)
    return np.eye(len(classes))[numbers.astype(int)] if len(classes) > 2 else numbers[:, None]


def require_kind(kind: str) -> None:
    """Refuse a map that does not exist."""
    if kind not in ALL_KINDS:
        raise CorrdisError(f"unknown map {kind!r}: choose from {', '.join(ALL_KINDS)}")


def require_budget(count: int) -> None:
    """Refuse a number of labels that no map can be fitted on."""
    if count < FEWEST_LABELS:
        raise CorrdisError(
            f"{count} labelled rows are too few to adapt on: "
            f"use at least {FEWEST_LABELS}, and 100 if you can"
        )
    if count > MOST_LABELS:
        raise CorrdisError(
            f"{count:,} labelled rows are past the limit of {MOST_LABELS:,}: ask for fewer labels"
        )
