"""Recognise the layouts of the official datasets, and read their labels."""

import numpy as np

from lightning_corrdis.arrays import Array
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.factors.space import DSPRITES, SHAPES3D
from lightning_corrdis.io.archives import Archive
from lightning_corrdis.sources.official.catalog import DATASETS, SIDE
from lightning_corrdis.sources.official.formats import FolderArchive

MAX_SIDE = 4096
MAX_CLASSES = 1024

_SHAPES3D_RANGES = np.array([[0, 0, 0, 0.75, 0, -30], [1, 1, 1, 1.25, 3, 30]])


def read_labels(file: Archive) -> Labels | None:
    """The factors that vary in a file, or `None` if it is in none of the layouts."""
    if isinstance(file, FolderArchive):
        return _numbered(file, "labels", file.labels, DATASETS[file.dataset].space.names)
    if file.shape("factors"):
        return None
    if file.shape("imgs"):
        return _dsprites(file)
    return _shapes3d(file) if file.shape("labels") else _mpi3d(file)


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


def _dsprites(file: Archive) -> Labels | None:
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
    return _numbered(file, key, labels, ("color", *DSPRITES.names)[-labels.shape[1] :])


def _shapes3d(file: Archive) -> Labels | None:
    """Users also call their arrays `images` and `labels`, so the values must be Shapes3D's."""
    if file.shape("labels")[1:] != (len(SHAPES3D),) or file.shape("images")[3:] != (3,):
        return None
    labels = file.read("labels")
    low, high = _SHAPES3D_RANGES
    if labels.dtype.kind != "f" or not np.all((labels > low - 1e-6) & (labels < high + 1e-6)):
        return None
    if np.any(np.greater([len(np.unique(column)) for column in labels.T], SHAPES3D.sizes)):
        return None
    return _numbered(file, "labels", labels, SHAPES3D.names)


def _mpi3d(file: Archive) -> Labels | None:
    """MPI3D has no labels: they follow from the row, and its release from the number of rows."""
    for space in DATASETS["mpi3d_real"].spaces:
        if file.shape("images") == (space.combinations, SIDE, SIDE, 3):
            return Labels.on_grid(space, space.factors(np.arange(space.combinations)))
    return None


def _numbered(file: Archive, key: str, labels: Array, names: tuple[str, ...]) -> Labels:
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
    indices = np.stack(columns, axis=1, dtype=np.float64)
    return Labels(tuple(classes), indices, tuple(classes.values()), (True,) * len(classes))
