"""List the images and tables under a folder, and find them by the names that people give them."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.pixels import MAX_IMAGES
from lightning_corrdis.io.tables.cells import TEXT, Column, from_text
from lightning_corrdis.io.tables.columns import SUFFIXES
from lightning_corrdis.io.tables.labelling import natural_key
from lightning_corrdis.text.phrases import listing

# The last four cannot be decoded. They are listed so that they are named, not passed over.
_SUFFIX = re.compile(r"\.(png|jpe?g|jfif|bmp|gif|tiff?|webp|p[bgpn]m|hei[cf]|dcm|exr)$", re.I)
_NO_LABELS = re.compile(r"(?i).*(pairs|readme|licen[sc]e|release_v).*|~\$.*")
_MOST_TABLES = 10_000
"""Past this, text files are passed over: they are captions or boxes, one for each image."""


def has_image_suffix(name: str) -> bool:
    """Whether a name ends as an image file's does."""
    return _SUFFIX.search(name) is not None


def list_folder(folder: Path) -> tuple[Array, list[Path]]:
    """The images under a folder, relative to it and in natural order, and the tables."""
    tables: list[Path] = []
    try:
        paths = _packed(islice(_walk(folder, "", {folder.resolve()}, tables), MAX_IMAGES + 1))
    except OSError as error:
        raise CorrdisError(f"cannot list {error.filename} ({error.strerror}): mend that") from error
    except UnicodeEncodeError as error:
        raise CorrdisError(
            f"{folder} holds {error.object!a}, whose name is not UTF-8: rename it"
        ) from error
    if len(paths) > MAX_IMAGES:
        raise CorrdisError(f"{folder} holds more than {MAX_IMAGES:,} images: keep fewer")
    if not len(paths):
        raise CorrdisError(
            f"{folder} holds no PNG, JPEG, TIFF, BMP, GIF, WebP or PNM images: "
            "give a folder that does, or a file of arrays"
        )
    return paths[np.argsort(_packed(f"{natural_key(path)}\t{path}" for path in paths))], sorted(
        tables
    )


def _walk(folder: Path, prefix: str, above: set[Path], tables: list[Path]) -> Iterator[str]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name.endswith(("__MACOSX", "-sheet.png")):
                continue
            if not entry.is_dir():
                if has_image_suffix(entry.name):
                    yield prefix + entry.name
                elif _is_table(entry.name, len(tables)):
                    tables.append(Path(entry))
            elif (target := Path(entry).resolve()) not in above:
                yield from _walk(Path(entry), f"{prefix}{entry.name}/", above | {target}, tables)


def _is_table(name: str, found: int) -> bool:
    name = name.lower()
    if name.endswith((".txt", ".json")) and found >= _MOST_TABLES:
        return False
    return name.endswith((*SUFFIXES, ".xlsx", ".json")) and not _NO_LABELS.fullmatch(name)


def _packed(texts: Iterator[str]) -> Array:
    """Text in one array, which takes a fraction of a list's memory."""
    pieces = [np.array([], TEXT)]
    while piece := list(islice(texts, 10_000)):
        pieces.append(np.array(piece, TEXT))
    return np.concatenate(pieces)


def absent(column: Column, rows: IntArray, where: str) -> CorrdisError:
    """The fault of a column in which `Finder.rows` found no image for some cells."""
    row, count = int(rows.argmin()), int((rows < 0).sum())
    return column.error(
        f"{column.shown(row)}, but there is no such image {where} ({count:,} "
        f"{'rows' if count > 1 else 'row'} in all): add the images, or delete the rows",
        row,
    )


def _parts(path: str) -> list[str]:
    folded = unicodedata.normalize("NFKC", path).casefold().replace("\\", "/")
    return [part for part in folded.split("/") if part not in ("", ".")] or [""]


def _bare(parts: list[str]) -> list[str]:
    """Without the suffix, and without the zeros that a spreadsheet drops from 007."""
    stem = _SUFFIX.sub("", parts[-1])
    return [*parts[:-1], stem.lstrip("0") if stem.isdigit() else stem or "/"]


class _Lookup:
    """Finds texts by a key. It holds their hashes, at 16 bytes each, where a dict takes 150."""

    def __init__(self, texts: Array, key: Callable[[str], str]) -> None:
        self._texts, self._key = texts, key
        hashes = np.fromiter((hash(key(text)) for text in texts), np.int64, len(texts))
        self._order = hashes.argsort(kind="stable")
        self._hashes = hashes[self._order]

    def __call__(self, key: str) -> list[int]:
        start = self._hashes.searchsorted(hash(key))
        stop = self._hashes.searchsorted(hash(key), "right")
        return [i for i in self._order[start:stop].tolist() if self._key(self._texts[i]) == key]


class Finder:
    """Finds images by their paths, by the ends of them, or by paths that end in them.

    >>> Finder(np.array(["cats/007.png", "dogs/007.png"], TEXT)).matches("C:/pets/Dogs/007.PNG")
    [1]
    """

    def __init__(self, paths: Array) -> None:
        self._paths = paths
        self._lookups: dict[tuple[int, bool], _Lookup] = {}

    def matches(self, name: str) -> list[int]:
        """The images that fit a name best. Case, suffix and leading zeros count only in a tie."""
        name = from_text(name)
        bare = not has_image_suffix(name)
        parts = _bare(_parts(name)) if bare else _parts(name)
        for depth in range(len(parts), 0, -1):
            found = self._lookup(depth, bare)("/".join(parts[-depth:]))
            if depth < len(parts):
                # The name has more folders. The image's must not contradict them.
                found = [i for i in found if self._paths[i].count("/") < depth]
            if len(found) > 1:
                exact = [i for i in found if name in (p := self._paths[i], _SUFFIX.sub("", p))]
                return exact or found
            if found:
                return found
        return []

    def rows(self, column: Column) -> IntArray:
        """The image that each cell names, or -1 where there is none."""
        rows = np.full(len(column), -1)
        for row, name in enumerate(column.cells):
            found = self.matches(str(name))
            if len(found) > 1:
                raise column.error(
                    f"{column.shown(row)}, which may be any of {self._listing(found)}: "
                    "write its whole path in the folder",
                    row,
                )
            rows[row] = found[0] if found else -1
        return rows

    def _listing(self, rows: Iterable[int]) -> str:
        return listing([self._paths[row] for row in rows], 3)

    def _lookup(self, depth: int, bare: bool) -> _Lookup:
        def key(path: str) -> str:
            return "/".join((_bare(_parts(path)) if bare else _parts(path))[-depth:])

        if (depth, bare) not in self._lookups:
            self._lookups[depth, bare] = _Lookup(self._paths, key)
        return self._lookups[depth, bare]
