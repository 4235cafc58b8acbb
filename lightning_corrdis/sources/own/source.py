"""Open a user's images and labels as a source."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lightning_corrdis.arrays import Array, FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.factors.space import FactorSpace
from lightning_corrdis.io.pixels import FORMAT, require_variety
from lightning_corrdis.io.tables import roles
from lightning_corrdis.io.quoting import quoted
from lightning_corrdis.io.tables.cells import TEXT, Column
from lightning_corrdis.io.tables.delimited import read_table
from lightning_corrdis.io.tables.labelling import Labeller
from lightning_corrdis.sources.base import Source
from lightning_corrdis.sources.cache import cached_file, convert_once
from lightning_corrdis.sources.own.folder import Folder
from lightning_corrdis.sources.own.matching import find_table, holds_file_names, match
from lightning_corrdis.sources.own.names import list_images
from lightning_corrdis.sources.own.stack import Hdf5Stack, NpzStack, Stack
from lightning_corrdis.sources.stored import StoredImages

BINS = 10
"""The classes, of about equal size, that a continuous factor has in a source's `space`."""

_STACKS: dict[str, type[Stack]] = {".npz": NpzStack, ".h5": Hdf5Stack, ".hdf5": Hdf5Stack}


class OwnSource(Source):
    """A user's images. Combinations of factors may be missing or repeated.

    Attributes:
        notes: Sentences that tell the user how the files were understood.
    """

    def __init__(
        self,
        name: str,
        files: Folder | Stack,
        labels: Labels,
        resolution: int,
        cache: Path,
        notes: Sequence[str] = (),
    ) -> None:
        self.name = name
        self.shape = (files.channels, resolution, resolution)
        self.notes = tuple(notes)
        self._files = files
        self._labels = labels
        self._classes = np.empty(labels.values.shape, np.int16)
        for i, values in enumerate(labels.values.T):
            self._classes[:, i] = binned(values) if labels.continuous[i] else values
        self.space = FactorSpace(labels.names, tuple((self._classes.max(axis=0) + 1).tolist()))
        self._file = cached_file(cache, f"{files.key}-own{FORMAT}", resolution)
        self._stored = StoredImages(self._file)

    def __len__(self) -> int:
        return len(self._files)

    @property
    def paths(self) -> Array | None:
        """Each row's image file, relative to the folder. `None` for images in an array."""
        return self._files.paths if isinstance(self._files, Folder) else None

    def prepare(self) -> None:
        channels, side, _ = self.shape
        convert_once(
            self._file,
            (len(self), side, side, channels),
            lambda: require_variety(self._files.path, self._files.blocks(side)),
        )

    def images(self, rows: IntArray) -> Tensor:
        return self._stored.images(rows)

    def to(self, device: torch.device) -> None:
        self._stored.to(device)

    def factors(self, rows: IntArray) -> IntArray:
        return self._classes[rows].astype(np.int64)

    def labels(self, rows: IntArray) -> Labels:
        return self._labels[rows]


def binned(values: FloatArray) -> IntArray:
    """Each value's bin, among at most `BINS` of about equal size. Equal values share a bin.

    >>> binned(np.array([0.0, 0.0, 0.0, 7.5, 0.2]))
    array([0, 0, 0, 2, 1])
    """
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    middle_rank = counts.cumsum() - counts / 2
    return np.unique(BINS * middle_rank // len(values), return_inverse=True)[1][inverse]


def open_own(
    path: Path,
    resolution: int,
    *,
    cache: Path,
    labels: str | None = None,
    continuous: Sequence[str] = (),
    discrete: Sequence[str] = (),
    layout: str | None = None,
) -> OwnSource:
    """Read a user's labels and check the images against them. `prepare` converts the images.

    Args:
        path: An npz or HDF5 file with the array `images`, or a folder of image files.
        resolution: The side of the images that the source gives.
        cache: Where converted images are kept.
        labels: A table of labels, or `none` for no labels. By default they are the file's array
            `factors`, or the table in the folder.
        continuous: Factors to take as continuous, whatever their values.
        discrete: Factors to take as classes, whatever their values.
        layout: `channels_first` or `channels_last`, for an array whose shape allows both.
    """
    name, path = str(path), Path(path).expanduser().resolve()
    if not path.exists():
        raise CorrdisError(f"{name} does not exist: give --data.source a folder or a file")
    unlabelled = labels is not None and labels.casefold() == "none"
    table = _locate(labels, path) if labels and not unlabelled else None
    notes: list[str] = []
    columns: list[Column] = []
    labeller = Labeller(continuous or (), discrete or (), flag="--data.", strict=False, notes=notes)
    files: Folder | Stack
    if path.is_dir():
        paths = list_images(path)
        if not unlabelled and (table := table or find_table(path)):
            rows, columns, note = match(table, path, paths)
            paths = paths[rows]
            notes.append(note)
        read = _read_labels(columns, len(paths), labeller)
        files = Folder(path, paths, cache)
    else:
        files = _open_stack(path, layout)
        if not unlabelled:
            columns = _in_row_order(table, files) if table else files.columns()
        read = _read_labels(columns, len(files), labeller)
    return OwnSource(name, files, read, resolution, cache, notes)


def _locate(table: str, source: Path) -> Path:
    beside = source if source.is_dir() else source.parent
    for place in (Path(table).expanduser(), beside / table):
        if place.is_file():
            return place
    raise CorrdisError(
        f"--data.labels names {quoted(table)}, which is no file here or in {beside}: check the path"
    )


def _open_stack(path: Path, layout: str | None) -> Stack:
    if kind := _STACKS.get(path.suffix.lower()):
        return kind(path, layout)
    raise CorrdisError(
        f"{path} is no folder, .npz or .h5 file: give --data.source one of those (unpack an "
        "archive first), and give a table to --data.labels"
    )


def _in_row_order(table: Path, stack: Stack) -> list[Column]:
    read = read_table(table)
    if len(read) != len(stack):
        raise CorrdisError(
            f"{table} has {len(read):,} rows under its header but {stack.path} has "
            f"{len(stack):,} images: give it a header, then one row for each image, in their order"
        )
    return read.columns


def _read_labels(columns: list[Column], rows: int, labeller: Labeller) -> Labels:
    """The labels in those columns that are no ids, unless a flag names them as factors."""
    named = {str(name).casefold() for name in (*labeller.continuous, *labeller.discrete)}
    factors = []
    for column in columns:
        files = column.cells.dtype == TEXT and holds_file_names(column)
        if column.name.casefold() in named:
            factors.append(column)
        elif files or roles.is_id(column, column is columns[0]):
            labeller.notes.append(roles.id_note(column))
        elif roles.is_split(column):
            labeller.notes.append(
                f"Column {quoted(column.name)} is not used: --data.held_out splits the rows."
            )
        else:
            factors.append(column)
    return labeller.read(factors, rows)
