"""A user's images or vectors with their labels, as a source."""

from abc import ABC
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lightning_corrdis.arrays import Array, FloatArray, IntArray
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.factors.space import FactorSpace
from lightning_corrdis.io.pixels import FORMAT, Range, require_variety
from lightning_corrdis.io.resize import Framing, Size
from lightning_corrdis.sources.base import Source
from lightning_corrdis.sources.cache import cached_file, convert_once
from lightning_corrdis.sources.own.annotations import Annotations
from lightning_corrdis.sources.own.folder import Folder
from lightning_corrdis.sources.own.stack import Stack
from lightning_corrdis.sources.stored import StoredImages

BINS = 10
"""The classes, of about equal size, that a continuous factor has in a source's `space`."""


class AnnotatedSource(Source, ABC):
    """Rows whose labels are listed. Labels may be missing, and combinations missing or repeated."""

    def __init__(self, name: str, annotations: Annotations) -> None:
        self.name, self.split, self.notes = name, annotations.split, tuple(annotations.notes)
        self._labels, self._names = annotations.labels, annotations.names
        self.feature_names = annotations.feature_names
        self._classes = np.full(self._labels.values.shape, -1, np.int16)
        for i, values in enumerate(self._labels.values.T):
            known = ~np.isnan(values)
            continuous = self._labels.continuous[i]
            self._classes[known, i] = binned(values[known]) if continuous else values[known]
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


class OwnSource(AnnotatedSource):
    """Image files or an array, converted once to the size at which they train."""

    def __init__(
        self,
        name: str,
        files: Folder | Stack,
        annotations: Annotations,
        resolution: Size,
        cache: Path,
        framing: Framing = "stretch",
    ) -> None:
        super().__init__(name, annotations)
        self.shape = files.shape(resolution)
        self._files, self._size = files, resolution if len(self.shape) == 3 else None
        self.framing = framing if self._size else "stretch"
        self.from_files = isinstance(files, Folder)
        self._file: Path | None = None
        self._stored: StoredImages | None = None
        if files.key is not None:
            self._file = cached_file(cache, f"{files.key}-own{FORMAT}", self._size, self.framing)
            self._stored, self.reads_from_disk = StoredImages(self._file), True

    def prepare(self) -> None:
        if self._file is not None:
            stored = (len(self), *self.shape[1:], self.shape[0])
            convert_once(self._file, stored, self._blocks)
        self._storage  # noqa: B018 (arrays in memory are converted there)

    def images(self, rows: IntArray) -> Tensor:
        return self._storage.images(rows)

    def to(self, device: torch.device) -> None:
        self._storage.to(device)

    @cached_property
    def identities(self) -> Array:
        return self._files.identities

    @property
    def levels(self) -> dict[str, Range]:
        """Black and white, by the kind of number that the images are stored as."""
        return self._files.levels

    @property
    def _storage(self) -> StoredImages:
        if self._stored is None:
            self._stored = StoredImages(np.concatenate(list(self._blocks())))
        return self._stored

    def _blocks(self) -> Iterator[Array]:
        blocks = self._files.blocks(self._size, self.framing)
        return require_variety(self.name, blocks) if len(self) > 1 else blocks

    def _originals(self) -> Iterator[Array]:
        return (row for block in self._files.blocks(None) for row in block)

    def _content(self) -> bytes:
        return self._files.content


def binned(values: FloatArray) -> IntArray:
    """Each value's bin, among at most `BINS` of about equal size. Equal values share a bin.

    >>> binned(np.array([0.0, 0.0, 0.0, 7.5, 0.2]))
    array([0, 0, 0, 2, 1])
    """
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    middle_rank = counts.cumsum() - counts / 2
    return np.unique(BINS * middle_rank // len(values), return_inverse=True)[1][inverse]
