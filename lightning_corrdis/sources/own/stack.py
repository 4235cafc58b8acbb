"""Images or vectors that are stacked in one array."""

import math
import warnings
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
from tqdm import tqdm

from lightning_corrdis.arrays import Array
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.io import pixels
from lightning_corrdis.io.archives import MAX_ROWS, Archive
from lightning_corrdis.io.resize import Framing, Size, sides
from lightning_corrdis.sources.base import hashes
from lightning_corrdis.sources.cache import recall, stamp

MAX_FEATURES = 100_000

_RESIZED_VALUES = 2**22


class Stack:
    """One array of an archive, which is read a block at a time.

    Args:
        archive: The file, or the arrays in memory.
        array: The array's name.
        cache: Where what was learned of the array is kept.
        layout: `channels_first` or `channels_last`, for a shape that allows both.
        levels: The values of black and white, where they are known.

    Attributes:
        key: Names the conversion in the cache, and changes when the file does. `None` for an
            array in memory, which is converted in memory.
    """

    def __init__(
        self,
        archive: Archive,
        array: str,
        cache: Path,
        layout: str | None = None,
        levels: pixels.Range | None = None,
    ) -> None:
        self.name, self._archive, self._array = archive.name, archive, array
        self._cache, self._levels = cache, levels
        shape, self._dtype = archive.header(array)
        found = f"{self.name}: array {array!r}"
        if self._dtype.kind not in "biuf" or len(shape) not in (2, 3, 4) or 0 in shape:
            raise CorrdisError(
                f"{found} has shape {shape} and holds {self._dtype}: save numbers, as (rows, "
                "features) or as (rows, height, width) with any channels first or last"
            )
        most = MAX_FEATURES if len(shape) == 2 else pixels.MAX_PIXELS
        if shape[0] > MAX_ROWS or math.prod(sorted(shape[1:])[-2:]) > most:
            raise CorrdisError(
                f"{found} has shape {shape}, past the limits of {MAX_ROWS:,} rows and {most:,} "
                "values in each: keep fewer or smaller rows"
            )
        self._first = len(shape) == 4 and pixels.channels_first(
            found, shape, layout, "--data.layout "
        )
        self._stored = shape
        self.key = stamp(archive.files) + "-chw" * self._first if archive.files else None

    def shape(self, size: Size) -> tuple[int, ...]:
        """(channels, height, width) at a size, or (features,)."""
        if len(self._stored) == 2:
            return self._stored[1:]
        stored = 1 if len(self._stored) == 3 else self._stored[1 if self._first else 3]
        return 1 if stored < 3 else 3, *sides(size)

    @property
    def identities(self) -> Array:
        """A hash of each row's values, so that copies have the same."""
        return self._survey["identities"]

    @property
    def content(self) -> bytes:
        """What stands for all the values."""
        return self.identities.tobytes()

    @cached_property
    def levels(self) -> dict[str, pixels.Range]:
        """Black and white, under the kind of number that the images are stored as."""
        if len(self._stored) == 2:
            return {}
        if (levels := self._levels) is None and self._dtype == np.uint8:
            levels = 0, 255 if self._survey["extremes"].max() > 1 else 1
        elif levels is None:
            floats = self._dtype.kind == "f"
            levels = pixels.dataset_range(self.name, self._survey["extremes"], floats)
        return {pixels.kind_of(self._dtype): levels}

    def blocks(self, size: Size | None, framing: Framing = "stretch") -> Iterator[Array]:
        """Uint8 images (n, height, width, channels), at a size or their own; or float32 vectors."""
        if len(self._stored) == 2:
            self._survey  # noqa: B018 (it refuses what is not finite)
            yield from map(self._single, self._archive.blocks(self._array))
            return
        (levels,) = self.levels.values()
        step = max(1, _RESIZED_VALUES // math.prod(self.shape(size or 1)))
        for block in self._archive.blocks(self._array):
            block = block.transpose(0, 2, 3, 1) if self._first else block
            block = block[..., None] if block.ndim == 3 else block
            for start in range(0, len(block), step):
                yield pixels.convert(block[start : start + step], levels, size, framing)

    def _single(self, block: Array) -> Array:
        """Vectors as 32-bit floats, with a warning where those are too coarse for a feature."""
        single, exact = block.astype(np.float32), block.astype(np.float64)
        coarse = np.abs(single - exact).max(0) > exact.std(0) / 20
        if (lost := np.flatnonzero(coarse & (np.ptp(exact, axis=0) > 0))).size:
            warnings.warn(
                f"{self.name}: feature {lost[0]} (counted from 0) varies too little for its size, "
                "so 32-bit floats round it: subtract its mean",
                CorrdisWarning,
                stacklevel=1,
            )
        return single

    @cached_property
    def _survey(self) -> dict[str, Array]:
        if self.key is None:
            return self._look()
        return recall(self._cache / "converted" / f"{self.key}.v2.npz", self._look)

    def _look(self) -> dict[str, Array]:
        """Read every row once, for its hash and its least and greatest value."""
        count = self._stored[0]
        extremes, identities, start = np.empty((count, 2)), np.empty(count, "<u8"), 0
        with tqdm(total=count, desc="Checking", unit=" rows", delay=1, mininterval=1) as progress:
            for block in self._archive.blocks(self._array):
                rows, flat = (
                    slice(start, start := start + len(block)),
                    block.reshape(len(block), -1),
                )
                extremes[rows, 0], extremes[rows, 1] = flat.min(axis=1), flat.max(axis=1)
                identities[rows] = hashes(row.tobytes() for row in flat)
                progress.update(len(block))
        if not (finite := (abs(extremes) < np.finfo(np.float32).max).all(axis=1)).all():
            raise CorrdisError(
                f"{self.name}: row {finite.argmin()} (counted from 0) has values that are NaN or "
                "infinite: fill them in, or leave the row out"
            )
        return {"extremes": extremes, "identities": identities}
