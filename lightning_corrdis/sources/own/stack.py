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
from lightning_corrdis.io.archives import Archive
from lightning_corrdis.io.pixels import (
    FORMAT,
    MAX_IMAGES,
    MAX_PIXELS,
    Range,
    kind_of,
    to_uint8,
    value_range,
)
from lightning_corrdis.io.resize import Framing, Size, resize, sides
from lightning_corrdis.io.tables.cells import array_row
from lightning_corrdis.sources.base import hashes
from lightning_corrdis.sources.cache import recall, stamp
from lightning_corrdis.text.phrases import quoted

MAX_FEATURES = 100_000

_RESIZED_VALUES = 2**22
_CHANNELS_FIRST = {
    **dict.fromkeys(("channels_first", "first", "nchw", "chw"), True),
    **dict.fromkeys(("channels_last", "last", "nhwc", "hwc"), False),
}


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
        levels: Range | None = None,
    ) -> None:
        self.name, self._archive, self._array = archive.name, archive, array
        self._cache, self._levels = cache, levels
        self._stored, self._dtype = archive.header(array)
        found = f"{self.name}: array {array!r} has shape {self._stored}"
        self._check(found)
        self._first = channels_first(found, self._stored, layout)
        self.key = stamp(archive.files) + "-chw" * self._first if archive.files else None

    def __len__(self) -> int:
        return self._stored[0]

    @property
    def size(self) -> tuple[int, ...]:
        """The (height, width) at which the images are stored."""
        return self._stored[2:] if self._first else self._stored[1:3]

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

    @property
    def levels(self) -> dict[str, Range]:
        """Black and white, under the kind of number that the images are stored as."""
        if len(self._stored) == 2:
            return {}
        if (levels := self._levels) is None:
            low, high = self._survey["range"].tolist()
            levels = value_range(self.name, low, high, floats=self._dtype.kind == "f")
        return {kind_of(self._dtype): levels}

    def blocks(self, size: Size | None, framing: Framing = "stretch") -> Iterator[Array]:
        """Uint8 images (n, height, width, channels), at a size or their own; or float32 vectors."""
        if len(self._stored) == 2:
            self._survey  # noqa: B018 (it refuses what is not finite)
            yield from map(self._single, self._archive.blocks(self._array))
            return
        (levels,) = self.levels.values()
        step = max(1, _RESIZED_VALUES // math.prod(self.shape(size or 1)))
        for block in self._archive.blocks(self._array):
            if block.ndim == 3:
                block = block[..., None]
            elif self._first:
                block = block.transpose(0, 2, 3, 1)
            for part in np.split(to_uint8(block, levels), range(step, len(block), step)):
                yield part if size is None else resize(part, size, framing)

    def _single(self, block: Array) -> Array:
        """Vectors as 32-bit floats, with a warning where those are too coarse for a feature."""
        if block.dtype == np.float32:
            return block.copy()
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
        return recall(self._cache / "converted" / f"{self.key}.v{FORMAT}.npz", self._look)

    def _look(self) -> dict[str, Array]:
        """Read every row once, for the range of the values and each row's hash."""
        low, high = math.inf, -math.inf
        identities: list[Array] = []
        with tqdm(total=len(self), desc="Checking", unit=" rows", delay=1, mininterval=1) as bar:
            for block in self._archive.blocks(self._array):
                least, most = float(block.min()), float(block.max())
                if not abs(least) + abs(most) < (largest := float(np.finfo(np.float32).max)):
                    sound = (abs(block) < largest / 2).reshape(len(block), -1).all(axis=1)
                    row = sum(map(len, identities)) + int(sound.argmin())
                    raise CorrdisError(
                        f"{self.name}: {array_row(row)} has values that are NaN or infinite: "
                        "fill them in, or leave the row out"
                    )
                low, high = min(low, least), max(high, most)
                identities.append(hashes(row.tobytes() for row in block))
                bar.update(len(block))
        if self._dtype == np.uint8 and high > 1:
            high = 255
        return {"range": np.array([low, high]), "identities": np.concatenate(identities)}

    def _check(self, found: str) -> None:
        shape = self._stored
        if self._dtype.kind not in "biuf":
            raise CorrdisError(f"{found} and holds {self._dtype}: save the pixels as numbers")
        if len(shape) not in (2, 3, 4) or 0 in shape:
            raise CorrdisError(
                f"{found}: save it as (rows, features), or as (rows, height, width) with any "
                "channels first or last"
            )
        most = MAX_FEATURES if len(shape) == 2 else MAX_PIXELS
        if len(self) > MAX_IMAGES or math.prod(sorted(shape[1:])[-2:]) > most:
            raise CorrdisError(
                f"{found}, past the limits of {MAX_IMAGES:,} rows and {most:,} values in each: "
                "keep fewer or smaller rows"
            )


def channels_first(found: str, shape: tuple[int, ...], layout: str | None) -> bool:
    """Whether a stack of images has its channels first. `found` starts any error's message."""
    chosen = _CHANNELS_FIRST.get(layout.casefold().replace("-", "_")) if layout else None
    if layout and chosen is None:
        raise CorrdisError(
            f"--data.layout is {quoted(layout)}: choose channels_first or channels_last"
        )
    if len(shape) < 4:
        return False
    possible = [
        first
        for first, axis in ((True, 1), (False, 3))
        if shape[axis] <= 4 and chosen in (None, first)
    ]
    if not possible:
        remedy = "check --data.layout" if layout else "save it as (rows, height, width, channels)"
        raise CorrdisError(f"{found}, without 1 to 4 channels where they belong: {remedy}")
    if len(possible) == 2:
        raise CorrdisError(
            f"{found}, so its channels may be first or last: "
            "pass --data.layout channels_first or channels_last"
        )
    return possible[0]
