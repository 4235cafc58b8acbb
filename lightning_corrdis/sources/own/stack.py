"""Images and factors held as arrays, in an npz or an HDF5 file."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from lightning_corrdis.arrays import Array
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.io.archives import Npz, columns_of, require_rows, require_small
from lightning_corrdis.io.pixels import (
    MAX_IMAGES,
    MAX_PIXELS,
    Range,
    to_uint8,
    value_range,
)
from lightning_corrdis.io.resize import resize
from lightning_corrdis.io.quoting import listing, quoted
from lightning_corrdis.io.tables.cells import Column, array_row
from lightning_corrdis.sources.cache import fingerprint

_BLOCK_VALUES = 2**20
_MAX_READ_BYTES = 500 * 10**6
_CHANNELS_FIRST = {
    **dict.fromkeys(("channels_first", "first", "nchw", "chw"), True),
    **dict.fromkeys(("channels_last", "last", "nhwc", "hwc"), False),
}


class Stack(ABC):
    """The array `images` of a file, which is read a block at a time.

    Attributes:
        channels: 1 or 3.
        key: Names the conversion in the cache, and changes when the file does.
    """

    def __init__(self, path: Path, layout: str | None) -> None:
        self.path = path
        self.shape, self.dtype = self._describe()
        self._require_images()
        self._first = _channels_first(path, self.shape, layout)
        stored = 1 if len(self.shape) == 3 else self.shape[1 if self._first else 3]
        self.channels = 1 if stored < 3 else 3
        self.key = fingerprint(path) + ("-chw" if self._first else "")

    def __len__(self) -> int:
        return self.shape[0]

    @abstractmethod
    def _keys(self) -> list[str]:
        """The names of the file's arrays, in lower case."""

    @abstractmethod
    def _describe(self) -> tuple[tuple[int, ...], np.dtype[Any]]:
        """The shape and type of `images`."""

    @abstractmethod
    def _read(self, key: str) -> Array:
        """A whole array."""

    @abstractmethod
    def _stream(self, step: int) -> Iterator[Array]:
        """The images as they are stored, at most `step` at a time."""

    def columns(self) -> list[Column]:
        """The file's factors, if it has any."""
        keys = self._keys()
        if "factors" not in keys:
            if others := [key for key in keys if key != "images"]:
                warnings.warn(
                    f"{self.path} has no array 'factors', so its images have no labels: "
                    f"if they are in {listing(others)}, save them under that name",
                    CorrdisWarning,
                    stacklevel=2,
                )
            return []
        factors = self._read("factors")
        require_rows(self.path, "factors", factors.shape, "images", len(self))
        names = self._read("factor_names") if "factor_names" in keys else None
        return columns_of(self.path, "factors", factors, names, "factor_")

    def blocks(self, side: int) -> Iterator[Array]:
        """The images as uint8 (n, side, side, channels)."""
        step = max(1, _BLOCK_VALUES // max(math.prod(self.shape[1:]), side * side))
        levels = self._levels(step)
        for block in self._stream(step):
            if block.ndim == 3:
                block = block[..., None]
            elif self._first:
                block = block.transpose(0, 2, 3, 1)
            yield resize(to_uint8(block, levels), side)

    def _levels(self, step: int) -> Range:
        low, high, row = math.inf, -math.inf, 0
        for block in self._stream(step):
            least, most = float(block.min()), float(block.max())
            if not math.isfinite(least + most):
                row += int(np.isfinite(block).reshape(len(block), -1).all(axis=1).argmin())
                raise CorrdisError(
                    f"{self.path}: the image in {array_row(row)} has pixels that are NaN or "
                    "infinite: mend it, or leave it out"
                )
            low, high, row = min(low, least), max(high, most), row + len(block)
            if self.dtype == np.uint8 and high > 1:
                return 0, 255
        return value_range(self.path, low, high, floats=self.dtype.kind == "f")

    def _require_images(self) -> None:
        found = f"{self.path}: array 'images' has shape {self.shape}"
        if self.dtype.kind not in "biuf":
            raise CorrdisError(f"{found} and holds {self.dtype}: save the pixels as numbers")
        if len(self.shape) not in (3, 4) or 0 in self.shape:
            raise CorrdisError(
                f"{found}: save it as (rows, height, width), with any channels first or last"
            )
        if len(self) > MAX_IMAGES or math.prod(sorted(self.shape[1:])[-2:]) > MAX_PIXELS:
            raise CorrdisError(
                f"{found}, past the limits of {MAX_IMAGES:,} images and {MAX_PIXELS:,} pixels "
                "in each: keep fewer or smaller images"
            )


def _channels_first(path: Path, shape: tuple[int, ...], layout: str | None) -> bool:
    chosen = _CHANNELS_FIRST.get(layout.casefold().replace("-", "_")) if layout else None
    if layout and chosen is None:
        raise CorrdisError(
            f"--data.layout is {quoted(layout)}: choose channels_first or channels_last"
        )
    if len(shape) == 3:
        return False
    possible = [
        first
        for first, axis in ((True, 1), (False, 3))
        if shape[axis] <= 4 and chosen in (None, first)
    ]
    found = f"{path}: array 'images' has shape {shape}"
    if not possible:
        remedy = "check --data.layout" if layout else "save it as (rows, height, width, channels)"
        raise CorrdisError(f"{found}, without 1 to 4 channels where they belong: {remedy}")
    if len(possible) == 2:
        raise CorrdisError(
            f"{found}, so its channels may be first or last: "
            "pass --data.layout channels_first or channels_last"
        )
    return possible[0]


class NpzStack(Stack):
    """Images in an npz file."""

    def _keys(self) -> list[str]:
        return list(Npz(self.path))

    def _describe(self) -> tuple[tuple[int, ...], np.dtype[Any]]:
        with Npz(self.path).open("images") as images:
            size = math.prod(images.shape) * images.dtype.itemsize
            if images.fortran_order and size > _MAX_READ_BYTES:
                raise CorrdisError(
                    f"{self.path}: array 'images' is in Fortran order, which cannot be read an "
                    "image at a time: save np.ascontiguousarray(images)"
                )
            return images.shape, images.dtype

    def _read(self, key: str) -> Array:
        return Npz(self.path).read(key)

    def _stream(self, step: int) -> Iterator[Array]:
        with Npz(self.path).open("images") as images:
            if images.fortran_order:
                whole = images.take(math.prod(self.shape)).reshape(self.shape, order="F")
                yield from np.split(whole, range(step, len(self), step))
                return
            for start in range(0, len(self), step):
                shape = (min(step, len(self) - start), *self.shape[1:])
                yield images.take(math.prod(shape)).reshape(shape)


class Hdf5Stack(Stack):
    """Images in an HDF5 file. `factor_names` may be a dataset or an attribute."""

    def _keys(self) -> list[str]:
        with self._entries() as entries:
            return list(entries)

    def _describe(self) -> tuple[tuple[int, ...], np.dtype[Any]]:
        with self._array("images") as images:
            return images.shape, images.dtype

    def _read(self, key: str) -> Array:
        with self._array(key) as array:
            require_small(self.path, key, array.shape, array.dtype)
            values = np.asarray(array[()])
        return _as_bytes(values)

    def _stream(self, step: int) -> Iterator[Array]:
        with self._array("images") as images:
            # Reading part of a compressed chunk inflates all of it, so read whole ones.
            chunk = (getattr(images, "chunks", None) or (1,))[0]
            most = _MAX_READ_BYTES // (math.prod(self.shape[1:]) * self.dtype.itemsize)
            span = max(1, min(most, max(chunk, step - step % chunk)))
            for start in range(0, len(self), span):
                block = images[start : start + span]
                yield from np.split(block, range(step, len(block), step))

    @contextmanager
    def _array(self, key: str) -> Iterator[Any]:
        with self._entries() as entries:
            if key not in entries or not getattr(entries[key], "shape", None):
                raise CorrdisError(
                    f"{self.path} has no array {key!r} at its top, where it has "
                    f"{listing(list(entries)) or 'nothing'}: save one dataset under that name"
                )
            yield entries[key]

    @contextmanager
    def _entries(self) -> Iterator[dict[str, Any]]:
        try:
            with h5py.File(self.path, "r") as file:
                entries = {key.casefold(): entry for key, entry in file.items()}
                for holder in (file, entries.get("factors")):
                    if holder is not None and "factor_names" in holder.attrs:
                        names = np.atleast_1d(holder.attrs["factor_names"])
                        entries.setdefault("factor_names", names)
                yield entries
        except OSError as error:
            cause = " ".join(str(error).split())
            raise CorrdisError(
                f"cannot read {self.path} as HDF5 ({cause}): close any program that is writing "
                "it, or save it again"
            ) from error


def _as_bytes(values: Array) -> Array:
    """Give HDF5's text of variable length, which arrives as objects, a fixed one."""
    if values.dtype.names:
        fields = [_as_bytes(values[name]) for name in values.dtype.names]
        kinds = [(name, f.dtype) for name, f in zip(values.dtype.names, fields, strict=True)]
        return np.rec.fromarrays(fields, kinds)
    if values.dtype != object:
        return values
    cells = [cell if isinstance(cell, bytes) else str(cell).encode() for cell in values.flat]
    return np.array(cells, bytes).reshape(values.shape)
