"""Read a delimited text file into named columns, from the row that is its header."""

import codecs
import csv
import math
import re
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median_high

import numpy as np
from charset_normalizer import from_path

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.io.archives import MAX_ROWS
from lightning_corrdis.io.tables.cells import MISSING, TEXT, Column, from_text, is_number
from lightning_corrdis.text.phrases import quoted

MAX_BYTES = 500 * 10**6
MAX_COLUMNS = 10_000

_ENCODINGS = ("utf_8", "utf_16", "cp1252", "cp1250")
"""In order of preference. Little in a table of numbers tells the last two apart."""
_SEPARATORS = "\t;|, "
_HEAD_ROWS = 60
_SNIFFED_ROWS = 30
_NAME_IT = "name its encoding, as in --encoding cp1250 (for training, --data.encoding)"
_CELLS_AT_ONCE = 50_000
_NOT_THOUSANDS = r"[-+]?(0?{0}\d+|\d{{4,}}{0}\d+|[\d.,]+{0}(\d\d?|\d{{4,}}))([eE][-+]?\d+)?%?"

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Table:
    """The columns under a header, and the header's line if the file is delimited text."""

    columns: list[Column]
    header_line: int | None

    @property
    def names(self) -> list[str]:
        """The header's cells."""
        return [column.name for column in self.columns]

    def __len__(self) -> int:
        return len(self.columns[0])


def read_delimited(
    path: Path, is_data: Callable[[list[str]], bool] | None = None, encoding: str | None = None
) -> Table:
    """Read a table, without the titles above its header and its empty rows and columns.

    Args:
        path: A text file whose cells are separated by commas, semicolons, tabs, bars or spaces.
        is_data: For a table that needs no header: whether its top row is data.
        encoding: The file's, if it should not be detected.
    """
    try:
        encoding = text_encoding(path, encoding)
        separator = _separator(path, encoding)
        head = _head(path, encoding, separator)
        if not head:
            raise CorrdisError(f"{path} is empty: give a table with a header and rows")
        top = _find_header([cells for _, cells in head])
        line, header = head[top]
        if is_data and is_data(header):
            names, header = [f"column {i + 1}" for i in range(_end(header))], []
        else:
            top += 1
            names = _names(header, [cells for _, cells in head[top:]])
        if len(names) > MAX_COLUMNS:
            raise CorrdisError(f"{path} has {len(names):,} columns: keep {MAX_COLUMNS:,} or fewer")
        with closing(_rows(path, encoding, separator)) as rows:
            lines, cells = _body(path, islice(rows, top, None), names, (line, header))
    except OSError as error:
        raise CorrdisError(f"cannot read {path} ({error.strerror}): check the path") from error

    def place(row: int) -> str:
        return f"line {lines[row]}"

    decimal = _decimal_mark(cells, separator)
    columns = [
        Column(name, column, str(path), place, decimal)
        for name, column in zip(names, cells, strict=True)
        if name or (column != "").any()
    ]
    return Table(columns, line)


def text_encoding(path: Path, given: str | None = None) -> str:
    """The encoding to open a table with. A guess, which UTF-8 and UTF-16 never are, warns."""
    if not path.is_file():
        raise CorrdisError(f"cannot read {path} (no such file): check the path")
    if (size := path.stat().st_size) > MAX_BYTES:
        raise CorrdisError(
            f"{path} has {size // 10**6:,} MB, and a text table may have {MAX_BYTES // 10**6}: "
            "keep fewer rows, or save it as .npz"
        )
    if given:
        try:
            "".encode(given)
        except LookupError:
            raise CorrdisError(f"unknown encoding {given!r}: name one such as cp1250") from None
        return "utf_8_sig" if codecs.lookup(given).name == "utf-8" else given
    matches = from_path(
        path, cp_isolation=list(_ENCODINGS), threshold=math.inf, preemptive_behaviour=False
    )
    possible = {name for match in matches for name in match.could_be_from_charset}
    found = next(filter(possible.__contains__, _ENCODINGS), None)
    if found is None or path.suffix.lower() in (".xlsx", ".xls", ".ods", ".pt", ".pkl"):
        raise CorrdisError(f"{path} is not a text table: save it as CSV in UTF-8, or {_NAME_IT}")
    if not found.startswith("utf"):
        warnings.warn(
            f"{path} is not UTF-8, and was read as {found}: if its names look wrong, {_NAME_IT}",
            CorrdisWarning,
            stacklevel=2,
        )
    return "utf_8_sig" if found == "utf_8" else found


def _separator(path: Path, encoding: str) -> str:
    """What separates the cells of the last of the first rows, which lie below any title.

    Only a mark that most of them have can, and spaces, which names hold too, only if none does.
    """
    with path.open(encoding=encoding, errors="replace") as file:
        lines = list(islice(filter(str.strip, file), _HEAD_ROWS))[-_SNIFFED_ROWS:]
    lines = [re.sub(r'"[^"]*"', "x", line)[:1000].strip(" \n") for line in lines]
    marks = [mark for mark in _SEPARATORS if 2 * sum(mark in line for line in lines) > len(lines)]
    if len(marks := [mark for mark in marks if mark != " "] or marks or [","]) == 1:
        return marks[0]
    from clevercsv import Detector

    found = Detector().detect("\n".join(lines), delimiters=marks)
    return (found and found.delimiter) or marks[0]


