"""Find the table in a text file: its separator, its header and how it spells numbers."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, pairwise
from pathlib import Path
from statistics import median_high
from typing import TextIO

import numpy as np
import pandas as pd

from lightning_corrdis.arrays import Array
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.tables.values import MISSING, column_error, distinct, from_text, is_number
from lightning_corrdis.text.phrases import quoted

MAX_COLUMNS = 10_000

IsData = Callable[[list[str]], bool]

_HEAD_ROWS = 60
_SPELLED = {
    mark: re.compile(
        rf"(?=.*\d)[-+]?(\d*|[1-9]\d{{0,2}}([{other}\s'’]\d{{3}})+)([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_NOT_THOUSANDS = re.compile(
    r"[-+]?(?:(?:0?|\d{4,})([.,])\d+|[\d.,]+([.,])(?:\d\d?|\d{4,}))(?:[eE][-+]?\d+)?"
)


def read_text(file: TextIO, is_data: IsData | None) -> pd.DataFrame:
    """A delimited table, indexed by line, without its titles and its empty rows and columns."""
    start = list(islice(filter(str.strip, file), _HEAD_ROWS))
    separator = _separator("".join(start))
    if is_data is None and _is_bare_column(file, start, separator):
        separator, is_data = "\t", lambda top: True
    filled = (row for row in _rows(file, separator) if _end(row[2]))
    head = [(line, [c.strip() for c in cells]) for _, line, cells in islice(filled, _HEAD_ROWS)]
    if not head:
        raise CorrdisError(f"{file.name} is empty: give a table with a header and rows")
    head = head[_find_header([cells for _, cells in head]) :]
    (first, top), body = head[0], [cells for _, cells in head[1:]]
    if (is_data or _is_numbers)(top):
        names, header = [f"column {i + 1}" for i in range(_end(top))], None
    else:
        names, header, first = _names(top, body), top, first + 1
    may_recur = not any(map(is_number, top)) and any(is_number(c) for row in body for c in row)
    lines, skipped, widest = _scan(file, separator, first, names, header, may_recur)

    marks = [_decimal_mark(row[i] for row in body if i < len(row)) for i in range(widest)]
    decimal = max(",.", key=marks.count) if any(marks) else "," if separator == ";" else None
    file.seek(0)
    table = pd.read_csv(
        file,
        sep=separator,
        decimal=decimal or ".",
        names=range(widest + 1),  # A row may end in a space.
        skiprows=skipped,
        # Only columns of fractions are parsed here, so that an id such as 007 stays as it is.
        dtype={i: object for i, mark in enumerate(marks) if not mark or mark != decimal},
        keep_default_na=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
    )
    table.index, table.attrs["file"] = pd.Index(lines, name="line"), file.name
    for i in table.select_dtypes(exclude="number").columns.intersection(range(len(names))):
        table[i] = _respelled(table[i].rename(names[i]), decimal)
    kept = [i for i, name in enumerate(names) if name or (table[i] != "").any()]
    return table[kept].set_axis([names[i] for i in kept], axis=1)


def written_lists(cells: Array) -> Array:
    """Cells such as `[0.1, 2]` as numbers (rows, length), if all are such. Else as they are."""
    if not all(isinstance(cell, str) and cell[:1] + cell[-1:] == "[]" for cell in cells):
        return cells
    try:
        lists = np.stack([np.array(c[1:-1].replace(",", " ").split(), float) for c in cells])
    except ValueError:
        return cells
    return lists if lists.size else cells


def _is_bare_column(file: TextIO, start: list[str], separator: str) -> bool:
    """Whether a file is one column whose top cell recurs, and so is a label and no header.

    TensorBoard writes its labels so, and in its `.tsv` they may hold spaces and commas.
    """
    if not start or any("\t" in line for line in start):
        return False
    if any(separator in line for line in start):
        cells = start[-1].strip().split(separator)
        if ".tsv" not in Path(file.name.lower()).suffixes or all(map(is_number, cells)):
            return False
    return start[0].strip() in map(str.strip, chain(start[1:], file))


def _separator(head: str) -> str:
    """The mark that splits the most lines alike. A space, which names hold too, is the last."""
    lines = re.sub(r'"[^"]*"', "x", head).splitlines()
    alike = {
        mark: max(Counter(line.count(mark) for line in lines if mark in line).values())
        for mark in "\t;|,"
        if 2 * sum(mark in line for line in lines) > len(lines)
    }
    spaced = 2 * sum(" " in line.strip() for line in lines) > len(lines)
    return max(alike, key=alike.__getitem__, default=" " if spaced else ",")


def _rows(file: TextIO, separator: str) -> Iterator[tuple[int, int, list[str]]]:
    """Each row's number, the line on which it starts, and its cells."""
    file.seek(0)
    reader, line = csv.reader(file, delimiter=separator, skipinitialspace=True), 1
    for number, cells in enumerate(reader):
        yield number, line, cells[: _end(cells)] if separator == " " else cells
        line = reader.line_num + 1


