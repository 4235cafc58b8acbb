"""The one reader of named arrays: in npz, npy and HDF5 files, or in memory. It never unpickles."""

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

import numpy as np

from lightning_corrdis.arrays import Array
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.text.phrases import listing

MAX_ARRAY_BYTES = 2 * 10**9
MAX_ROWS = 5_000_000
BAND_BYTES = 2**29
"""The most that is held of an array that cannot be read row by row. Shapes3D takes 184 MB."""

_BLOCK_VALUES = 2**20
_MAIN_WORD = re.compile(
    r"(?i)(?<![a-z])(codes?|latents?|embeddings?|features?|images|vectors|[xz])(?![a-z])"
)
# zipfile raises RuntimeError for an encrypted member or an unknown compression.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, TokenError)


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
    def _header(self, key: str) -> Header: ...

    @abstractmethod
    def _read(self, key: str) -> Array: ...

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
            remedy = "transpose it" if rows in shape else "give both the same rows"
            raise CorrdisError(
                f"{self.name}: array {key!r} has shape {shape} but {other!r} has {rows:,} rows: "
                f"{remedy}"
            )


class InMemory(Archive):
    """Arrays, tensors, lists or DataFrames that are in memory."""

    def __init__(self, arrays: Mapping[str, Any], name: str = "the data in memory") -> None:
        self.name, self.files = name, []
        self._arrays = {k.casefold(): as_array(v) for k, v in arrays.items() if v is not None}
        self.keys = list(self._arrays)

    def _header(self, key: str) -> Header:
        return Header(self._arrays[key].shape, self._arrays[key].dtype)

    def _read(self, key: str) -> Array:
        return self._arrays[key]


class _NumpyArchive(Archive):
    """Arrays in NumPy's format."""

    @abstractmethod
    def _stream(self, key: str) -> Any:
        """A context manager that gives an array's bytes."""

    def _header(self, key: str) -> Header:
        with self._member(key) as (header, _, _):
            return header

    def _read(self, key: str) -> Array:
        with self._member(key) as ((shape, dtype), fortran, stream):
            return _take(stream, dtype, math.prod(shape)).reshape(
                shape, order="F" if fortran else "C"
            )

    def _blocks(self, key: str, step: int) -> Iterator[Array]:
        with self._member(key) as (((count, *row), dtype), fortran, stream):
            if not fortran:
                for start in range(0, count, step):
                    rows = min(step, count - start)
                    yield _take(stream, dtype, rows * math.prod(row)).reshape(rows, *row)
            elif count * math.prod(row) * dtype.itemsize <= BAND_BYTES:
                yield from super()._blocks(key, step)
            else:
                raise CorrdisError(
                    f"{self.name}: array {key!r} is in Fortran order, which cannot be read a row "
                    "at a time: pass it through np.ascontiguousarray, and save it again"
                )

    @contextmanager
    def _member(self, key: str) -> Iterator[tuple[Header, bool, IO[bytes]]]:
        """An array's header, whether it is in Fortran order, and a stream at its first value."""
        with self._guard(), self._stream(key) as stream:
            if np.lib.format.read_magic(stream) == (1, 0):
                shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
            else:
                shape, fortran, dtype = np.lib.format.read_array_header_2_0(stream)
            if dtype.hasobject:
                raise CorrdisError(
                    f"{self.name}: array {key!r} holds pickled Python objects, which are never "
                    "loaded: convert it with .astype(float) or .astype(str), and save it again"
                )
            yield Header(shape, dtype), fortran, stream

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except CorrdisError:
            raise
        except OSError as error:
            raise CorrdisError(
                f"cannot read {self.name} ({error.strerror or error}): check the path"
            ) from error
        except _DAMAGE as error:
            raise CorrdisError(
                f"{self.name} is damaged, or not in NumPy's format: copy or save it again"
            ) from error


class Npz(_NumpyArchive):
    """An npz file."""

    def __init__(self, path: Path) -> None:
        self.name, self.files = str(path), [path]
        with self._guard(), zipfile.ZipFile(path) as archive:
            self._members = {n.removesuffix(".npy").casefold(): n for n in archive.namelist()}
        self.keys = list(self._members)

    @contextmanager
    def _stream(self, key: str) -> Iterator[IO[bytes]]:
        with zipfile.ZipFile(self.files[0]) as archive, archive.open(self._members[key]) as stream:
            yield stream


class NpyFiles(_NumpyArchive):
    """An npy file as the array `main`, with the npy files that are named after it.

    Beside `run1_codes.npy`, `run1_factors.npy` is the array `factors`, and so is `factors.npy`.
    """

    _BESIDE = ("factors", "labels", "y", "factor_names", "code_names", "split", "is_test", "ids")

    def __init__(self, path: Path, main: str) -> None:
        self.name, self._paths = str(path), {main: path}
        for key in self._BESIDE:
            stems = (_MAIN_WORD.sub(key, path.stem, count=1), f"{path.stem}_{key}", key)
            for beside in map(path.with_stem, stems):
                if beside != path and beside.is_file():
                    self._paths.setdefault("factors" if key in ("labels", "y") else key, beside)
        self.keys, self.files = list(self._paths), list(self._paths.values())

    def _stream(self, key: str) -> IO[bytes]:
        return self._paths[key].open("rb")


def open_archive(path: Path, main: str = "images") -> Archive | None:
    """A file's arrays, or `None` if neither its content nor its name says npz, npy or HDF5.

    Args:
        path: The file.
        main: The name that the array of an npy file gets.
    """
    suffix = path.suffix.lower()
    if suffix not in (".zip", ".xlsx", ".ods", ".pt", ".ckpt") and _starts_as_zip(path):
        return Npz(path)
    if suffix == ".npy":
        return NpyFiles(path, main)
    if suffix in (".csv", ".tsv", ".txt", ".parquet", ".jsonl"):
        return None
    from lightning_corrdis.io.hdf5 import Hdf5, is_hdf5

    if suffix in (".h5", ".hdf5") or is_hdf5(path):
        return Hdf5(path)
    return Npz(path) if suffix == ".npz" else None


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


def _starts_as_zip(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(4) == b"PK\x03\x04"
    except OSError:
        return False


def _take(stream: IO[bytes], dtype: np.dtype[Any], count: int) -> Array:
    return np.frombuffer(stream.read(count * dtype.itemsize), dtype, count)
