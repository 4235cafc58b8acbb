"""What every map learns from, and what every map can do."""

import itertools
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis.arrays import BoolArray, FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.core import Backend
from lightning_corrdis.factors.labels import Labels, places_in_groups
from lightning_corrdis.io.archives import Npz
from lightning_corrdis.io.tables import CodesFile, is_number
from lightning_corrdis.metrics.checks import as_floats
from lightning_corrdis.text.phrases import short, some

_BLOCK = 2_048


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """All that reaches a map: the arguments of `fit_map`, checked."""

    codes: FloatArray
    labels: Labels
    unlabelled: FloatArray
    kind: str
    code_names: tuple[str, ...]
    backend: Backend
    seed: int
    held_out: BoolArray


@dataclass(frozen=True, eq=False)
class CodeMap(ABC):
    """Call it on codes (rows, latents) to get the adapted codes. `fit_map` makes it.

    Attributes:
        kind: Which map it is.
        pair: The two factors.
        code_names: The name of every latent that it takes.
        encoder: What made the codes that it was fitted to, if they said so.
        hint: What to try where a map of this class is not enough.
        balanced: Whether it serves a classifier for the first factor, by balancing the groups.
        file_format: The version of the file in which it is saved.
    """

    kind: str
    pair: tuple[str, ...]
    code_names: tuple[str, ...]
    encoder: str = field(default="", kw_only=True)
    hint: ClassVar[str]
    balanced: ClassVar[bool] = False
    file_format: ClassVar[int] = 2

    @classmethod
    @abstractmethod
    def fit(cls, train: TrainingSet) -> Self:
        """Learn the map."""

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
    def written(self) -> tuple[tuple[int, ...], ...]:
        """For each factor of the pair, the columns of the adapted codes that now predict it."""
        return (), ()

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
        self.require_encoder(file.encoder)
        order = list(range(len(file.code_names)))
        if len(set(file.code_names)) == len(order) and {*file.code_names} == {*self.code_names}:
            order = [file.code_names.index(name) for name in self.code_names]
        adapted = self(file.codes[:, order])
        adapted[:, order] = adapted[:, : len(order)].copy()
        names = (*file.code_names, *self.adapted_names[len(order) :])
        return replace(file, codes=adapted, code_names=names, encoder="")

    def require_encoder(self, encoder: str) -> None:
        """Refuse another encoder's codes: by its weights where both are known, or else its name."""
        (name, _, weights), (other, _, others) = (
            e.partition(" #") for e in (self.encoder, encoder)
        )
        if name and other and (weights != others if weights and others else name != other):
            raise CorrdisError(
                f"the map was fitted to the encoder {self.encoder}, and these codes are from "
                f"{encoder}: encode with the first, or fit a map to these"
            )

    def _clause(self, factor: str, columns: tuple[int, ...], classes: tuple[str, ...]) -> str:
        """In words, that some columns predict a factor, with the classes in their order."""
        first, *more = (self.adapted_names[column] for column in columns)
        subject = f"{first} to {more[-1]} predict" if more else f"{first} predicts"
        order = some([short(name) for name in classes], 6, ", " if more else " < ")
        return f"{subject} {short(factor)}" + (f" ({order})" if classes else "")

    def _arrays(self) -> dict[str, Any]:
        return dict(flattened(self))

    @classmethod
    def _read(cls, npz: Npz) -> Self:
        return rebuilt(cls, npz)


def flattened(part: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A dataclass as named arrays: one for each field, and `inner.field` for those of a part."""
    for name, value in vars(part).items():
        if is_dataclass(value):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, np.array(value, str) if isinstance(value, tuple) else value


def rebuilt(cls: Any, npz: Npz, prefix: str = "", **known: Any) -> Any:
    """The dataclass that was `flattened`, with some fields `known` from elsewhere."""

    def read(name: str, kind: Any) -> Any:
        if is_dataclass(kind):
            return rebuilt(kind, npz, f"{name}.")
        array = npz.read(name)
        if array.dtype.kind in "fiu":
            return array
        return tuple(array.tolist()) if array.ndim else array.item()

    stored = [each for each in fields(cls) if each.name not in known and not each.kw_only]
    return cls(**known, **{each.name: read(prefix + each.name, each.type) for each in stored})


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


def largest_correlation(first: FloatArray, second: FloatArray) -> float:
    """The largest correlation between a sum of the first columns and a sum of the second."""
    from scipy.linalg import orth

    one, other = (orth(columns - columns.mean(0), 1e-6) for columns in (first, second))
    return float(np.linalg.norm(one.T @ other, 2))


def turns(labels: Labels, keys: FloatArray | IntArray) -> IntArray:
    """Each row's place among its subject's, by their keys. To sort by it takes subjects in turn."""
    if labels.subjects is None:
        return np.zeros(len(labels), int)
    return places_in_groups(np.unique(labels.subjects, return_inverse=True)[1], keys)


def folds(labels: Labels, groups: IntArray, count: int, rng: np.random.Generator) -> IntArray:
    """Each row's fold. A subject stays in one, and each group is dealt over all of them."""
    subjects = np.arange(len(labels)) if labels.subjects is None else labels.subjects
    _, firsts, whose = np.unique(subjects, return_index=True, return_inverse=True)
    places = places_in_groups(groups[firsts], rng.random(len(firsts)))
    return ((places + groups[firsts]) % count)[whose]


def spread(codes: FloatArray) -> FloatArray:
    """Each latent's standard deviation, or 1 where it is constant."""
    return np.where(np.ptp(codes, axis=0) > 0, codes.std(0), 1.0)
