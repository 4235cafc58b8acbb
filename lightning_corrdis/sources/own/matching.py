"""Match the rows of tables of labels with the images in a folder."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.factors.splits import parts_named
from lightning_corrdis.io.tables import roles
from lightning_corrdis.io.tables.cells import TEXT, Column
from lightning_corrdis.io.tables.columns import read_table
from lightning_corrdis.sources.own.names import Finder, absent, has_image_suffix
from lightning_corrdis.text.phrases import listing, quoted

_SAMPLE = 200


@dataclass(frozen=True)
class Matched:
    """The rows of some tables that name an image.

    Attributes:
        images: Each row's image, as its place among the folder's.
        columns: The other columns of those rows.
        notes: Sentences on how they matched.
        tables: Their files.
        parts: Each row's part, where the tables are named after parts, as `train.csv` is.
    """

    images: IntArray = field(default_factory=lambda: np.zeros(0, int))
    columns: list[Column] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    tables: Sequence[Path] = ()
    parts: IntArray | None = None


def match_tables(
    tables: Sequence[Path], folder: Path, paths: Array, encoding: str | None
) -> Matched:
    """Join tables end to end. Each names the images in or below its own folder, if it has any."""
    each = []
    for table in tables:
        read = read_table(table, encoding=encoding)
        if any(map(has_image_suffix, read.names)):
            raise CorrdisError(
                f"{table}, line {read.header_line}: this row names an image, so the table has no "
                "header: add one, such as file,shape,size"
            )
        each.append(_match_nearby(read.columns, table, folder, paths))
    if len(each) < 2:
        return replace(each[0], tables=tables) if each else Matched()
    images, counts = np.concatenate([m.images for m in each]), [len(m.images) for m in each]
    if (uses := np.bincount(images)).max() > 1:
        raise CorrdisError(
            f"several of the tables {listing([*map(str, tables)])} name "
            f"{quoted(paths[uses.argmax()])}: keep one row for each image"
        )
    names = dict.fromkeys(column.name for matched in each for column in matched.columns)
    named = parts_named(table.stem for table in tables)
    parts = [named[table.stem] for table in tables]
    return Matched(
        images,
        [_joined(name, each, tables, str(folder)) for name in names],
        [f"The labels come from {listing([*map(str, tables)], 3)}."],
        tables,
        None if None in parts else np.repeat(np.array(parts), counts),
    )


def match(columns: list[Column], folder: Path, paths: Array) -> Matched:
    """Match one table's rows with the images. Rows that name no image are left out."""
    table, finder = columns[0].file, Finder(paths)
    key = _naming_column(columns, finder)
    if key is None:
        raise CorrdisError(
            f"{table}: none of the columns {listing([c.name for c in columns])} names the images: "
            f"add one with names such as {quoted(paths[0])}, or pass --data.labels none"
        )
    images, others = finder.rows(key), roles.without(columns, [key])
    if (images < 0).any():
        fault, found = absent(key, images, f"in {folder}"), np.flatnonzero(images >= 0)
        if not len(found):
            raise fault
        cause = str(fault).rpartition(": ")[0]
        warnings.warn(f"{cause}: such rows are left out", CorrdisWarning, stacklevel=2)
        images, key, others = images[found], key[found], [column[found] for column in others]
    if (uses := np.bincount(images)).max() > 1:
        first, second = np.flatnonzero(images == uses.argmax())[:2]
        raise key.error(
            f"names {quoted(paths[images[first]])} again, after {key.place(first)}: "
            "keep one row for each image",
            second,
        )
    name = f"column {quoted(key.name)}" if key.name else "first column"
    return Matched(
        images, others, [f"The labels come from {table}, whose {name} names the images."]
    )


def read_partition(table: Path, encoding: str | None) -> list[Column]:
    """A table of file names and parts. Of two columns, the second is the split, header or none."""
    read = read_table(table, lambda top: any(map(has_image_suffix, top)), encoding)
    *others, last = read.columns
    unnamed = len(others) == 1 and not roles.assign([last], (), None).splits
    return [*others, replace(last, name="split") if unnamed else last]


def _match_nearby(columns: list[Column], table: Path, folder: Path, paths: Array) -> Matched:
    """`train/metadata.csv` and `train.csv` both name the images under `train/` first."""
    for near in (table.absolute().with_suffix(""), table.absolute().parent):
        if near.is_relative_to(folder) and near != folder:
            prefix = f"{near.relative_to(folder).as_posix()}/"
            inside = np.flatnonzero(np.strings.startswith(paths, prefix))
            if not len(inside):
                continue
            for names in (np.strings.replace(paths[inside], prefix, "", 1), paths[inside]):
                finder = Finder(names)
                if any(share_found(column, finder) > 0.5 for column in columns):
                    matched = match(columns, near, names)
                    return replace(matched, images=inside[matched.images])
    return match(columns, folder, paths)


def _joined(name: str, each: Sequence[Matched], tables: Sequence[Path], file: str) -> Column:
    """The columns of one name, end to end, with empty cells for a table that lacks it."""
    pieces = [
        next((c for c in m.columns if c.name == name), None)
        or Column(name, np.full(len(m.images), "", TEXT), file)
        for m in each
    ]
    starts = np.cumsum([0, *map(len, pieces)])

    def place(row: int) -> str:
        which = int(starts.searchsorted(row, "right")) - 1
        return f"{tables[which]}, {pieces[which].place(row - starts[which])}"

    cells = np.concatenate([piece.cells.astype(TEXT) for piece in pieces])
    return Column(name, cells, file, place, pieces[0].decimal)


def share_found(column: Column, finder: Finder) -> float:
    """The share of a column's first cells that name an image which no earlier cell names."""
    sample = column.cells[:_SAMPLE]
    return len({found[0] for cell in sample if (found := finder.matches(str(cell)))}) / len(sample)


def _naming_column(columns: list[Column], finder: Finder) -> Column | None:
    """The column that names the images.

    An index may happen to count as the files do, in another order, so it is the last resort.
    """
    if files := [column for column in columns if roles.holds_file_names(column)]:
        usual = [c for c in files if roles.is_id(c) and share_found(c, finder)]
        return max(usual or files, key=lambda column: share_found(column, finder) > 0.5)
    naming = [column for column in columns if share_found(column, finder) > 0.5]
    return max(
        naming,
        key=lambda c: (np.isnan(c.numbers[0]), not roles.is_index(c), roles.is_id(c)),
        default=None,
    )
