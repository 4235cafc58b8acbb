"""Recognise files in the layouts of dSprites, Shapes3D and MPI3D, and read them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.space import DSPRITES, SHAPES3D, FactorSpace
from lightning_corrdis.io.containers import Container
from lightning_corrdis.io.resize import resize
from lightning_corrdis.sources.official import catalog

MAX_SIDE = 4096
MAX_CLASSES = 1024

_SHAPES3D_RANGES = np.array([[0, 0, 0, 0.75, 0, -30], [1, 1, 1, 1.25, 3, 30]])


@dataclass(frozen=True)
class Contents:
    """What a file in one of the layouts holds.

    Attributes:
        space: The factors that vary in it.
        factors: Each row's values (rows, factors) in `space`.
        classes: For each factor, the file's own labels for its values.
    """

    space: FactorSpace
    factors: IntArray
    classes: tuple[tuple[str, ...], ...]

    def grid_order(self) -> IntArray | None:
        """The file's row for each row of the grid, if it has every combination exactly once."""
        if len(self.factors) != self.space.combinations:
            return None
        order = np.full(len(self.factors), -1)
        order[self.space.rows(self.factors)] = np.arange(len(order))
        return order if order.min() >= 0 else None


def read_contents(file: Container) -> Contents | None:
    """The labels of a file, or `None` if it is in none of the layouts."""
    if file.shape("factors"):
        return None
    if file.shape("imgs"):
        return _dsprites(file)
    if file.shape("labels"):
        return _shapes3d(file)
    return _mpi3d(file)


def image_shape(file: Container) -> tuple[int, int, int, int]:
    """(rows, height, width, channels) of a file's images."""
    key = _image_key(file)
    stored = file.shape(key)
    shape = (*stored, 1) if len(stored) == 3 else stored
    if len(shape) != 4 or shape[3] not in (1, 3) or 0 in shape or max(shape[1:]) > MAX_SIDE:
        raise CorrdisError(
            f"{file.path}: array {key!r} has shape {stored}: save it as (rows, height, width) or "
            f"(rows, height, width, 3), at most {MAX_SIDE} pixels a side"
        )
    return shape[0], shape[1], shape[2], shape[3]


def read_images(file: Container, side: int) -> Iterator[Array]:
    """Stream the images as uint8 blocks (n, side, side, channels) in which white is 255.

    The first block that is not black tells whether white is stored as 1, as in dSprites.
    """
    key, shape = _image_key(file), image_shape(file)[1:]
    white = None
    for block in file.blocks(key):
        brightest = block.max() if block.dtype.kind in "biuf" else np.nan
        if white is None and brightest > 0:
            white = 1 if brightest <= 1 else 255
        if not (brightest <= (white or 0) and block.min() >= 0):
            raise CorrdisError(
                f"{file.path}: array {key!r} is not all from 0 to 1, nor all from 0 to 255: "
                "save it as uint8 on one of these scales"
            )
        if white == 1:
            block = block * np.uint8(255)
        if block.dtype.kind == "f":
            block = block.round()
        yield resize(block.astype(np.uint8, copy=False).reshape(-1, *shape), side)


def _image_key(file: Container) -> str:
    return "imgs" if file.shape("imgs") else "images"


def _dsprites(file: Container) -> Contents | None:
    key = next(filter(file.shape, ("latents_classes", "latents/classes")), None)
    if key is None:
        return None
    labels = file.read(key)
    numbers = labels.dtype.kind in "iuf" and np.isfinite(labels).all()
    if labels.shape[1:] not in ((5,), (6,)) or not numbers:
        raise CorrdisError(
            f"{file.path}: array {key!r} is {labels.dtype} {labels.shape}: give it a number in "
            f"each of dSprites' columns: color (optional), {', '.join(DSPRITES.names)}"
        )
    return _index(file, key, labels, ("color", *DSPRITES.names)[-labels.shape[1] :])


def _shapes3d(file: Container) -> Contents | None:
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


def _mpi3d(file: Container) -> Contents | None:
    shape = file.shape("images")
    for space in catalog.OFFICIAL["mpi3d_real"].spaces:
        if shape == (space.combinations, catalog.SIDE, catalog.SIDE, 3):
            classes = tuple(tuple(map(str, range(size))) for size in space.sizes)
            return Contents(space, space.factors(np.arange(shape[0])), classes)
    return None


def _index(file: Container, key: str, labels: Array, names: tuple[str, ...]) -> Contents:
    """Number each column's values from 0, and drop the columns that never change."""
    if len(labels) != (rows := image_shape(file)[0]):
        raise CorrdisError(
            f"{file.path} has {rows:,} images but {len(labels):,} rows in {key!r}: "
            "save one row of labels for each image"
        )
    columns, classes = [], {}
    for name, column in zip(names, labels.T, strict=True):
        values = np.unique(column)
        if len(values) > MAX_CLASSES:
            raise CorrdisError(
                f"{file.path}: {name} has {len(values):,} classes in {key!r}, past the limit of "
                f"{MAX_CLASSES:,}: name the arrays 'images' and 'factors' for continuous labels"
            )
        if len(values) > 1:
            columns.append(np.searchsorted(values, column))
            classes[name] = tuple(f"{value:.4g}" for value in values)
    if not classes:
        raise CorrdisError(f"{file.path}: no factor varies in {key!r}: keep more of the rows")
    space = FactorSpace(tuple(classes), tuple(map(len, classes.values())))
    return Contents(space, np.stack(columns, axis=1), tuple(classes.values()))
