"""Named arrays in npz, npy and HDF5 files, or in memory. Nothing is unpickled."""

import math
import re
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, NamedTuple

import h5py
import numpy as np

from lightning_corrdis.arrays import Array
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.text.phrases import listing

MAX_ARRAY_BYTES = 2 * 10**9
MAX_ROWS = 5_000_000
BAND_BYTES = 2**29
"""The most that is held of an array that cannot be read row by row. Shapes3D takes 184 MB."""

_BLOCK_VALUES = 2**20
_MAIN_WORD = r"(?i)(?<![a-z])(codes?|latents?|embeddings?|features?|images|vectors|[xz])(?![a-z])"
_BESIDE = ("factors", "labels", "y", "factor_names", "code_names", "split", "is_test", "ids")
# zipfile raises RuntimeError for an encrypted member or an unknown compression.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError, TokenError)


class Header(NamedTuple):
    """What is known of an array before it is read."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class Archive(ABC):
    """Arrays by name, in any letter case. A large one is read a block of rows at a time.

    Attributes:
        name: What messages call it: its path, if it has one.
        files: The files that hold the arrays.
        keys: The arrays' names, in lower case.
    """

    name: str
    files: list[Path]
    keys: list[str]

    def __contains__(self, key: str) -> bool:
        return key in self.keys

    @abstractmethod
    def _read(self, key: str) -> Array: ...

    def _header(self, key: str) -> Header:
        return Header((array := self._read(key)).shape, array.dtype)

    def _blocks(self, key: str, step: int) -> Iterator[Array]:
        whole = self._read(key)
        return (whole[start : start + step] for start in range(0, len(whole), step))

    def header(self, key: str) -> Header:
        """An array's shape and type."""
        if key not in self:
            raise CorrdisError(
                f"{self.name} has no array {key!r}, but {listing(self.keys) or 'none'}: "
                "save one under that name"
            )
        return self._header(key)

    def shape(self, key: str) -> tuple[int, ...]:
        """An array's shape, or () if there is none."""
        return self._header(key).shape if key in self else ()

    def read(self, key: str) -> Array:
        """A whole array."""
        shape, dtype = self.header(key)
        size = math.prod(shape) * max(dtype.itemsize, 8)
        if size > MAX_ARRAY_BYTES or max(shape, default=0) > MAX_ROWS:
            raise CorrdisError(
                f"{self.name}: array {key!r} has shape {shape}, past the limits of {MAX_ROWS:,} "
                f"rows and {MAX_ARRAY_BYTES // 10**9} GB as float64: keep a sample of the rows"
            )
        return self._read(key)

    def blocks(self, key: str) -> Iterator[Array]:
        """An array's rows, a few at a time."""
        return self._blocks(key, max(1, _BLOCK_VALUES // math.prod(self.header(key).shape[1:])))

    def require_rows(self, key: str, other: str) -> None:
        """Refuse an array that has not one row for each row of the array `other`."""
        shape, rows = self.header(key).shape, self.header(other).shape[0]
        if shape[:1] != (rows,):
            raise CorrdisError(
                f"{self.name}: array {key!r} has shape {shape} but {other!r} has {rows:,} rows: "
                "give both a row for each example, and transpose one that has a column for each"
            )

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except CorrdisError:
            raise
        except (OSError, *_DAMAGE) as error:
            cause = " ".join(str(getattr(error, "strerror", None) or error).split())
            raise CorrdisError(
                f"cannot read {self.name} ({cause}): check the path, or if it is damaged or holds "
                "Python objects, save it again as numbers or text"
            ) from error


class InMemory(Archive):
    """Arrays, tensors, lists or DataFrames that are in memory."""

    def __init__(self, arrays: Mapping[str, Any], name: str = "the data in memory") -> None:
        self.name, self.files = name, []
        self._arrays = {k.casefold(): as_array(v) for k, v in arrays.items() if v is not None}
        self.keys = list(self._arrays)

    def _read(self, key: str) -> Array:
        return self._arrays[key]


class NpyFiles(Archive):
    """An npy file as the array `main`, with the npy files that are named after it.

    Beside `run1_codes.npy`, `run1_factors.npy` is the array `factors`, and so is `factors.npy`.
    """

    def __init__(self, path: Path, main: str) -> None:
        self.name, self._paths = str(path), {main: path}
        for key in _BESIDE:
            stems = (re.sub(_MAIN_WORD, key, path.stem, count=1), f"{path.stem}_{key}", key)
            for beside in map(path.with_stem, stems):
                if beside != path and beside.is_file():
                    self._paths.setdefault("factors" if key in ("labels", "y") else key, beside)
        self.keys, self.files = list(self._paths), list(self._paths.values())

    def _read(self, key: str) -> Array:
        with self._guard():
            return np.asarray(np.lib.format.open_memmap(self._paths[key], "r"))


class Npz(Archive):
    """An npz file."""

    def __init__(self, path: Path) -> None:
        self.name, self.files = str(path), [path]
        with self._guard(), zipfile.ZipFile(path) as archive:
            self._members = {n.removesuffix(".npy").casefold(): n for n in archive.namelist()}
        self.keys = list(self._members)

    def _header(self, key: str) -> Header:
        with self._member(key) as (header, _, _):
            return header

    def _read(self, key: str) -> Array:
        with self._member(key) as (_, _, stream):
            stream.seek(0)
            return np.asarray(np.lib.format.read_array(stream, allow_pickle=False))

    def _blocks(self, key: str, step: int) -> Iterator[Array]:
        with self._member(key) as (((count, *row), dtype), fortran, stream):
            size = math.prod(row) * dtype.itemsize
            if not fortran:
                for rows in (min(step, count - start) for start in range(0, count, step)):
                    yield np.frombuffer(stream.read(rows * size), dtype).reshape(rows, *row)
            elif count * size <= BAND_BYTES:
                yield from super()._blocks(key, step)
            else:
                raise CorrdisError(
                    f"{self.name}: array {key!r} is in Fortran order, which cannot be read a row "
                    "at a time: pass it through np.ascontiguousarray, and save it again"
                )

    @contextmanager
    def _member(self, key: str) -> Iterator[tuple[Header, bool, IO[bytes]]]:
        """An array's header, whether it is in Fortran order, and a stream at its first value."""
        with (
            self._guard(),
            zipfile.ZipFile(self.name) as file,
            file.open(self._members[key]) as raw,
        ):
            if np.lib.format.read_magic(raw) == (1, 0):
                shape, fortran, dtype = np.lib.format.read_array_header_1_0(raw)
            else:
                shape, fortran, dtype = np.lib.format.read_array_header_2_0(raw)
            if dtype.hasobject:
                raise CorrdisError(
                    f"{self.name}: array {key!r} holds pickled Python objects, which are never "
                    "loaded: convert it with .astype(float) or .astype(str), and save it again"
                )
            yield Header(shape, dtype), fortran, raw


class Hdf5(Archive):
    """The datasets at a file's top and in its groups. `factor_names` may be an attribute."""

    def __init__(self, path: Path) -> None:
        self.name, self.files = str(path), [path]
        self._places: dict[str, str] = {}
        self._attributes: dict[str, Array] = {}
        with self._guard(), h5py.File(path, "r", locking=False) as file:
            for key, entry in file.items():
                inside = entry.values() if isinstance(entry, h5py.Group) else []
                for place, array in [(key, entry), *((a.name[1:], a) for a in inside if a)]:
                    if getattr(array, "shape", None) is not None:
                        self._places[place.casefold()] = place
            for holder in (file, file[self._places.get("factors", "/")]):
                if (names := holder.attrs.get("factor_names")) is not None:
                    self._attributes["factor_names"] = as_array(np.atleast_1d(names))
        self.keys = list(dict.fromkeys([*self._places, *self._attributes]))

    def _header(self, key: str) -> Header:
        with self._entry(key) as array:
            return Header(array.shape, array.dtype)

    def _read(self, key: str) -> Array:
        with self._entry(key) as array:
            values = np.asarray(array[()])
        fields = values.dtype.names
        return as_array({name: values[name] for name in fields} if fields else values)

    def _blocks(self, key: str, step: int) -> Iterator[Array]:
        """Reading a part of a compressed chunk inflates all of it, so read whole ones."""
        with self._entry(key) as array:
            depth = array.chunks[0] if array.chunks else 1
            most = max(1, BAND_BYTES // (math.prod(array.shape[1:]) * array.dtype.itemsize))
            band = min(depth * math.ceil(step / depth), most)
            for start in range(0, len(array), band):
                rows = array[start : start + band]
                yield from np.split(rows, range(step, len(rows), step))

    @contextmanager
    def _entry(self, key: str) -> Iterator[Any]:
        with self._guard(), h5py.File(self.name, "r", locking=False, rdcc_nbytes=0) as file:
            yield file[self._places[key]] if key in self._places else self._attributes[key]


def as_array(values: Any) -> Array:
    """An array of numbers or text. Named columns, as of a DataFrame, become a structured one."""
    if hasattr(values, "columns") or isinstance(values, Mapping):
        names = list(values.keys())
        columns = [as_array(values[name]) for name in names]
        # NumPy's stubs allow names only beside formats, whose default is None.
        return np.rec.fromarrays(columns, formats=None, names=list(map(str, names)))
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if "bfloat" in str(values.dtype) else values
    if hasattr(values, "toarray"):
        values = values.toarray()
    array = np.asarray(values)
    if array.dtype != object:
        return array
    cells = ["" if c is None else c.decode() if isinstance(c, bytes) else c for c in array.flat]
    return np.array(list(map(str, cells)), str).reshape(array.shape)