def _rows(path: Path, encoding: str, separator: str) -> Generator[Row, None, None]:
    """The rows that hold something, each with the line on which it starts."""
    with path.open(encoding=encoding, newline="") as file:
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
        line = 1
        try:
            for cells in reader:
                if any(map(str.strip, cells)):
                    yield line, cells[: _end(cells)] if separator == " " else cells
                line = reader.line_num + 1
        except (csv.Error, UnicodeError) as error:
            raise CorrdisError(
                f"{path}, line {line}: cannot be split into cells ({error}): "
                f"close any open quote, and save it as CSV in UTF-8, or {_NAME_IT}"
            ) from error


def _head(path: Path, encoding: str, separator: str) -> list[Row]:
    with closing(_rows(path, encoding, separator)) as rows:
        head = list(islice(rows, _HEAD_ROWS))
    return [(line, [cell.strip() for cell in cells]) for line, cells in head]


def _end(cells: list[str]) -> int:
    """The number of cells up to the last one that holds something."""
    return next((i for i in range(len(cells), 0, -1) if cells[i - 1].strip()), 0)


def _find_header(head: list[list[str]]) -> int:
    """The first row that spans the table, unless a fuller row of names follows it."""
    filled = [sum(map(bool, cells)) for cells in head]
    ends = [_end(cells) for cells in head]
    least = max(median_high(ends) - 1, min(2, max(ends)))
    most = median_high(map(len, head))
    spanning = [i for i, end in enumerate(ends) if least <= end <= most + (head[i][0] == "#")]
    top = spanning[0] if spanning else 0
    for i in spanning[1:-1]:
        if any(is_number(cell) or (cell and cell.casefold() in MISSING) for cell in head[i]):
            break
        if filled[i] > filled[top] and any(map(is_number, head[i + 1])):
            top = i
    return top


def _names(header: list[str], body: list[list[str]]) -> list[str]:
    """The columns' names. R and CelebA give none to the first; NumPy starts the line with #."""
    names = [from_text(cell) for cell in header]
    width = median_high(map(len, body)) if body else len(names)
    if names[0] == "#" and len(names) > width:
        names = names[1:]
    names[0] = names[0].removeprefix("# ")
    return ["", *names] if len(names) == width - 1 and _have_row_names(body, width) else names


def _have_row_names(body: list[list[str]], width: int) -> bool:
    """Whether rows start with a name, rather than end in a separator or under a lost header."""
    fractions = any(is_number(cells[0]) and not cells[0].isdigit() for cells in body)
    return not fractions and any(_end(cells) == width for cells in body)


def _body(
    path: Path, rows: Iterator[Row], names: list[str], header: Row
) -> tuple[IntArray, list[Array]]:
    """The line of each row, and the cells of each column."""
    width, named = len(names), _end(names)
    lines: list[IntArray] = []
    pieces: list[list[Array]] = [[] for _ in names]
    count = 0
    while chunk := list(islice(rows, max(100, _CELLS_AT_ONCE // width))):
        chunk = [row for row in chunk if row[1] != header[1]]
        for line, cells in chunk:
            if len(cells) == width:
                continue
            if len(cells) < named or _end(cells) > width:
                raise CorrdisError(
                    f"{path}, line {line}: this row, which starts with {quoted(cells[0])}, has "
                    f"{len(cells)} cells but line {header[0]} has {width}: "
                    "give every row a cell for each column, or delete the row"
                )
            cells[:] = (cells + [""] * width)[:width]
        if (count := count + len(chunk)) > MAX_ROWS:
            raise CorrdisError(f"{path} has more than {MAX_ROWS:,} rows: keep a sample of them")
        lines.append(np.array([line for line, _ in chunk], np.int32))
        block = np.array([cells for _, cells in chunk], TEXT).reshape(-1, width)
        for piece, column in zip(pieces, block.T, strict=True):
            piece.append(np.strings.strip(column))
    if not count:
        raise CorrdisError(f"{path} has no rows under its header on line {header[0]}: add them")
    return np.concatenate(lines), [np.concatenate(pieces.pop(0)) for _ in names]


def _decimal_mark(columns: list[Array], separator: str) -> str | None:
    """The mark that the first rows use where it cannot be grouping thousands."""
    cells = [cell for column in columns[:200] for cell in column[:_HEAD_ROWS]]
    points, commas = (
        sum(map(bool, map(re.compile(_NOT_THOUSANDS.format(mark)).fullmatch, cells)))
        for mark in (r"\.", ",")
    )
    if points or commas:
        return "," if commas > points else "."
    return "," if separator == ";" else None
