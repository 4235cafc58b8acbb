"""Read a user's list of image pairs, for weak supervision."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from lightning_corrdis.arrays import IntArray
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.io.tables import (
    column_error,
    is_number,
    numbers,
    read_table,
    roles_of,
    texts,
)
from lightning_corrdis.sources.base import Source
from lightning_corrdis.sources.own.folder import Folder
from lightning_corrdis.sources.own.names import Finder, names_image
from lightning_corrdis.text.phrases import listing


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
