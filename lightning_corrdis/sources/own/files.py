"""A user's rows, as image files or stacked in an array: check them, and read a few at a time."""

import hashlib
import math
import os
import re
import unicodedata
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from lightning_corrdis.arrays import Array
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.io import pixels
from lightning_corrdis.io.archives import MAX_ROWS, Archive, Loaded
from lightning_corrdis.io.cache import recall, stamp
from lightning_corrdis.io.pixels import Framing, Size, sides
from lightning_corrdis.io.tables import TABLE_SUFFIXES, natural_key
from lightning_corrdis.sources.base import hashes
from lightning_corrdis.sources.overview import SHEET_ENDING, is_sheet
from lightning_corrdis.text.phrases import listing

# The last four cannot be decoded. They are listed so that they are named, not passed over.
IMAGE_SUFFIX = re.compile(r"\.(png|jpe?g|jfif|bmp|gif|tiff?|webp|p[bgpn]m|hei[cf]|dcm|exr)$", re.I)
MAX_FEATURES = 100_000

_RESIZED_VALUES = 2**22
_MOST_TABLES = 10_000
"""Past this, text files are passed over: they are captions or boxes, one for each image."""
_PIXELS_WORTH_THREADS = 128 * 128


def list_folder(folder: Path) -> tuple[Array, list[Path]]:
    """The images under a folder, relative to it and in natural order, and the tables."""
    tables: list[Path] = []
    try:
        names = list(islice(_walk(folder, "", {folder}, tables), MAX_ROWS + 1))
        paths = np.array(sorted(names, key=lambda name: f"{natural_key(name)}\t{name}"), "T")
    except OSError as error:
        raise CorrdisError(f"cannot list {error.filename} ({error.strerror}): mend that") from error
    except UnicodeEncodeError as error:
        raise CorrdisError(f"the name {error.object!a} is not UTF-8: rename that file") from error
    if not 0 < len(paths) <= MAX_ROWS:
        raise CorrdisError(
            f"{folder} holds {'too many' if names else 'no'} images in {pixels.FORMATS}: "
            f"give a folder with 1 to {MAX_ROWS:,}, or a file of arrays"
        )
    return paths, sorted(tables)


def _walk(folder: Path, prefix: str, above: set[Path], tables: list[Path]) -> Iterator[str]:
    with os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name.lower()
            if name.startswith((".", "~$", "__macosx")):
                continue
            if entry.is_dir():
                if (real := Path(entry).resolve()) not in above:
                    yield from _walk(Path(entry), f"{prefix}{entry.name}/", above | {real}, tables)
            elif IMAGE_SUFFIX.search(name):
                if not (name.endswith(SHEET_ENDING) and is_sheet(Path(entry))):
                    yield prefix + entry.name
            elif name.endswith((".txt", ".json")):
                tables += [Path(entry)] if len(tables) < _MOST_TABLES else []
            elif name.endswith((*TABLE_SUFFIXES, ".xlsx")):
                tables.append(Path(entry))


