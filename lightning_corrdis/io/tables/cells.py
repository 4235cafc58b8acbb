"""Columns of cells, and what the cells mean: numbers, truth values, text or nothing."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lightning_corrdis.arrays import Array, BoolArray, FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.text.phrases import quoted

TEXT = np.dtypes.StringDType()
MISSING = frozenset({"", "na", "nan", "n/a", "#n/a", "<na>", "null"})

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_FORMULA = re.compile(r"'*(\s*[-+=@]|[\t\r])")
_GROUPED = {
    ".": re.compile(r"[-+]?(\d{1,3}|[1-9]\d{0,2}([, '’\xa0\u202f]\d{3})+)(\.\d*)?"),
    ",": re.compile(r"[-+]?(\d{1,3}|[1-9]\d{0,2}([. '’\xa0\u202f]\d{3})+)(,\d*)?"),
}


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with a decimal point or comma."""
    return _NUMBER.fullmatch(cell) is not None


def as_text(cell: str) -> str:
    """A cell that a spreadsheet shows as it is, and does not run as a formula.

    >>> as_text("=1+1"), as_text("-0.5"), as_text("heart")
    ("'=1+1", '-0.5', 'heart')
    """
    return f"'{cell}" if _FORMULA.match(cell) and not is_number(cell) else cell


def from_text(cell: str) -> str:
    """The cell that `as_text` was given."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def array_row(row: int) -> str:
    """A row of an array, for a message."""
    return f"row {row} (counted from 0)"


@dataclass(frozen=True)
class Column:
    """One named column of a table or an array.

    Attributes:
        name: Its header. Empty if it has none.
        cells: (rows,) numbers, or text of dtype `TEXT`.
        file: The file that it came from.
        place: Names a row as the user would look for it.
        decimal: The table's decimal mark, which settles what 1,234 means. `None` if unknown.
    """

    name: str
    cells: Array
    file: str
    place: Callable[[int], str] = array_row
    decimal: str | None = "."

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, rows: IntArray) -> "Column":
        return replace(self, cells=self.cells[rows], place=lambda row: self.place(int(rows[row])))

    def error(self, problem: str, row: int | None = None) -> CorrdisError:
        """An error that names the file, this column and perhaps a row."""
        where = self.file if row is None else f"{self.file}, {self.place(row)}"
        name = f"column {quoted(self.name)}" if self.name else "the column without a name"
        return CorrdisError(f"{where}: {name} {problem}")

    def shown(self, row: int) -> str:
        """What a row holds, for a message."""
        return f"holds {quoted(self.cells[row])}" if self.cells[row] != "" else "is empty"

    @cached_property
    def missing(self) -> BoolArray:
        """Which cells are empty, NaN or the like."""
        missing = np.isnan(self.numbers)
        if self.cells.dtype == TEXT:
            missing[missing] = [cell.casefold() in MISSING for cell in self.cells[missing]]
        return missing

    @cached_property
    def numbers(self) -> FloatArray:
        """The cells as float64, and NaN where one is no number."""
        if self.cells.dtype != TEXT:
            return self.cells.astype(np.float64)
        # Python reads 1_2 as twelve, and the other mark may group thousands.
        doubtful = "_." if self.decimal == "," else "_," if self.decimal else "_.,"
        if not any((np.strings.find(self.cells, mark) >= 0).any() for mark in doubtful):
            plain = np.strings.replace(self.cells, ",", ".") if self.decimal == "," else self.cells
            try:
                return plain.astype(np.float64)
            except ValueError:
                pass
        return self._spelled_numbers()

    def text(self) -> list[str]:
        """The cells as text."""
        return [from_text(str(cell)) for cell in self.cells]

    def _spelled_numbers(self) -> FloatArray:
        """Read numbers as people format them: 1,234.5 or 1.234,5 or 12% or −3."""
        spelled = {cell: cell.replace("−", "-") for cell in dict.fromkeys(self.cells)}
        if all(cell.endswith("%") or cell.casefold() in MISSING for cell in spelled):
            spelled = {cell: text.rstrip("% \xa0") for cell, text in spelled.items()}
        decimal = self.decimal or "."
        other = "," if decimal == "." else "."
        marked = [text for text in spelled.values() if other in text and is_number(text)]
        if not all(_GROUPED[decimal].fullmatch(text) for text in marked):
            decimal = other
        elif marked and self.decimal is None:
            raise self.error(
                f"holds {quoted(marked[0])}, where the comma may mark decimals or thousands: "
                "save it with a decimal point and no thousands separator"
            )
        values = {cell: _number(text, decimal) for cell, text in spelled.items()}
        return np.fromiter((values[cell] for cell in self.cells), np.float64, len(self))


def _number(text: str, decimal: str) -> float:
    if _GROUPED[decimal].fullmatch(text):
        text = re.sub(rf"[^-+\d{decimal}]", "", text)
    if is_number(text) or text.casefold() in ("inf", "+inf", "-inf"):
        return float(text.replace(",", "."))
    return math.nan
