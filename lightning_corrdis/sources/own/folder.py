"""Image files under a folder: list them, check them, and decode them a few at a time."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from lightning_corrdis.arrays import Array
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io import pixels
from lightning_corrdis.io.archives import MAX_ROWS
from lightning_corrdis.io.resize import Framing, Size, sides
from lightning_corrdis.io.tables import TABLE_SUFFIXES, natural_key
from lightning_corrdis.sources.base import hashes
from lightning_corrdis.sources.cache import recall
from lightning_corrdis.sources.overview import SHEET_ENDING, is_sheet
from lightning_corrdis.text.phrases import listing

# The last four cannot be decoded. They are listed so that they are named, not passed over.
IMAGE_SUFFIX = re.compile(r"\.(png|jpe?g|jfif|bmp|gif|tiff?|webp|p[bgpn]m|hei[cf]|dcm|exr)$", re.I)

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
                if (target := Path(entry).resolve()) not in above:
                    yield from _walk(
                        Path(entry), f"{prefix}{entry.name}/", above | {target}, tables
                    )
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

    def __init__(self, path: Path, paths: Array, cache: Path) -> None:
        self.path, self.paths = path, paths
        self.key = f"{path.name[:40]}-{self._stamp()}"
        survey = recall(cache / "converted" / f"{self.key}.v2.npz", self._survey)
        self.content: bytes = survey["content"].item().encode()
        self._channels, self._large = int(survey["channels"]), bool(survey["large"])
        self.levels: dict[str, pixels.Range] = {"8-bit": (0, int(survey["white"])), "deep": (0, 1)}
        if (deep := np.isfinite(survey["extremes"][:, 0])).any():
            self.levels["deep"] = pixels.dataset_range(
                str(path), survey["extremes"][deep], bool(survey["floats"]), paths[deep]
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


def _report(faults: dict[str, CorrdisError]) -> None:
    """Name all the files that cannot be read, with the cause of the first."""
    if faults:
        first, *others = sorted(faults)
        raise CorrdisError(f"{faults[first]}" + f"; so too {listing(others, 5)}" * bool(others))
