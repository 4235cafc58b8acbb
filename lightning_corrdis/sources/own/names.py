"""Join tables of labels, and lists of pairs, to images by the names that they give them."""

import unicodedata
import warnings
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.factors.splits import parts_named
from lightning_corrdis.io.tables import (
    column_error,
    is_number,
    numbers,
    read_table,
    roles_of,
    texts,
)
from lightning_corrdis.io.tables.reading import unpacked
from lightning_corrdis.sources.base import Source
from lightning_corrdis.sources.own.files import IMAGE_SUFFIX, Folder
from lightning_corrdis.text.phrases import listing, quoted


class Listing(NamedTuple):
    """The rows of some tables, end to end, that name an image.

    Attributes:
        images: Each row's image, as its place among the folder's.
        table: The other columns of those rows.
        parts: Each row's part, if the tables are named after parts as `train.csv` is; else empty.
        files: The tables.
        notes: Sentences on how they were joined.
    """

    images: IntArray
    table: pd.DataFrame
    parts: IntArray
    files: list[Path]
    notes: list[str]


class Finder:
    """Finds images by their paths, by the ends of them, or by longer paths that end in them.

    >>> Finder(np.array(["cats/007.png", "dogs/007.png"])).matches("C:/pets/Dogs/007.PNG")
    [1]
    """

    def __init__(self, paths: Array) -> None:
        self.paths = paths
        keys = [_key(path) for path in paths]
        self._order = sorted(range(len(keys)), key=keys.__getitem__)
        self._keys = sorted(keys)

    def matches(self, name: str) -> list[int]:
        """The images that fit a name best. Letter case counts only in a tie."""
        key = _key(name)
        found = self._between(key, key[:-1] + "0", name)  # 0 is the character after the slash.
        while not found and (key := key[: key.rfind("/", 0, -1) + 1]):
            found = self._between(key, key + "\0", name)
        if len(found) < 2:
            return found
        exact = [i for i in found if name in (p := self.paths[i], IMAGE_SUFFIX.sub("", p))]
        return exact or sorted(found)

    def share(self, column: pd.Series) -> float:
        """The different images that a sample of a column's cells name, for each cell."""
        sample = texts(column.iloc[:: max(1, len(column) // 2000)])
        return len({found[0] for found in map(self.matches, {*sample}) if found}) / len(sample)

    def rows(self, column: pd.Series) -> IntArray:
        """The image that each cell names, or -1 where there is none."""
        rows = np.full(len(column), -1)
        for row, found in enumerate(map(self.matches, texts(column))):
            if len(found) > 1:
                images = listing([self.paths[i] for i in found], 3)
                raise column_error(column, f"which may be {images}: write its whole path", row)
            rows[row] = found[0] if found else -1
        return rows

    def naming_column(self, table: pd.DataFrame) -> str | None:
        """The column that names the images. Of two with file names, as of masks, the first.

        Any numbers may happen to count as the files do, so they come after text, an index comes
        last, and neither stands in for file names that are not found.
        """
        roles = roles_of(table)
        first = {name: "".join(texts(table[name].iloc[:1])) for name in table}
        worded = [name for name in table if not is_number(first[name])]
        files = [name for name in table if roles[name] == "file" and "://" not in first[name]]
        shares = {name: self.share(table[name]) for name in (worded if files else table)}
        ranks = {
            name: (name in worded, roles[name] != "index", roles[name] == "id", share)
            for name, share in shares.items()
            if 2 * share > max(shares.values())
        }
        if not ranks or ranks.keys() & files:
            return next(iter([name for name in files if name in ranks] or files), None)
        key, *rivals = (name for name in ranks if ranks[name] == max(ranks.values()))
        for rival in rivals:
            if (self.rows(table[rival]) != self.rows(table[key])).any():
                problem = f"may name the images, and so may {key!r}: write names with their suffix"
                raise column_error(table[rival], problem)
        return key

    def _between(self, low: str, high: str, name: str) -> list[int]:
        """The images in a range of keys. A name with a suffix must be the file's whole name."""
        found = self._order[bisect_left(self._keys, low) : bisect_left(self._keys, high)]
        if found and IMAGE_SUFFIX.search(name):
            file = _steps(name)[-1]
            return [i for i in found if _steps(self.paths[i])[-1] == file]
        return found


def join(tables: Mapping[Path, pd.DataFrame], folder: Path, finder: Finder) -> Listing:
    """Join tables to the images. With no table, every image gets a row without columns."""
    files, parts = list(tables), np.zeros(0, int)
    if not tables:
        images = np.arange(len(finder.paths))
        return Listing(images, pd.DataFrame(index=images), parts, [], [])
    keys, found, rests = zip(*(_join(f, tables[f], folder, finder) for f in files), strict=True)
    images, table = np.concatenate(found), rests[0]
    shown = listing([rest.attrs["file"] for rest in rests], 3)
    if len(files) > 1:
        if (uses := np.bincount(images)).max() > 1:
            twice = quoted(finder.paths[uses.argmax()])
            raise CorrdisError(f"several of {shown} name {twice}: keep one row for each image")
        table = pd.concat(r.set_axis(r.index.astype(str) + f" of {r.attrs['file']}") for r in rests)
        table.attrs["file"] = str(folder)
        named = parts_named(file.stem for file in files)
        if None not in named.values():
            parts = np.repeat(np.array([named[file.stem] for file in files]), [*map(len, found)])
    note = f"The labels come from {shown}, joined on {quoted(keys[0])}."
    return Listing(images, table, parts, files, [note])


def read_pairs(path: str | Path, source: Source) -> IntArray:
    """The source's rows (pairs, 2) that a table pairs up.

    Args:
        path: Two columns, with or without a header, of file names or of row numbers from 0.
        source: The images.
    """
    files = getattr(source, "files", None)
    finder = Finder(files.paths if isinstance(files, Folder) else np.array([], "T"))

    def is_data(top: list[str]) -> bool:
        named = names_image(top) or any(is_number(cell) or finder.matches(cell) for cell in top)
        return named and top[0] not in ("", "#")

    table = _two_columns(read_table(Path(path).expanduser(), is_data=is_data))
    by_name = len(finder.paths) and not _holds_row_numbers(table, finder)
    rows = np.stack([finder.rows(c) if by_name else numbers(c) for _, c in table.items()], axis=1)
    for row, side in np.argwhere(~np.isin(rows, np.arange(len(source))))[:1]:
        remedy = "mend the name" if by_name else f"give row numbers from 0 to {len(source) - 1}"
        problem = f"but {source.name} has no such image: {remedy}"
        raise column_error(table.iloc[:, side], problem, row)
    if (same := rows[:, 0] == rows[:, 1]).any():
        problem = f"paired with itself, as in {same.sum():,} rows: such pairs teach nothing"
        error = column_error(table.iloc[:, 0], problem, int(same.argmax()))
        warnings.warn(str(error), CorrdisWarning, stacklevel=2)
    return rows.astype(np.int64)


def names_image(cells: Iterable[str]) -> bool:
    """Whether one of a row's cells ends as the name of an image does, so that it is no header."""
    return any(map(IMAGE_SUFFIX.search, cells))


def _join(
    file: Path, table: pd.DataFrame, folder: Path, finder: Finder
) -> tuple[str, IntArray, pd.DataFrame]:
    """A table's column of names, the images that it names, and the rest of their rows."""
    if names_image(table.columns):
        raise CorrdisError(f"{file} has no header: add one, such as file,shape,size")
    best = None
    for places, near in _scopes(file, folder, finder):
        if (key := near.naming_column(table)) is not None:
            share = near.share(table[key])
            best = best if best and best[0] >= share else (share, key, places, near)
            if share == 1:
                break
    if best is None:
        raise CorrdisError(
            f"{table.attrs['file']}: none of the columns {listing([*table])} names the images: "
            f"add one with names such as {quoted(finder.paths[0])}, or pass --data.labels none"
        )
    _, key, places, near = best
    rows = near.rows(table[key])
    absent = rows < 0
    fault = f"but {folder} has no such image ({absent.sum():,} rows in all)"
    if absent.all():
        raise column_error(table[key], f"{fault}: add the images, or mend the names", 0)
    if absent.any():
        error = column_error(table[key], f"{fault}: such rows are left out", int(absent.argmax()))
        warnings.warn(str(error), CorrdisWarning, stacklevel=2)
    if (again := pd.Series(rows).duplicated().to_numpy() & ~absent).any():
        problem = "which an earlier row names too: keep one row for each image"
        raise column_error(table[key], problem, int(again.argmax()))
    return key, places[rows[~absent]], table[~absent].drop(columns=key)


def _scopes(file: Path, folder: Path, finder: Finder) -> Iterable[tuple[IntArray, Finder]]:
    """Where to look. `train.csv` and `train/metadata.csv` name the images under `train/` first."""
    for near in (unpacked(file).absolute().with_suffix(""), file.absolute().parent):
        if folder in near.parents:
            prefix = f"{near.relative_to(folder).as_posix()}/"
            if len(places := np.flatnonzero(np.strings.startswith(finder.paths, prefix))):
                yield places, Finder(np.strings.replace(finder.paths[places], prefix, "", 1))
    yield np.arange(len(finder.paths)), finder


def _two_columns(table: pd.DataFrame) -> pd.DataFrame:
    """The columns of the pairs, without an index, and without the header 0,1 above file names."""
    roles = roles_of(table)
    files = [name for name in table if roles[name] == "file"]
    if len(files) == 2:
        return table[files].iloc[int([*map(str, table[files].iloc[0])] == ["0", "1"]) :]
    if table.shape[1] == 2 + (roles[table.columns[0]] in ("index", "id")) or table.shape[1] == 2:
        return table.iloc[:, -2:]
    raise CorrdisError(
        f"{table.attrs['file']} has the columns {listing([*table])}: "
        "give --data.image_pairs exactly two, of file names or row numbers"
    )


def _holds_row_numbers(table: pd.DataFrame, finder: Finder) -> bool:
    """Whether the cells count rows. Files may have numbers for names too."""
    cells = sorted({cell for name in table for cell in texts(table[name])} - {""})
    if all(name.casefold().startswith("row") for name in table):
        return all(map(is_number, cells))
    if not all(map(is_number, cells)) or any(c.isdigit() and c != str(int(c)) for c in cells):
        return False
    for cell in filter(str.isdigit, cells):
        if finder.matches(cell) not in ([], [int(cell)]):
            raise CorrdisError(
                f"{table.attrs['file']}: {cell} may be a row number or the name of another image: "
                "write names with their suffix, or head the columns row_a,row_b"
            )
    return True


def _steps(path: str) -> list[str]:
    folded = unicodedata.normalize("NFKC", path).casefold().replace("\\", "/")
    return [step for step in folded.split("/") if step not in ("", ".")] or [""]


def _key(path: str) -> str:
    """A path backwards, without its suffix and the zeros that a spreadsheet drops from 007.

    >>> _key("Pets/dogs/007.png")
    '7/dogs/pets/'
    """
    *folders, file = _steps(path)
    stem = IMAGE_SUFFIX.sub("", file)
    return "/".join([stem.lstrip("0") or "0" if stem.isdigit() else stem, *folders[::-1], ""])
