"""Find a folder's table of labels, and match its rows with the images."""

import warnings
from pathlib import Path

import numpy as np

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.io.tables import roles
from lightning_corrdis.io.quoting import listing, quoted
from lightning_corrdis.io.tables.cells import Column
from lightning_corrdis.io.tables.delimited import read_table
from lightning_corrdis.sources.own.names import Finder, has_image_suffix

_USUAL_NAMES = ("labels", "factors", "attributes", "metadata", "list_attr_celeba")
_SAMPLE = 200


def find_table(folder: Path) -> Path | None:
    """The table of labels at the top of a folder, if it has one."""
    files = sorted(file for file in folder.iterdir() if not file.name.startswith((".", "~$")))
    tables = [
        file
        for file in files
        if file.suffix.lower() in (".csv", ".tsv") and "pairs" not in file.stem.lower()
    ] or [
        file
        for suffix in (".txt", ".xlsx")
        for file in files
        if file.suffix.lower() == suffix and file.stem.lower() in _USUAL_NAMES
    ]
    usual = [table for table in tables if table.stem.lower() in _USUAL_NAMES]
    if len(tables) > 1 and len(usual) != 1:
        raise CorrdisError(
            f"{folder} holds several tables, {listing([table.name for table in tables])}: "
            "name the one with the labels, as in --data.labels FILE, or pass --data.labels none"
        )
    return next(iter(usual or tables), None)


def match(table: Path, folder: Path, paths: Array) -> tuple[IntArray, list[Column], str]:
    """The image of each of a table's rows, its other columns, and a note on how they matched."""
    read = read_table(table)
    if any(map(has_image_suffix, read.names)):
        raise CorrdisError(
            f"{table}, line {read.header_line}: this row names an image, so the table has no "
            "header: add one, such as file,shape,size"
        )
    finder = Finder(paths)
    key = _naming_column(read.columns, finder)
    if key is None:
        raise CorrdisError(
            f"{table}: none of the columns {listing(read.names)} names the images: add one with "
            f"names such as {quoted(paths[0])}, or pass --data.labels none"
        )
    rows = finder.rows(key, f"in {folder}")
    uses = np.bincount(rows, minlength=len(paths))
    if uses.max() > 1:
        first, second = np.flatnonzero(rows == uses.argmax())[:2]
        raise key.error(
            f"names {quoted(paths[rows[first]])} again, after {key.place(first)}: "
            "keep one row for each image",
            second,
        )
    if unlabelled := len(paths) - len(rows):
        warnings.warn(
            f"{table} has no row for {unlabelled:,} of the {len(paths):,} images, such as "
            f"{quoted(paths[uses.argmin()])}, so they are left out: add rows to use them",
            CorrdisWarning,
            stacklevel=2,
        )
    name = f"column {quoted(key.name)}" if key.name else "first column"
    note = f"The labels come from {table}, whose {name} names the images."
    return rows, [column for column in read.columns if column is not key], note


def holds_file_names(column: Column) -> bool:
    """Whether most of a column's first cells end as the names of image files do."""
    sample = column.cells[:_SAMPLE]
    return sum(map(has_image_suffix, sample)) > len(sample) / 2


def share_found(column: Column, finder: Finder) -> float:
    """The share of a column's first cells that name an image which no earlier cell names."""
    sample = column.cells[:_SAMPLE]
    return len({found[0] for cell in sample if (found := finder.matches(cell))}) / len(sample)


def _naming_column(columns: list[Column], finder: Finder) -> Column | None:
    """The column that names the images.

    An index may happen to count as the files do, in another order, so it is the last resort.
    """
    if files := [column for column in columns if holds_file_names(column)]:
        usual = [c for c in files if roles.is_id(c) and share_found(c, finder)]
        return max(usual or files, key=lambda column: share_found(column, finder) > 0.5)
    naming = [column for column in columns if share_found(column, finder) > 0.5]
    return max(
        naming,
        key=lambda c: (np.isnan(c.numbers[0]), not roles.is_index(c), roles.is_id(c)),
        default=None,
    )
