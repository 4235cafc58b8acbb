"""Recognise the layouts of dSprites, Shapes3D, MPI3D, Cars3D and SmallNORB."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.space import DSPRITES, SHAPES3D, FactorSpace
from lightning_corrdis.io.archives import Archive
from lightning_corrdis.sources.official import catalog
from lightning_corrdis.sources.official.binary import Cars, Norb

MAX_SIDE = 4096
MAX_CLASSES = 1024

_SHAPES3D_RANGES = np.array([[0, 0, 0, 0.75, 0, -30], [1, 1, 1, 1.25, 3, 30]])


@dataclass(frozen=True)
class Contents:
    """What a file in one of the layouts holds.

    Attributes:
        archive: Its arrays.
        space: The factors that vary in it.
        factors: Each row's values (rows, factors) in `space`.
        classes: For each factor, the file's own labels for its values.
        notes: Sentences for the user.
    """

    archive: Archive
    space: FactorSpace
    factors: IntArray
    classes: tuple[tuple[str, ...], ...]
    notes: tuple[str, ...] = ()

    def grid_order(self) -> IntArray | None:
        """The file's row for each row of the grid, if it has every combination exactly once."""
        if len(self.factors) != self.space.combinations:
            return None
        order = np.full(len(self.factors), -1)
        order[self.space.rows(self.factors)] = np.arange(len(order))
        return order if order.min() >= 0 else None


def read_contents(file: Archive) -> Contents | None:
    """The labels of a file, or `None` if it is in none of the layouts."""
    if file.shape("factors"):
        return None
    if file.shape("imgs"):
        return _dsprites(file)
    if file.shape("labels"):
        return _shapes3d(file)
    return _mpi3d(file)


def folder_contents(folder: Path) -> Contents | None:
    """The same for a folder of Cars3D's or SmallNORB's files."""
    for name, reader in (("cars3d", Cars), ("smallnorb", Norb)):
        if any(folder.glob(catalog.FOLDERS[name].pattern)):
            archive = reader(folder)
            return _index(archive, "labels", archive.labels, catalog.FOLDERS[name].space.names)
    return None


def image_shape(file: Archive) -> tuple[int, int, int, int]:
    """(rows, height, width, channels) of a file's images."""
    key = image_key(file)
    stored = file.shape(key)
    shape = (*stored, 1) if len(stored) == 3 else stored
    if len(shape) != 4 or shape[3] not in (1, 3) or 0 in shape or max(shape[1:]) > MAX_SIDE:
        raise CorrdisError(
            f"{file.name}: array {key!r} has shape {stored}: save it as (rows, height, width) or "
            f"(rows, height, width, 3), at most {MAX_SIDE} pixels a side"
        )
    return shape[0], shape[1], shape[2], shape[3]


def image_key(file: Archive) -> str:
    """The name of a file's array of images."""
    return "imgs" if file.shape("imgs") else "images"


def _dsprites(file: Archive) -> Contents | None:
    key = next(filter(file.shape, ("latents_classes", "latents/classes")), None)
    if key is None:
        return None
    labels = file.read(key)
    numbers = labels.dtype.kind in "iuf" and np.isfinite(labels).all()
    if labels.shape[1:] not in ((5,), (6,)) or not numbers:
        raise CorrdisError(
            f"{file.name}: array {key!r} is {labels.dtype} {labels.shape}: give it a number in "
            f"each of dSprites' columns: color (optional), {', '.join(DSPRITES.names)}"
        )
    return _index(file, key, labels, ("color", *DSPRITES.names)[-labels.shape[1] :])


def _shapes3d(file: Archive) -> Contents | None:
    """Users also call their arrays `images` and `labels`, so the values must be Shapes3D's."""
    if file.shape("labels")[1:] != (len(SHAPES3D),) or file.shape("images")[3:] != (3,):
        return None
    labels = file.read("labels")
    low, high = _SHAPES3D_RANGES
    if labels.dtype.kind != "f" or not np.all((labels > low - 1e-6) & (labels < high + 1e-6)):
        return None
    if np.any(np.greater([len(np.unique(column)) for column in labels.T], SHAPES3D.sizes)):
        return None
    return _index(file, "labels", labels, SHAPES3D.names)


def _mpi3d(file: Archive) -> Contents | None:
    shape = file.shape("images")
    for space in catalog.OFFICIAL["mpi3d_real"].spaces:
        if shape == (space.combinations, catalog.SIDE, catalog.SIDE, 3):
            classes = tuple(tuple(map(str, range(size))) for size in space.sizes)
            note = "With this many rows it is mpi3d_complex, or an early release of another set."
            notes = (note,) if space == catalog.OFFICIAL["mpi3d_complex"].spaces[0] else ()
            return Contents(file, space, space.factors(np.arange(shape[0])), classes, notes)
    return None


def _index(file: Archive, key: str, labels: Array, names: tuple[str, ...]) -> Contents:
    """Number each column's values from 0, and drop the columns that never change."""
    if len(labels) != (rows := image_shape(file)[0]):
        raise CorrdisError(
            f"{file.name} has {rows:,} images but {len(labels):,} rows in {key!r}: "
            "save one row of labels for each image"
        )
    columns, classes = [], {}
    for name, column in zip(names, labels.T, strict=True):
        values = np.unique(column)
        if len(values) > MAX_CLASSES:
            raise CorrdisError(
                f"{file.name}: {name} has {len(values):,} classes in {key!r}, past the limit of "
                f"{MAX_CLASSES:,}: name the arrays 'images' and 'factors' for continuous labels"
            )
        if len(values) > 1:
            columns.append(np.searchsorted(values, column))
            classes[name] = tuple(f"{value:.4g}" for value in values)
    if not classes:
        raise CorrdisError(f"{file.name}: no factor varies in {key!r}: keep more of the rows")
    space = FactorSpace(tuple(classes), tuple(map(len, classes.values())))
    return Contents(file, space, np.stack(columns, axis=1), tuple(classes.values()))