class Folder:
    """Image files in a given order.

    Attributes:
        paths: Each image's path, relative to the folder.
        key: Names the conversion in the cache, and changes when any of the files does.
        content: What stands for all the files' names and bytes, wherever they lie.
        levels: Black and white, by the kind of number that the images are stored as.
    """

    def __init__(self, path: Path, paths: Array, cache: Path, legacy: bool = False) -> None:
        self.path, self.paths = path, paths
        self.key = f"{path.name[:40]}-{self._stamp()}"
        survey = recall(cache / "converted" / f"{self.key}.v2.npz", self._survey)
        self.content: bytes = survey["content"].item().encode()
        self._channels, self._large = int(survey["channels"]), bool(survey["large"])
        self.levels: dict[str, pixels.Range] = {"8-bit": (0, int(survey["white"])), "deep": (0, 1)}
        if (deep := np.isfinite(survey["extremes"][:, 0])).any():
            self.levels["deep"] = pixels.dataset_range(
                str(path), survey["extremes"][deep], bool(survey["floats"]), paths[deep], legacy
            )

    def shape(self, size: Size) -> tuple[int, ...]:
        """(channels, height, width) at a size."""
        return self._channels, *sides(size)

    @cached_property
    def identities(self) -> Array:
        """A hash of each image's path in the folder."""
        return hashes(unicodedata.normalize("NFC", path).encode() for path in self.paths)

    def blocks(self, size: Size | None, framing: Framing = "stretch") -> Iterator[Array]:
        """Uint8 images (n, height, width, channels) at a size, or singly at their own."""
        faults: dict[str, CorrdisError] = {}
        load = partial(self._load, size=size, framing=framing, faults=faults)
        threads = min(8, os.cpu_count() or 1)
        step = 256 if size else 2 * threads
        with ThreadPoolExecutor(threads) as pool:
            for start in range(0, len(self.paths), step):
                names = self.paths[start : start + step].tolist()
                pictures = list(pool.map(load, names) if self._large else map(load, names))
                if not faults:
                    yield from [np.concatenate(pictures)] if size else pictures
        _report(faults)

    def _load(
        self, name: str, size: Size | None, framing: Framing, faults: dict[str, CorrdisError]
    ) -> Array:
        try:
            block = pixels.read_picture(self.path / name, size)[None]
        except CorrdisError as fault:
            faults[name] = fault
            return np.empty(0)
        levels = self.levels[pixels.kind_of(block.dtype)]
        return pixels.convert(block, levels, size, framing, self._channels)

    def _stamp(self) -> str:
        digest = hashlib.sha256(os.fsencode(self.path))
        for name in self.paths:
            try:
                status = os.stat(f"{self.path}/{name}")  # noqa: PTH116 (it is three times as fast)
            except OSError as error:
                raise CorrdisError(
                    f"cannot read {error.filename} ({error.strerror}): restore it, or delete it"
                ) from error
            digest.update(f"\0{name} {status.st_size} {status.st_mtime_ns}".encode())
        return digest.hexdigest()[:12]

    def _survey(self) -> dict[str, Any]:
        """Open every file, and decode those whose range is in doubt."""
        found: dict[str, Any] = {"channels": 1, "large": False, "white": 1, "floats": False}
        extremes = np.full((len(self.paths), 2), np.nan)
        faults, content = {}, hashlib.sha256()
        for row, name in enumerate(tqdm(self.paths, "Checking images", delay=1, mininterval=1)):
            try:
                with pixels.open_picture(self.path / name) as image:
                    with (self.path / name).open("rb") as file:
                        content.update(unicodedata.normalize("NFC", name).encode())
                        content.update(hashlib.file_digest(file, "sha256").digest())
                    found["large"] |= image.width * image.height >= _PIXELS_WORTH_THREADS
                    found["floats"] |= image.mode == "F"
                    if not pixels.is_grey(image):
                        found["channels"] = 3
                    if pixels.is_deep(image):
                        extremes[row] = (values := np.asarray(image)).min(), values.max()
                        if not np.isfinite(extremes[row]).all():
                            raise ValueError("it has pixels that are NaN or infinite")
                    elif found["white"] == 1 and pixels.pixels_of(image).max() > 1:
                        found["white"] = 255
            except CorrdisError as fault:
                faults[name] = fault
        _report(faults)
        return found | {"extremes": extremes, "content": content.hexdigest()}


class Stack:
    """One array of an archive, which is read a block at a time.

    Args:
        archive: The file, or the arrays in memory.
        array: The array's name.
        cache: Where what was learned of the array is kept.
        layout: `channels_first` or `channels_last`, for a shape that allows both.
        levels: The values of black and white, where they are known.
        legacy: Accept an image that dims the others, for a run of an earlier release.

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
        legacy: bool = False,
    ) -> None:
        self.name, self._archive, self._array = archive.name, archive, array
        self._cache, self._levels, self._legacy = cache, levels, legacy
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
        # An earlier release may have cached a MATLAB file with its axes reversed.
        variant = "-chw" * self._first + "-loaded" * isinstance(archive, Loaded)
        self.key = stamp(archive.files) + variant if archive.files else None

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
        if (levels := self._levels) is None:
            extremes, floats = self._survey["extremes"], self._dtype.kind == "f"
            masks = not self._legacy and np.quantile(extremes[:, 1], 0.75) <= 1
            if self._dtype != np.uint8:
                levels = pixels.dataset_range(self.name, extremes, floats, legacy=self._legacy)
            else:
                if masks:
                    pixels.refuse_wild(self.name, extremes, floats)
                levels = 0, 255 if extremes.max() > 1 else 1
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
                flat, rows = block.reshape(len(block), -1), slice(start, start + len(block))
                extremes[rows, 0], extremes[rows, 1] = flat.min(axis=1), flat.max(axis=1)
                identities[rows] = hashes(row.tobytes() for row in flat)
                progress.update(len(block))
                start = rows.stop
        if not (finite := (abs(extremes) < np.finfo(np.float32).max).all(axis=1)).all():
            raise CorrdisError(
                f"{self.name}: row {finite.argmin()} (counted from 0) has values that are NaN or "
                "infinite: fill them in, or leave the row out"
            )
        return {"extremes": extremes, "identities": identities}


def _report(faults: dict[str, CorrdisError]) -> None:
    """Name all the files that cannot be read, with the cause of the first."""
    if faults:
        first, *others = sorted(faults)
        raise CorrdisError(f"{faults[first]}" + f"; so too {listing(others, 5)}" * bool(others))
