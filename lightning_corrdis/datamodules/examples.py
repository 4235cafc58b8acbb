"""The three conditional tasks: from row numbers to what is given and what is to be predicted."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.space import find_factor
from lightning_corrdis.factors.splits import TEST, TRAINING
from lightning_corrdis.io.archives import open_archive
from lightning_corrdis.io.tables import Declared, archive_table, settle
from lightning_corrdis.nn.batches import HIDDEN, ConditionalBatch
from lightning_corrdis.sources.base import CPU, Source, digest, hashes, send


def hide(images: Tensor, quadrants: int) -> Tensor:
    """Images (..., height, width) of which only some quadrants show.

    One is the bottom left, two are the left half, and three are all but the bottom right.

    >>> hide(torch.ones(2, 2), 1).tolist()
    [[-1.0, -1.0], [1.0, -1.0]]
    """
    height, width = images.shape[-2:]
    top = torch.arange(height, device=images.device)[:, None] < height // 2
    left = torch.arange(width, device=images.device) < width // 2
    return images.where((left & ~top, left, left | top)[quadrants - 1], HIDDEN)


class Completion:
    """x is an image with some quadrants hidden, and y the whole image."""

    masked = True

    def __init__(self, source: Source, quadrants: int) -> None:
        if quadrants not in (1, 2, 3):
            raise CorrdisError(f"quadrants is {quadrants}: reveal 1, 2 or 3")
        if len(source.shape) != 3:
            raise CorrdisError(
                f"{source.name} holds vectors, which have no quadrants: use --data.task generation"
            )
        self.source, self.quadrants, self.in_unit_range = source, quadrants, source.in_unit_range
        self.x_shape = self.y_shape = source.shape
        self.protocol = {"quadrants": quadrants}

    def load(self, rows: IntArray) -> ConditionalBatch:
        images = self.source.images(rows)
        return ConditionalBatch(hide(images, self.quadrants), images)


class Generation:
    """x is the values of some factors, each one-hot, and y the image."""

    masked = False

    def __init__(self, source: Source, factors: Sequence[str] | None) -> None:
        space = source.space
        if not len(space):
            raise CorrdisError(f"{source.name} has no labels to generate from: give --data.labels")
        self.source, self.in_unit_range = source, source.in_unit_range
        self.columns = [find_factor(name, space.names) for name in factors or space.names]
        self.names = [space.names[column] for column in self.columns]
        self.x_shape, self.y_shape = (sum(space.sizes[c] for c in self.columns),), source.shape
        self.protocol = {"observed": self.names}

    def condition(self, **values: int) -> Tensor:
        """The x (1, width) that asks for these factor values, each counted from 0."""
        if set(values) != set(self.names):
            raise CorrdisError(f"give a value for each of {', '.join(self.names)}, and no other")
        factors = np.zeros((1, len(self.source.space)), np.int64)
        for column, name in zip(self.columns, self.names, strict=True):
            if values[name] not in range(size := self.source.space.sizes[column]):
                raise CorrdisError(f"{name} is {values[name]!r}: choose from 0 to {size - 1}")
            factors[0, column] = values[name]
        return torch.from_numpy(self.source.space.one_hot(factors, self.columns)).float()

    def load(self, rows: IntArray) -> ConditionalBatch:
        images = self.source.images(rows)
        hot = self.source.space.one_hot(self.source.factors(rows), self.columns)
        return ConditionalBatch(send(hot, images.device).float(), images)


class Arrays:
    """A user's `x` and `y`, and their split if they have one, from an npz or HDF5 file."""

    masked, notes = False, ()

    def __init__(self, path: Path, columns: Declared) -> None:
        file = open_archive(path, "x") if path.is_file() else None
        if file is None or not (file.shape("x") and file.shape("y")):
            raise CorrdisError(f"{path} is no npz or h5 file with arrays 'x' and 'y': save both")
        file.require_rows("y", "x")
        self._x, self._y = (_numbers(path, key, file.read(key)) for key in "xy")
        known = settle(archive_table(file, "x", columns, factors=False), columns)
        self.split, self.subjects = known.split, known.subjects
        self.x_shape, self.y_shape = self._x.shape[1:], self._y.shape[1:]
        self.in_unit_range = bool(self._y.min() >= 0 and self._y.max() <= 1)
        self.name, self.device = str(path), CPU
        self.protocol: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._x)

    @cached_property
    def identities(self) -> Array:
        """A hash of each row's values."""
        return hashes(x.tobytes() + y.tobytes() for x, y in zip(self._x, self._y, strict=True))

    @property
    def fingerprint(self) -> str:
        """Changes with the rows, their subjects or their split."""
        split = b"" if self.split is None else self.split.astype(np.int8).tobytes()
        return digest([self.identities.tobytes(), split], self.subjects)

    def first_release_split(self) -> IntArray | None:
        """The split by the array `is_test`, since the first release obeyed no other."""
        file = open_archive(Path(self.name), "x")
        if file is None or "is_test" not in file:
            return None
        return np.where(file.read("is_test").ravel(), TEST, TRAINING)

    def prepare(self) -> None:
        """They are in memory already."""

    def to(self, device: torch.device) -> None:
        """Have `load` answer on `device`."""
        self.device = device

    def load(self, rows: IntArray) -> ConditionalBatch:
        return ConditionalBatch(send(self._x[rows], self.device), send(self._y[rows], self.device))


def _numbers(path: Path, key: str, array: Array) -> Array:
    if array.dtype.kind not in "biuf" or not array.size:
        raise CorrdisError(f"{path}: array {key!r} holds no numbers: save it as floats")
    with np.errstate(over="ignore"):
        values = (array[:, None] if array.ndim == 1 else array).astype(np.float32)
    if not (finite := np.isfinite(values).reshape(len(values), -1).all(axis=1)).all():
        raise CorrdisError(
            f"{path}: row {finite.argmin()} of {key!r} is not finite in float32: mend or drop it"
        )
    return values
