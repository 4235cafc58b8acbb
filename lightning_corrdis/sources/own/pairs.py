"""Read a user's list of image pairs, for weak supervision."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from lightning_corrdis.arrays import IntArray
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.io.tables import roles
from lightning_corrdis.io.tables.cells import Column, is_number
from lightning_corrdis.io.tables.columns import read_table
from lightning_corrdis.io.tables.roles import holds_file_names
from lightning_corrdis.sources.base import Source
from lightning_corrdis.sources.own.names import Finder, absent, has_image_suffix
from lightning_corrdis.sources.own.source import OwnSource
from lightning_corrdis.text.phrases import listing


def read_pairs(path: str | Path, source: Source) -> IntArray:
    """The source's rows (pairs, 2) that a table pairs up.

    Args:
        path: Two columns, with or without a header, of file names or of row numbers from 0.
        source: The images.
    """
    paths = source.row_names if isinstance(source, OwnSource) and source.from_files else None
    finder = None if paths is None else Finder(paths)

    def is_data(cells: list[str]) -> bool:
        return cells[0] not in ("", "#") and any(
            is_number(cell) or has_image_suffix(cell) or (finder and finder.matches(cell))
            for cell in cells
        )

    columns = _two_columns(path, read_table(Path(path).expanduser(), is_data).columns)
    if [c.cells[0] for c in columns] == ["0", "1"] and holds_file_names(columns[0]):
        columns = [_below_first(column) for column in columns]  # The header that pandas makes up.
    if finder is None or _are_row_numbers(path, columns, finder):
        rows = [_row_numbers(column, len(source)) for column in columns]
    else:
        rows = [finder.rows(column) for column in columns]
        for column, found in zip(columns, rows, strict=True):
            if (found < 0).any():
                raise absent(column, found, f"among those used from {source.name}")
    if (same := rows[0] == rows[1]).any():
        warnings.warn(
            f"{path}, {columns[0].place(int(same.argmax()))}: an image is paired with itself, as "
            f"in {same.sum():,} rows in all: such pairs teach nothing, so delete them",
            CorrdisWarning,
            stacklevel=2,
        )
    return np.stack(rows, axis=1)


def _two_columns(path: str | Path, columns: list[Column]) -> list[Column]:
    for chosen in (
        columns,
        [column for column in columns if holds_file_names(column)],
        [column for column in columns if not roles.is_index(column)],
        columns[1:] if roles.is_id(columns[0], first=True) else [],
    ):
        if len(chosen) == 2:
            return chosen
    raise CorrdisError(
        f"{path} has the columns {listing([column.name for column in columns])}: "
        "give --data.image_pairs exactly two, of file names or row numbers"
    )


def _below_first(column: Column) -> Column:
    return replace(column, cells=column.cells[1:], place=lambda row: column.place(row + 1))


def _are_row_numbers(path: str | Path, columns: list[Column], finder: Finder) -> bool:
    """Whether the cells count rows. Files may have numbers for names too."""
    if any(np.isnan(column.numbers).mean() > 0.5 for column in columns):
        return False
    if all(column.name.casefold().startswith("row") for column in columns):
        return True
    cells = dict.fromkeys(cell for column in columns for cell in column.cells)
    if any(len(cell) > 1 and cell.startswith("0") and cell.isdigit() for cell in cells):
        return False
    for cell in cells:
        if cell.isdigit() and finder.matches(cell) not in ([], [int(cell)]):
            raise CorrdisError(
                f"{path}: {cell} may be a row number or the name of another image: write names "
                "with their suffix, or head the columns row_a,row_b"
            )
    return True


def _row_numbers(column: Column, count: int) -> IntArray:
    numbers = column.numbers
    valid = (numbers >= 0) & (numbers < count) & (numbers == numbers.round())
    if not valid.all():
        row = int(valid.argmin())
        raise column.error(
            f"{column.shown(row)}, which is no row of the images: "
            f"give row numbers from 0 to {count - 1}",
            row,
        )
    return numbers.astype(np.int64)
