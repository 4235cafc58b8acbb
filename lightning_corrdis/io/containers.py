"""Read the arrays of an npz or HDF5 file, in blocks of rows where they are large."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from lightning_corrdis.arrays import Array
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.archives import Npz, require_small

_BLOCK_BYTES = 2**20
_BAND_BYTES = 2**29
"""The most that is held of HDF5 chunks that span many rows. Shapes3D's take 184 MB."""


class NpzContainer:
    """An npz file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._npz = Npz(path)

    def shape(self, key: str) -> tuple[int, ...]:
        """An array's shape, or () if there is none."""
        if key not in self._npz:
            return ()
        with self._npz.open(key) as member:
            return member.shape

    def read(self, key: str) -> Array:
        """A whole array."""
        return self._npz.read(key)

    def blocks(self, key: str) -> Iterator[Array]:
        """An array's rows, a few at a time."""
        with self._npz.open(key) as member:
            if member.fortran_order:
                raise CorrdisError(
                    f"{self.path}: array {key!r} is in Fortran order, which cannot be streamed: "
                    "pass it through np.ascontiguousarray, and save it again"
                )
            count, *row = member.shape
            step = _rows_in(_BLOCK_BYTES, math.prod(row) * member.dtype.itemsize)
            for start in range(0, count, step):
                yield member.take(min(step, count - start) * math.prod(row)).reshape(-1, *row)


class Hdf5Container:
    """An HDF5 file."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def shape(self, key: str) -> tuple[int, ...]:
        """An array's shape, or () if there is none."""
        with self._open() as file:
            return getattr(file.get(key), "shape", None) or ()

    def read(self, key: str) -> Array:
        """A whole array."""
        with self._open() as file:
            require_small(self.path, key, file[key].shape, file[key].dtype)
            return file[key][()]

    def blocks(self, key: str) -> Iterator[Array]:
        """An array's rows, a few at a time. Each chunk is inflated once."""
        with self._open() as file:
            array = file[key]
            depth, *tile = array.chunks or (1, *array.shape[1:])
            row_bytes = math.prod(array.shape[1:]) * array.dtype.itemsize
            step = _rows_in(_BLOCK_BYTES, row_bytes)
            band = min(depth * math.ceil(step / depth), _rows_in(_BAND_BYTES, row_bytes))
            tiled = depth > step and not np.any(np.mod(array.shape[1:], tile))
            for start in range(0, len(array), band):
                rows = slice(start, min(start + band, len(array)))
                yield from _untile(array, rows, step) if tiled else [array[rows]]

    @contextmanager
    def _open(self) -> Iterator[h5py.File]:
        try:
            with h5py.File(self.path, "r", locking=False, rdcc_nbytes=0) as file:
                yield file
        except (OSError, KeyError, RuntimeError) as error:
            raise CorrdisError(
                f"{self.path} is damaged or cut short: copy or download it again"
            ) from error


Container = NpzContainer | Hdf5Container


def open_container(path: Path) -> Container | None:
    """The file as what its content says it is, or `None` if that is neither npz nor HDF5."""
    try:
        if h5py.is_hdf5(path):
            return Hdf5Container(path)
    except OSError:
        return None
    return NpzContainer(path) if zipfile.is_zipfile(path) else None


def _rows_in(budget: int, row_bytes: int) -> int:
    return max(1, budget // row_bytes)


def _untile(array: h5py.Dataset, rows: slice, step: int) -> Iterator[Array]:
    """Read chunks that hold one small tile of many images, and piece the images together.

    HDF5 would do that byte by byte, which takes more than twice as long.
    """
    shape, count = array.shape[1:], rows.stop - rows.start
    tiles = [chunk[1:] for chunk in array.iter_chunks((slice(0, 1), *(slice(0, n) for n in shape)))]
    held = np.empty((len(tiles), count, *array.chunks[1:]), array.dtype)
    for tile, room in zip(tiles, held, strict=True):
        array.read_direct(room, (rows, *tile))
    places = np.arange(math.prod(shape)).reshape(shape)
    order = np.argsort([places[tile] for tile in tiles], axis=None)
    for start in range(0, count, step):
        block = held[:, start : start + step].swapaxes(0, 1).reshape(-1, len(order))
        yield block.take(order, axis=1).reshape(-1, *shape)
