"""The arrays of an HDF5 file."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from lightning_corrdis.arrays import Array
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.archives import BAND_BYTES, Archive, Header, as_array


class Hdf5(Archive):
    """The datasets at a file's top and in its groups. `factor_names` may be an attribute."""

    def __init__(self, path: Path) -> None:
        self.name, self.files = str(path), [path]
        self._places: dict[str, str] = {}
        self._names: Array | None = None
        with self._open() as file:
            for key, entry in file.items():
                inside = entry.values() if isinstance(entry, h5py.Group) else []
                for place, array in [(key, entry), *((a.name[1:], a) for a in inside if a)]:
                    if getattr(array, "shape", None) is not None:
                        self._places[place.casefold()] = place
            for holder in (file, file[self._places.get("factors", "/")]):
                if "factor_names" in holder.attrs and "factor_names" not in self._places:
                    self._names = as_array(np.atleast_1d(holder.attrs["factor_names"]))
        self.keys = [*self._places, *["factor_names"] * (self._names is not None)]

    def _header(self, key: str) -> Header:
        if self._names is not None and key == "factor_names":
            return Header(self._names.shape, self._names.dtype)
        with self._open() as file:
            return Header(file[self._places[key]].shape, file[self._places[key]].dtype)

    def _read(self, key: str) -> Array:
        if self._names is not None and key == "factor_names":
            return self._names
        with self._open() as file:
            values = np.asarray(file[self._places[key]][()])
        fields = values.dtype.names
        return as_array({name: values[name] for name in fields} if fields else values)

    def _blocks(self, key: str, step: int) -> Iterator[Array]:
        """Reading a part of a compressed chunk inflates all of it, so read whole ones."""
        with self._open() as file:
            array = file[self._places[key]]
            depth, *tile = array.chunks or (1, *array.shape[1:])
            most = max(1, BAND_BYTES // (math.prod(array.shape[1:]) * array.dtype.itemsize))
            band = min(depth * math.ceil(step / depth), most)
            tiled = depth > step and not np.any(np.mod(array.shape[1:], tile))
            for start in range(0, len(array), band):
                rows = slice(start, min(start + band, len(array)))
                if tiled:
                    yield from _untile(array, rows, step)
                else:
                    yield from np.split(array[rows], range(step, rows.stop - start, step))

    @contextmanager
    def _open(self) -> Iterator[h5py.File]:
        try:
            with h5py.File(self.files[0], "r", locking=False, rdcc_nbytes=0) as file:
                yield file
        except FileNotFoundError as error:
            raise CorrdisError(f"cannot read {self.name} (no such file): check the path") from error
        except (OSError, KeyError, RuntimeError, UnicodeError) as error:
            raise CorrdisError(
                f"{self.name} is damaged, cut short or no HDF5 file: close any program that is "
                "writing it, or copy or save it again"
            ) from error


def is_hdf5(path: Path) -> bool:
    """Whether a file's content says that it is HDF5."""
    try:
        return bool(h5py.is_hdf5(path))
    except OSError:
        return False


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
