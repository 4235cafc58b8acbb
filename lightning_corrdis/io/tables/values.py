"""What a column's cells mean: numbers, text or nothing, and as labels, classes or a quantity."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lightning_corrdis.arrays import Array, BoolArray, FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.text.phrases import quoted

MISSING = frozenset({"", "na", "nan", "n/a", "#n/a", "<na>", "null"})

MOST_STEPS = 40
"""With more distinct values than this, whole numbers may be a quantity."""

_MOST_FRACTIONS = 64
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_FORMULA = re.compile(r"'*(\s*[-+=@]|[\t\r])")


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


def natural_key(text: str) -> str:
    """Sort text regardless of letter case, with the numbers in it by value.

    >>> sorted(["B10", "b9", "a"], key=natural_key)
    ['a', 'b9', 'B10']
    """
    return re.sub(r"0*(\d+)", lambda run: f"{len(run[1]):03}{run[1]}", text.casefold())


def distinct(column: pd.Series) -> tuple[list[str], IntArray]:
    """The different cells of a column as text, and each row's place among them."""
    places, cells = pd.factorize(column)
    return [*map(str, cells.tolist()), *[""] * bool((places < 0).any())], places


def texts(column: pd.Series) -> list[str]:
    """A column's cells as text, which is empty for NaN."""
    cells, places = distinct(column)
    return list(np.array(cells, object)[places])


def numbers(column: pd.Series) -> FloatArray:
    """A column's cells as float64, and NaN where one is no number."""
    if pd.api.types.is_numeric_dtype(column):
        return np.asarray(column.to_numpy(np.float64, na_value=np.nan))
    cells, places = distinct(column)
    plain = ((is_number(c) and "," not in c) or c.casefold() in ("inf", "-inf") for c in cells)
    return np.where(list(plain), np.array(cells, object), "nan").astype(np.float64)[places]


def is_missing(column: pd.Series) -> BoolArray:
    """Which cells are empty, NaN or the like."""
    if pd.api.types.is_numeric_dtype(column):
        return np.isnan(numbers(column))
    cells, places = distinct(column)
    return np.array([cell.casefold() in MISSING for cell in cells], bool)[places]


def column_error(column: pd.Series, problem: str, row: int | None = None) -> CorrdisError:
    """An error that names the file and the column, and with a row, its place and its cell."""
    file, name = column.attrs.get("file", "the table"), f"column {quoted(column.name)}"
    if row is None:
        return CorrdisError(f"{file}: {name} {problem}")
    place, [cell] = column.index[row], texts(column.iloc[[row]])
    where = f"line {place}" if column.index.name == "line" else f"row {place} (counted from 0)"
    found = f"holds {quoted(cell)}" if cell else "is empty"
    return CorrdisError(f"{file}, {where}: {name} {found}, {problem}")


def finite(table: pd.DataFrame, remedy: str) -> FloatArray:
    """A table (rows, columns) in which every cell must be a finite number."""
    values = np.empty(table.shape)
    for place, (_, column) in enumerate(table.items()):
        values[:, place] = cells = numbers(column)
        if not (good := np.isfinite(cells)).all():
            raise column_error(column, f"but needs a finite number: {remedy}", int(good.argmin()))
    return values


def is_quantity(values: FloatArray) -> bool:
    """Whether numbers measure something, rather than number classes.

    >>> [is_quantity(np.arange(first, 90.0)) for first in (0, 18, 70)]
    [False, True, False]
    """
    steps = np.unique(values)
    if (steps % 1).any():
        return len(steps) > min(_MOST_FRACTIONS, 0.8 * len(values))
    counts = steps[0] in (0, 1) and len(steps) >= 0.9 * steps[-1]
    return len(steps) > MOST_STEPS and not counts


def numbered_classes(column: pd.Series) -> Labels:
    """A column of numbers as classes in the order of their values."""
    values = numbers(column)
    if (np.nan_to_num(values) % 1).any():
        # 0.1 + 0.2 and 0.3 are one class, and a float32 0.1 is called 0.1.
        digits = 7 if column.dtype == np.float32 else 12
        values = np.array([float(f"{value:.{digits}g}") for value in values.tolist()])
    places, steps = pd.factorize(values, sort=True)
    classes = tuple(repr(step + 0.0).removesuffix(".0") for step in steps.tolist())
    return one_factor(column, np.where(places < 0, np.nan, places), classes, True)


def named_classes(column: pd.Series, merge: bool) -> Labels:
    """A column of text as classes. With `merge`, a class is named by its commonest spelling."""
    cells, names = texts(column), dict[str, str]()
    name_of = {
        cell: names.setdefault(_spelling(cell) if merge else cell, cell)
        for cell, _ in Counter(cells).most_common()
        if cell
    }
    classes = tuple(sorted(sorted(names.values()), key=natural_key))
    places = {name: place for place, name in enumerate(classes)}
    values = np.array([places[name_of[cell]] if cell in name_of else np.nan for cell in cells])
    return one_factor(column, values, classes, {*map(str.casefold, classes)} == {"false", "true"})


def one_factor(
    column: pd.Series, values: FloatArray, classes: tuple[str, ...] | None, ordered: bool
) -> Labels:
    """The labels that one column holds."""
    return Labels((str(column.name),), values[:, None].astype(np.float64), (classes,), (ordered,))


def label_table(labels: Labels) -> pd.DataFrame:
    """Labels as a table: classes as their text, quantities as numbers, and NaN for no label."""
    table = pd.DataFrame(labels.values, columns=list(labels.names))
    for name, classes in zip(labels.names, labels.classes, strict=True):
        if classes is not None:
            table[name] = table[name].map(dict(enumerate(classes))).astype(object)
    return table


def as_given(classes: Sequence[str], cells: Any) -> Array:
    """Each class as the cells of a column in memory have it, by its commonest spelling.

    >>> as_given(["1", "2"], ["02", "01", "02"]).tolist()
    ['01', '02']
    """

    def key(cell: Any) -> Any:
        text = str(cell).strip().casefold() if len(str(cell)) > 1 else str(cell)
        text = {"false": "0", "true": "1"}.get(text, text)
        return f"{float(text.replace(',', '.')) + 0:.7e}" if is_number(text) else _spelling(text)

    found: dict[str, Any] = {}
    for cell in pd.Series(np.asarray(cells)).value_counts().index:
        first = found.setdefault(key(cell), cell)
        if first is not cell and isinstance(cell, str) and is_number(cell):
            raise CorrdisError(f"the labels {first!r} and {cell!r} are one number: rename one")
    given = [found.get(key(name)) for name in classes]
    return np.array(given if None not in given and len({*given}) == len(given) else [])


def _spelling(text: str) -> str:
    """What the spellings of one class share. Single letters, which may be glyphs, stay apart."""
    if len(text) == 1:
        return text
    return " ".join(unicodedata.normalize("NFKC", text).casefold().rstrip(".").split())