def _end(cells: list[str]) -> int:
    """The number of cells up to the last one that holds something."""
    return next((i for i in range(len(cells), 0, -1) if cells[i - 1].strip()), 0)


def _find_header(head: list[list[str]]) -> int:
    """The first row that spans the table, unless a fuller row of names follows it."""
    ends, width = [_end(cells) for cells in head], median_high(map(len, head))
    least = max(median_high(ends) - 1, min(2, max(ends)))
    spanning = [i for i, n in enumerate(ends) if least <= n <= width + (head[i][0] == "#")]
    top, *below = spanning or [0]
    for i in below[:-1]:
        if any(is_number(cell) or (cell and cell.casefold() in MISSING) for cell in head[i]):
            break
        if sum(map(bool, head[i])) > sum(map(bool, head[top])) and any(map(is_number, head[i + 1])):
            top = i
    return top


def _is_numbers(top: list[str]) -> bool:
    """Whether a row is mostly numbers, other than rising ones such as 0, 1, 2 or wavelengths."""
    values = [float(cell.replace(",", ".")) for cell in top if is_number(cell)]
    names = len(values) > 8 or all(value.is_integer() for value in values)
    names = names and (len(values) > 1 or values == [0])
    return 2 * len(values) > _end(top) and not (names and all(a < b for a, b in pairwise(values)))


def _names(header: list[str], body: list[list[str]]) -> list[str]:
    """The columns' names. R and CelebA give none to the first; NumPy starts the line with #."""
    names, width = [*map(from_text, header)], max(map(_end, body), default=0)
    if names[0] == "#" and _end(names) > width:
        names = names[1:]
    names[0] = names[0].removeprefix("# ")
    firsts = {row[0] for row in body if row[0].isdigit() or not is_number(row[0])}
    named_rows = len(firsts) == len(body) and all(len(row) > len(names) for row in body)
    return ["", *names] if named_rows and len(names) == width - 1 else names


def _scan(
    file: TextIO,
    separator: str,
    first: int,
    names: list[str],
    header: list[str] | None,
    may_recur: bool,
) -> tuple[list[int], set[int], int]:
    """The lines of the table's rows, the numbers of all other rows, and the most cells in a row.

    pandas would fill up a row that has lost a cell, and so shift its labels.
    """
    lines, skipped, widest, named = [], set(), len(names), _end(names)
    for number, line, cells in _rows(file, separator):
        if line < first or not _end(cells) or (cells == header and may_recur):
            skipped.add(number)
        elif cells == header:
            raise CorrdisError(
                f"{file.name}, line {line}: this row equals the top one, so the table may have "
                "no header: add one, or delete the row"
            )
        elif len(cells) < named or _end(cells) > len(names):
            raise CorrdisError(
                f"{file.name}, line {line}: this row, which starts with {quoted(cells[0])}, has "
                f"{len(cells)} cells but the header has {len(names)}: "
                "give every row a cell for each column, or delete the row"
            )
        else:
            lines.append(line)
            widest = max(widest, len(cells))
    if not lines:
        raise CorrdisError(f"{file.name} has no rows under its header: add them")
    if widest > MAX_COLUMNS:
        raise CorrdisError(f"{file.name} has {widest:,} columns: keep {MAX_COLUMNS:,} or fewer")
    return lines, skipped, widest


def _decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the first number in which it cannot be grouping thousands."""
    found = next(filter(None, map(_NOT_THOUSANDS.fullmatch, cells)), None)
    return (found[1] or found[2]) if found else None


def _respelled(column: pd.Series, decimal: str | None) -> pd.Series:
    """A column of text, with numbers such as 1.234,5 or 12% or −3 as Python writes them."""
    cells, places = distinct(column)
    cells = [from_text(cell.rstrip("\0").strip()) for cell in cells]
    spelled = [cell.replace("−", "-") for cell in cells]
    if all(cell.endswith("%") or cell.casefold() in MISSING for cell in cells):
        spelled = [cell.removesuffix("%").strip() for cell in spelled]
    mark = _decimal_mark(spelled) or decimal
    for i, cell in enumerate(spelled):
        if _SPELLED[mark or "."].fullmatch(cell):
            if mark is None and "," in cell:
                problem = "where the comma may mark decimals or thousands: save it as 1234.5"
                raise column_error(column, problem, int((places == i).argmax()))
            cells[i] = re.sub(rf"[^-+eE\d{mark or '.'}]", "", cell).replace(",", ".")
    return pd.Series(np.array(cells, object)[places], column.index, object)
