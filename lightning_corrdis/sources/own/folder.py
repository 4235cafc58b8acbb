"""Image files under a folder: check them, and decode them a few at a time."""

import hashlib
import json
import math
import os
import struct
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from tqdm import tqdm

from lightning_corrdis.arrays import Array
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.pixels import (
    FORMAT,
    MAX_PIXELS,
    Range,
    is_deep,
    is_grey,
    pixels_of,
    to_uint8,
    value_range,
)
from lightning_corrdis.io.resize import resize
from lightning_corrdis.io.quoting import listing
from lightning_corrdis.sources.cache import make_once

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, struct.error, Image.DecompressionBombError)
_FILES_AT_ONCE = 256
_PIXELS_WORTH_THREADS = 128 * 128
_MOST_THREADS = 8


@dataclass
class _Survey:
    """What all the files together say about how to read each.

    Attributes:
        channels: 3 if any image has colour, else 1.
        pixels: The pixels of the largest image.
        white: White in the 8-bit files: 1 if none of them holds more, else 255.
        deep: Black and white in the 16-bit and float files.
    """

    channels: int = 1
    pixels: int = 0
    white: int = 1
    deep: Range = (0, 1)


class _UnreadableError(Exception):
    """One file's fault. They are gathered, so that one message names all the files."""


class Folder:
    """Image files in a given order.

    Attributes:
        paths: Each image's path, relative to the folder.
        channels: 1 or 3.
        key: Names the conversion in the cache, and changes when any of the files does.
    """

    def __init__(self, path: Path, paths: Array, cache: Path) -> None:
        self.path, self.paths = path, paths
        self.key = f"{path.name[:40]}-{self._digest()}"
        self._survey = self._recall(cache / "converted" / f"{self.key}.v{FORMAT}.json")
        self.channels = self._survey.channels

    def __len__(self) -> int:
        return len(self.paths)

    def blocks(self, side: int) -> Iterator[Array]:
        """The images as uint8 (n, side, side, channels)."""
        faults: dict[str, str] = {}
        load = partial(self._load, side=side, faults=faults)
        with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as pool:
            large = self._survey.pixels >= _PIXELS_WORTH_THREADS
            for start in range(0, len(self), _FILES_AT_ONCE):
                names = self.paths[start : start + _FILES_AT_ONCE].tolist()
                yield np.stack(list(pool.map(load, names) if large else map(load, names)))
        self._report(faults)

    def _digest(self) -> str:
        digest = hashlib.sha256(os.fsencode(self.path))
        for name in self.paths:
            try:
                status = os.stat(f"{self.path}/{name}")  # noqa: PTH116
            except OSError as error:
                raise CorrdisError(
                    f"cannot read {error.filename} ({error.strerror}): restore it, or delete it"
                ) from error
            digest.update(f"\0{name} {status.st_size} {status.st_mtime_ns}".encode())
        return digest.hexdigest()[:12]

    def _recall(self, record: Path) -> _Survey:
        def write(partial: Path) -> None:
            partial.write_text(json.dumps(asdict(self._look())), encoding="utf-8")

        make_once(record, 1000, write)
        try:
            return _Survey(**json.loads(record.read_bytes()))
        except (ValueError, TypeError) as error:
            raise CorrdisError(f"{record} is damaged: delete it, and it is made again") from error

    def _look(self) -> _Survey:
        """Open every file, and decode those whose range is in doubt."""
        survey, faults = _Survey(), {}
        low, high, floats = math.inf, -math.inf, False
        for name in tqdm(self.paths, "Checking images", unit=" files", delay=1, mininterval=1):
            try:
                with self._open(name) as image:
                    survey.pixels = max(survey.pixels, image.width * image.height)
                    if not is_grey(image):
                        survey.channels = 3
                    if is_deep(image):
                        values = np.asarray(image)
                        if not np.isfinite(values).all():
                            raise _UnreadableError("it has pixels that are NaN or infinite")
                        low, high = min(low, float(values.min())), max(high, float(values.max()))
                        floats |= image.mode == "F"
                    elif survey.white == 1 and pixels_of(image).max() > 1:
                        survey.white = 255
            except _UnreadableError as fault:
                faults[name] = str(fault)
        self._report(faults)
        if low <= high:
            survey.deep = value_range(self.path, low, high, floats)
        return survey

    def _load(self, name: str, side: int, faults: dict[str, str]) -> Array:
        shape = (side, side, self.channels)
        try:
            with self._open(name) as image:
                # A JPEG can be decoded at a fraction of its size, for a fraction of the work.
                image.draft(None, (4 * side, 4 * side))
                ImageOps.exif_transpose(image, in_place=True)
                black, white = self._survey.deep if is_deep(image) else (0, self._survey.white)
                values = pixels_of(image)
        except _UnreadableError as fault:
            faults[name] = str(fault)
            return np.zeros(shape, np.uint8)
        return np.broadcast_to(resize(to_uint8(values, (black, white))[None], side)[0], shape)

    @contextmanager
    def _open(self, name: str) -> Iterator[Image.Image]:
        try:
            # Given a path, Pillow maps an uncompressed TIFF, and scrambles one that is rotated.
            with (
                open(f"{self.path}/{name}", "rb") as file,  # noqa: PTH123
                Image.open(file, formats=_FORMATS) as image,
            ):
                if image.width * image.height > MAX_PIXELS:
                    raise _UnreadableError(f"it has more than {MAX_PIXELS:,} pixels")
                yield image
        except UnidentifiedImageError as error:
            raise _UnreadableError("it is no PNG, JPEG, TIFF, BMP, GIF, WebP or PNM") from error
        except _DAMAGE as error:
            raise _UnreadableError(getattr(error, "strerror", None) or error) from error

    def _report(self, faults: dict[str, str]) -> None:
        if faults:
            first, *others = sorted(faults)
            more = f", nor {listing(others, 5)}" if others else ""
            raise CorrdisError(
                f"{self.path}: cannot read the image {first!r} ({faults[first]}){more}: "
                "replace each, or delete it and its label"
            )
