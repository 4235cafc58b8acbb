"""Read the members of an npz file without unpickling, and cut arrays into named columns."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from lightning_corrdis.arrays import Array
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.tables.cells import TEXT, Column, listing, quoted
from lightning_corrdis.io.tables.delimited import MAX_COLUMNS, MAX_ROWS

MAX_ARRAY_BYTES = 2 * 10**9

# zipfile raises RuntimeError for an encrypted member or an unknown compression.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, TokenError)


@dataclass(frozen=True)
class Member:
    """An array in an npz file, with `stream` at its first value."""

    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]
    stream: IO[bytes]

    def take(self, count: int) -> Array:
        """The next `count` values."""
        return np.frombuffer(self.stream.read(count * self.dtype.itemsize), self.dtype, count)


class Npz:
    """An npz file. The names of its arrays are matched regardless of letter case."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._archive() as archive:
            self._members = {n.removesuffix(".npy").casefold(): n for n in archive.namelist()}

    def __contains__(self, key: str) -> bool:
        return key in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    @contextmanager
    def open(self, key: str) -> Iterator[Member]:
        """Stream an array."""
        if key not in self:
            raise CorrdisError(
                f"{self.path} has no array {key!r}, but {listing(list(self._members)) or 'none'}: "
                f"save it with np.savez(path, {key}=...)"
            )
        with self._archive() as archive, archive.open(self._members[key]) as stream:
            if np.lib.format.read_magic(stream) == (1, 0):
                member = Member(*np.lib.format.read_array_header_1_0(stream), stream)
            else:
                member = Member(*np.lib.format.read_array_header_2_0(stream), stream)
            if member.dtype.hasobject:
                raise CorrdisError(
                    f"{self.path}: array {key!r} holds pickled Python objects, which are never "
                    "loaded: convert it with .astype(float) or .astype(str), and save it again"
                )
            yield member

    def read(self, key: str) -> Array:
        """Load a whole array."""
        with self.open(key) as member:
            require_small(self.path, key, member.shape, member.dtype)
            values = member.take(math.prod(member.shape))
            return values.reshape(member.shape, order="F" if member.fortran_order else "C")

    @contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                yield archive
        except CorrdisError:
            raise
        except OSError as error:
            raise CorrdisError(
                f"cannot read {self.path} ({error.strerror or error}): check the path"
            ) from error
        except _DAMAGE as error:
            raise CorrdisError(
                f"{self.path} is damaged, or no npz file: save it again with np.savez"
            ) from error


def require_small(path: Path, key: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    """Refuse an array that is too large to load whole."""
    size = math.prod(shape) * max(dtype.itemsize, 8)
    if size > MAX_ARRAY_BYTES or max(shape, default=0) > MAX_ROWS:
        raise CorrdisError(
            f"{path}: array {key!r} has shape {shape}, past the limits of {MAX_ROWS:,} rows and "
            f"{MAX_ARRAY_BYTES // 10**9} GB as float64: keep a sample of the rows"
        )


def cells_of(path: Path, key: str, array: Array) -> Array:
    """An array as numbers, or as text."""
    if array.dtype.kind == "S":
        array = np.strings.decode(array, "utf-8", "replace")
    if array.dtype.kind in "UT":
        return np.strings.strip(array.astype(TEXT))
    if array.dtype.kind not in "biuf":
        raise CorrdisError(f"{path}: array {key!r} holds {array.dtype}: save numbers or text")
    return array


def columns_of(path: Path, key: str, array: Array, names: Array | None, stem: str) -> list[Column]:
    """The columns of an array (rows, columns). Without `names` they are numbered after `stem`."""
    if array.dtype.names and array.ndim == 1:
        return [Column(n, cells_of(path, key, array[n]), str(path)) for n in array.dtype.names]
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2 or array.shape[1] > MAX_COLUMNS:
        raise CorrdisError(
            f"{path}: array {key!r} has shape {array.shape}: "
            f"save it as (rows, columns), with {MAX_COLUMNS:,} columns or fewer"
        )
    headers = [f"{stem}{i}" for i in range(array.shape[1])]
    if names is not None:
        headers = [str(name) for name in cells_of(path, f"names of {key}", names.ravel())]
    if len(headers) != array.shape[1] or "" in headers:
        raise CorrdisError(
            f"{path}: array {quoted(key)} has shape {array.shape} but its names are "
            f"{listing(headers) or 'none'}: save it as (rows, columns), with a name for each column"
        )
    return [
        Column(name, cells_of(path, key, cells), str(path))
        for name, cells in zip(headers, array.T, strict=True)
    ]


def require_rows(path: Path, key: str, shape: tuple[int, ...], other: str, rows: int) -> None:
    """Refuse an array that has not one row for each row of the array `other`."""
    if shape[:1] != (rows,):
        remedy = "transpose it" if rows in shape else "give both the same rows, as (rows, columns)"
        raise CorrdisError(
            f"{path}: array {key!r} has shape {shape} but {other!r} has {rows:,} rows: {remedy}"
        )
