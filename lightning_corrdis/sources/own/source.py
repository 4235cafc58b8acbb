"""A user's images or vectors with their labels, as a source."""

from abc import ABC
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lightning_corrdis.arrays import Array, FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.factors.space import FactorSpace
from lightning_corrdis.io.cache import cached_file, convert_once
from lightning_corrdis.io.pixels import Framing, Range, Size
from lightning_corrdis.io.tables import CodesFile, Declared, read_table, roles_of, settle, texts
from lightning_corrdis.sources.base import Source
from lightning_corrdis.sources.own.files import Folder, Stack
from lightning_corrdis.sources.own.legacy import with_kinds
from lightning_corrdis.sources.stored import StoredImages
from lightning_corrdis.text.phrases import quoted

BINS = 10
"""The classes, of about equal size, that a continuous factor has in a source's `space`."""


@dataclass(frozen=True)
class Reading:
    """What the user said of their data. `open_source` explains each part."""

    labels: Any = None
    columns: Declared = field(default_factory=Declared)
    layout: str | None = None
    first_release: bool = False
    legacy_columns: bool = False

    @property
    def unlabelled(self) -> bool:
        """Whether the user asked for no labels."""
        return isinstance(self.labels, str) and self.labels.casefold() == "none"

    @property
    def has_table(self) -> bool:
        """Whether the user gave the labels apart from the source."""
        return self.labels is not None and not self.unlabelled

    def locate(self, beside: Path) -> Path:
        """The file that `labels` names, here or in the source's folder."""
        for place in (Path(self.labels).expanduser(), beside / self.labels):
            if place.is_file():
                return place
        raise CorrdisError(
            f"--data.labels names {quoted(self.labels)}, which is no file here or in {beside}: "
            "check the path"
        )

    def table(self, beside: Path) -> pd.DataFrame:
        """The table that `labels` is, or names."""
        given = self.locate(beside) if isinstance(self.labels, str | Path) else self.labels
        return self.read(given)

    def read(self, table: Any) -> pd.DataFrame:
        """A table, in the user's encoding."""
        return read_table(table, self.columns.encoding, legacy=self.columns.legacy)

    def settle(self, table: pd.DataFrame) -> CodesFile:
        """The labels, split and ids in a table. A column that is called an index is no id."""
        columns = self.columns
        if self.unlabelled:
            columns = replace(columns, factors=(), continuous=(), discrete=(), pair=None)
        if self.first_release or self.legacy_columns:
            columns = with_kinds(table, columns, self.first_release)
        found = settle(table, columns)
        roles, by_header = roles_of(table, columns), roles_of(table.iloc[:1])
        keys = [n for n in table if roles[n] in ("file", "id", "index") and by_header[n] != "index"]
        ids = tuple(texts(table[keys[0]])) if keys else None
        return replace(found, ids=ids, split=None if self.first_release else found.split)


class LabelledSource(Source, ABC):
    """Rows whose labels are listed. Labels may be missing, and combinations missing or repeated."""

    def __init__(self, name: str, known: CodesFile) -> None:
        self.name, self.split, self.notes = name, known.split, tuple(known.notes)
        self.feature_names = tuple(known.code_names) or None
        self._labels = known.labels
        self._names = None if known.ids is None else np.asarray(known.ids, "T")
        self._classes = np.full(self._labels.values.shape, -1, np.int16)
        for i, values in enumerate(self._labels.values.T):
            given = ~np.isnan(values)
            continuous = self._labels.continuous[i]
            self._classes[given, i] = binned(values[given]) if continuous else values[given]
        sizes = self._classes.max(axis=0) + 1
        self.space = FactorSpace(self._labels.names, tuple(sizes.tolist()))

    def __len__(self) -> int:
        return len(self._labels)

    @property
    def row_names(self) -> Array | None:
        return self._names

    def factors(self, rows: IntArray) -> IntArray:
        return self._classes[rows].astype(np.int64)

    def labels(self, rows: IntArray) -> Labels:
        return self._labels[rows]


class OwnSource(LabelledSource):
    """Image files or an array, converted once to the size at which they train."""

    def __init__(
        self,
        name: str,
        files: Folder | Stack,
        known: CodesFile,
        resolution: Size,
        cache: Path,
        framing: Framing = "stretch",
    ) -> None:
        super().__init__(name, known)
        self.files, self.shape = files, files.shape(resolution)
        self._size = resolution if len(self.shape) == 3 else None
        self.framing = framing if self._size else "stretch"
        self._file = None
        if files.key is not None:
            self._file = cached_file(cache, f"{files.key}-own1", self._size, self.framing)

    def prepare(self) -> None:
        if self._file is not None:
            convert_once(self._file, (len(self), *self.shape[1:], self.shape[0]), self._blocks)
        self._stored  # noqa: B018 (arrays in memory are converted there)

    def images(self, rows: IntArray) -> Tensor:
        return self._stored.images(rows)

    def to(self, device: torch.device) -> None:
        self._stored.to(device)

    @cached_property
    def identities(self) -> Array:
        return self.files.identities

    @property
    def levels(self) -> dict[str, Range]:
        """Black and white, by the kind of number that the images are stored as."""
        return self.files.levels

    @cached_property
    def _stored(self) -> StoredImages:
        return StoredImages(self._file or np.concatenate(list(self._blocks())))

    def _blocks(self) -> Iterator[Array]:
        """The converted rows. It fails at their end if all were the same."""
        first, varied = None, len(self) == 1
        for block in self.files.blocks(self._size, self.framing):
            first = block[0] if first is None else first
            varied = varied or bool((block != first).any())
            yield block
        if not varied:
            raise CorrdisError(
                f"{self.name}: all rows are the same, as the model would see them: check how "
                "they were saved" + ", or raise --data.resolution" * bool(self._size)
            )

    def _originals(self) -> Iterator[Array]:
        return (row for block in self.files.blocks(None) for row in block)

    def _content(self) -> bytes:
        return self.files.content


def binned(values: FloatArray) -> IntArray:
    """Each value's bin, among at most `BINS` of about equal size. Equal values share a bin.

    >>> binned(np.array([0.0, 0.0, 0.0, 7.5, 0.2]))
    array([0, 0, 0, 2, 1])
    """
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    middle_rank = counts.cumsum() - counts / 2
    return np.unique(BINS * middle_rank // len(values), return_inverse=True)[1][inverse]
