"""A table with a column of text, in the place of a source of pictures."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from lightning_corrdis.arrays import IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.io.tables import read_codes, read_table
from lightning_corrdis.text.phrases import listing

_ROW = "(row)"


class Texts:
    """The other columns are labels, ids, subjects and the split, as in a codes file.

    Args:
        table: A path or a DataFrame.
        column: The one that holds the text.
        reading: Options of `read_codes`.
    """

    def __init__(self, table: Any, column: str, **reading: Any) -> None:
        self.name = os.fspath(table) if isinstance(table, str | os.PathLike) else "the table"
        if odd := reading.keys() & {"labels", "layout", "cache"}:
            raise CorrdisError(f"--{min(odd)} is for pictures: a table of texts has its own labels")
        rows = read_table(table, reading.get("encoding")).reset_index(drop=True)
        if not (named := [name for name in rows if name.casefold() == column.casefold()]):
            raise CorrdisError(f"{self.name} has no column {column!r}: it has {listing([*rows])}")
        self._texts = rows[named[0]].fillna("").astype(str).tolist()
        if empty := [row for row, text in enumerate(self._texts) if not text.strip()]:
            raise CorrdisError(f"row {empty[0]} of {self.name} (from 0) has no text: remove it")
        others = rows.drop(columns=named[0]).assign(**{_ROW: np.arange(len(rows))})
        self._file = read_codes(others, codes=[_ROW], partial=True, **reading)
        self.notes, self.split = self._file.notes, self._file.split
        self.row_names = None if self._file.ids is None else np.array(self._file.ids)

    def __len__(self) -> int:
        return len(self._texts)

    def labels(self, rows: IntArray) -> Labels:
        return self._file.labels[rows]

    def originals(self) -> Iterator[tuple[int, str]]:
        return enumerate(self._texts)
