"""Image files under a folder: check them, and decode them a few at a time."""

import hashlib
import math
import os
import struct
import unicodedata
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError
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
    upright,
    value_range,
)
from lightning_corrdis.io.resize import Framing, Size, resize, sides
from lightning_corrdis.sources.base import hashes
from lightning_corrdis.sources.cache import recall
from lightning_corrdis.text.phrases import listing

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
        content: A hash of all the files' names and bytes.
    """

    channels: int = 1
    pixels: int = 0
    white: int = 1
    deep: Range = (0, 1)
    content: str = ""


class _UnreadableError(Exception):
    """One file's fault. They are gathered, so that one message names all the files."""


class Folder:
    """Image files in a given order.

    Attributes:
        paths: Each image's path, relative to the folder.
        content: What stands for all the files, wherever they lie.
        key: Names the conversion in the cache, and changes when any of the files does.
    """

    def __init__(self, path: Path, paths: Array, cache: Path) -> None:
        self.path, self.paths = path, paths
        self.key = f"{path.name[:40]}-{self._digest()}"
        record = cache / "converted" / f"{self.key}.v{FORMAT}.npz"
        stored = recall(record, lambda: asdict(self._look()))
        self._survey = _Survey(**{name: value.tolist() for name, value in stored.items()})
        self.content = self._survey.content.encode()

    def __len__(self) -> int:
        return len(self.paths)

    def shape(self, size: Size) -> tuple[int, ...]:
        """(channels, height, width) at a size."""
        return self._survey.channels, *sides(size)

    @property
    def levels(self) -> dict[str, Range]:
        """Black and white, by the kind of number that the images are stored as."""
        black, white = self._survey.deep
        return {"8-bit": (0, self._survey.white), "deep": (black, white)}

    @cached_property
    def identities(self) -> Array:
        """A hash of each image's path in the folder."""
        return hashes(unicodedata.normalize("NFC", path).encode() for path in self.paths)

    def blocks(self, size: Size | None, framing: Framing = "stretch") -> Iterator[Array]:
        """Uint8 images (n, height, width, channels) at a size, or singly at their own."""
        faults: dict[str, str] = {}
        load = partial(self._load, size=size, framing=framing, faults=faults)
        threads = min(_MOST_THREADS, os.cpu_count() or 1)
        step = _FILES_AT_ONCE if size else 2 * threads
        with ThreadPoolExecutor(threads) as pool:
            large = self._survey.pixels >= _PIXELS_WORTH_THREADS
            for start in range(0, len(self), step):
                names = self.paths[start : start + step].tolist()
                pictures = list(pool.map(load, names) if large else map(load, names))
                if size is None:
                    self._report(faults)
                yield from [np.concatenate(pictures)] if size else pictures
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

    def _look(self) -> _Survey:
        """Open every file, and decode those whose range is in doubt."""
        survey, faults, content = _Survey(), {}, hashlib.sha256()
        low, high, floats = math.inf, -math.inf, False
        for name in tqdm(self.paths, "Checking images", unit=" files", delay=1, mininterval=1):
            try:
                with self._open(name, content.update) as image:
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
        survey.content = content.hexdigest()
        if low <= high:
            survey.deep = value_range(self.path, low, high, floats)
        return survey

    def _load(
        self, name: str, size: Size | None, framing: Framing, faults: dict[str, str]
    ) -> Array:
        """One image, as (1, height, width, channels)."""
        try:
            with self._open(name) as image:
                black, white = self._survey.deep if is_deep(image) else (0, self._survey.white)
                picture = to_uint8(upright(image, size), (black, white))[None]
        except _UnreadableError as fault:
            faults[name], picture = str(fault), np.zeros((1, 1, 1, 1), np.uint8)
        picture = picture if size is None else resize(picture, size, framing)
        return np.broadcast_to(picture, (*picture.shape[:3], self._survey.channels))

    @contextmanager
    def _open(
        self, name: str, note: Callable[[bytes], None] | None = None
    ) -> Iterator[Image.Image]:
        """An image file, whose name and content are first given to `note`."""
        try:
            # Given a path, Pillow maps an uncompressed TIFF, and scrambles one that is rotated.
            with open(f"{self.path}/{name}", "rb") as file:  # noqa: PTH123
                if note:
                    note(unicodedata.normalize("NFC", name).encode())
                    note(hashlib.file_digest(file, "sha256").digest())
                with Image.open(file, formats=_FORMATS) as image:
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
