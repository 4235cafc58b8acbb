"""Sources for the named datasets, and for any file or folder in an official layout."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.io.archives import Archive
from lightning_corrdis.io.resize import Framing, Size, sides
from lightning_corrdis.io.tables import archive_table, settle
from lightning_corrdis.sources.base import GridSource, Source
from lightning_corrdis.sources.cache import cache_folder, cached_file, convert_once, human_size
from lightning_corrdis.sources.official.catalog import DATASETS, SIDE, Dataset
from lightning_corrdis.sources.official.download import blaming, fetch, open_official
from lightning_corrdis.sources.official.formats import image_key, read_folder, read_labels
from lightning_corrdis.sources.own.source import OwnSource
from lightning_corrdis.sources.own.stack import Stack
from lightning_corrdis.sources.rendered.dsprites import RenderedDSprites
from lightning_corrdis.sources.rendered.shapes3d import RenderedShapes3D
from lightning_corrdis.sources.stored import StoredImages

UNASKED_BYTES = 10**9
"""The largest download that `prepare` starts by itself."""


def open_named(name: str, size: Size, cache: Path, framing: Framing) -> Source:
    """A rendered or an official dataset."""
    for rendered in (RenderedShapes3D, RenderedDSprites):
        if name == rendered.name:
            return rendered(size, framing)
    dataset = DATASETS[name]
    if not dataset.pattern:
        return OfficialSource(dataset, size, cache, framing)
    folder = dataset.find(cache)
    source = None if folder is None else open_layout(folder, None, size, cache, framing, name)
    if source is None:
        return AbsentSource(dataset, size, cache)
    if len(source) != dataset.rows:
        raise CorrdisError(
            f"{folder} has {len(source):,} of the {dataset.rows:,} images of {name}: add the other "
            "files, or give the folder's path as the source to use these alone"
        )
    return source


def open_layout(
    path: Path, archive: Archive | None, size: Size, cache: Path, framing: Framing, name: str = ""
) -> Source | None:
    """A file's arrays or a folder, or `None` if it is in none of the official layouts.

    It is a grid if it has every combination exactly once and no split; else it is like a user's.
    """
    archive = read_folder(path) if archive is None else archive
    if archive is None or (labels := read_labels(archive)) is None:
        return None
    key = image_key(archive)
    rows = replace(settle(archive_table(archive, key, factors=False)), labels=labels)
    stack = Stack(archive, key, cache, "channels_last")
    source = OwnSource(name or str(path), stack, rows, size, cache, framing)
    if source.space == DATASETS["mpi3d_complex"].space:
        source.notes += ("With so many rows it is mpi3d_complex, or an early release of MPI3D.",)
    if source.split is not None or len(source) != source.space.combinations:
        return source
    order = np.full(len(source), -1)
    order[source.space.rows(labels.values.astype(np.int64))] = np.arange(len(source))
    return FileGrid(source, order) if order.min() >= 0 else source


class OfficialSource(GridSource):
    """An official dataset in one file. Once it is converted, that file is no longer needed."""

    def __init__(
        self, dataset: Dataset, resolution: Size, cache: Path, framing: Framing = "stretch"
    ) -> None:
        self.name, self._size = dataset.name, sides(resolution)
        self.shape = (dataset.channels, *self._size)
        self.framing = "stretch" if self._size[0] == self._size[1] else framing
        self._dataset, self._cache = dataset, cache
        converted = {
            space: cached_file(cache, dataset.converted_name(space), resolution, self.framing)
            for space in dataset.spaces
        }
        if path := dataset.find(cache):
            _, self.space = open_official(dataset, path)
        else:
            self.space = next((s for s in converted if converted[s].exists()), dataset.space)
        self._converted = converted[self.space]
        self._stored = StoredImages(self._converted)

    def prepare(self) -> None:
        if self._converted.exists():
            return
        dataset, cache = self._dataset, self._cache
        if dataset.size > UNASKED_BYTES and not dataset.find(cache):
            raise CorrdisError(
                f"{self.name} is a download of {human_size(dataset.size)}: run "
                f"{_command(self.name, cache)}, or put the file at {dataset.location(cache)}"
            )
        path = fetch(dataset, cache)
        shape = (len(self), *self._size, dataset.channels)
        convert_once(self._converted, shape, lambda: self._read(path))

    def images(self, rows: IntArray) -> Tensor:
        return self._stored.images(rows)

    def to(self, device: torch.device) -> None:
        self._stored.to(device)

    def _originals(self) -> Iterator[Array]:
        return GridSource._originals(OfficialSource(self._dataset, SIDE, self._cache))

    def _read(self, path: Path) -> Iterator[Array]:
        file, _ = open_official(self._dataset, path)
        with blaming(self._dataset, path):
            labels, grid = read_labels(file), self.space.factors(np.arange(len(self)))
            if labels is None or not np.array_equal(labels.values, grid):
                raise CorrdisError("its labels are not the whole grid in order")
            del labels, grid
            levels = (0, 1) if self.name == "dsprites" else (0, 255)
            stack = Stack(file, image_key(file), self._cache, "channels_last", levels)
            yield from stack.blocks(self._size, self.framing)


class FileGrid(GridSource):
    """A file that holds a complete grid, in any order.

    Args:
        file: Its rows as they lie.
        order: For each row of the grid, its row in `file`.
    """

    def __init__(self, file: OwnSource, order: IntArray) -> None:
        self.name, self.space, self.shape = file.name, file.space, file.shape
        self.framing, self.notes = file.framing, file.notes
        self._file, self._order = file, order

    def prepare(self) -> None:
        self._file.prepare()

    def images(self, rows: IntArray) -> Tensor:
        return self._file.images(self._order[rows])

    def to(self, device: torch.device) -> None:
        self._file.to(device)

    def labels(self, rows: IntArray) -> Labels:
        return self._file.labels(self._order[rows])

    def _content(self) -> bytes:
        return self._file.identities[self._order].tobytes()


class AbsentSource(Source):
    """A dataset that is not downloaded yet. It knows its shape and factors, and nothing more."""

    def __init__(self, dataset: Dataset, resolution: Size, cache: Path) -> None:
        self.name, self.space = dataset.name, dataset.space
        self.shape = (dataset.channels, *sides(resolution))
        self._dataset, self._cache = dataset, cache

    def __len__(self) -> int:
        return self._dataset.rows

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise CorrdisError(
            f"{self.name} is not here: run {_command(self.name, self._cache)}, or put its files "
            f"{self._dataset.pattern} in {self._cache / self._dataset.folder}"
        )

    @cached_property
    def fingerprint(self) -> None:
        return None

    prepare = images = to = factors = labels = _refuse


def _command(name: str, cache: Path) -> str:
    flag = "" if cache == cache_folder() else f" --cache {shlex.quote(str(cache))}"
    return f"`corrdis data download {name}{flag}`"
