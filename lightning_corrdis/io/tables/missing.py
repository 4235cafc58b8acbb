"""Which cells of a factor's column hold no label."""

import numpy as np
import pandas as pd

from lightning_corrdis.arrays import BoolArray, FloatArray
from lightning_corrdis.io.tables.declared import Declared
from lightning_corrdis.io.tables.values import MISSING, column_error, distinct, numbers
from lightning_corrdis.text.phrases import listing, quoted

_EMPTY = {"", "nan", "<na>"}
_UNKNOWN = {"unknown", "unk", "unlabeled", "unlabelled", "unassigned", "unannotated", "missing"}
_UNKNOWN |= {"unspecified", "not available", "not reported", "not known", "n.a.", "?", "--"}
_UNKNOWN |= {"undefined", "-", "."}
_SENTINELS = (-9999, -999, -100, -99, -9, -1, 9, 99, 255, 999, 9999)


def labelled(
    column: pd.Series, declared: Declared, continuous: bool | None
) -> tuple[BoolArray, list[str]]:
    """Which rows have a label, and a note on the words that were taken for none.

    Args:
        column: A factor's cells.
        declared: What the user said of the table.
        continuous: The factor's kind, if the user gave it. Its numbers are then beyond doubt.
    """
    name, flag = str(column.name), declared.prefix
    given = (str(value).strip().casefold() for value in declared.no_label)
    said = [value.removeprefix(f"{name}=".casefold()) for value in given]
    values = numbers(column)
    known = ~np.isin(values, numbers(pd.Series(said, dtype=object)))
    cells, places = distinct(column[no_number := np.isnan(values)])
    usual = MISSING if continuous is False or declared.legacy else MISSING | _UNKNOWN
    folded = np.array([cell.casefold() for cell in cells], str)
    absent = np.isin(folded, [*_EMPTY, *said])
    words = np.isin(folded, [*usual - ({"-"} if "+" in folded else set())]) & ~absent
    if "" in said and (no_number.all() or not (absent | words).all()):  # Not among numbers.
        words[:] = False
    known[no_number] = ~(absent | words)[places]
    found = _sentinels(values[known])
    if not (absent | words).all():  # Classes of text.
        among = np.unique(values[known & ~no_number])
        found = [f"{value:g}" for value in among if value in _SENTINELS and len(among) == 1]
    if found and continuous is None and not declared.legacy:
        raise column_error(
            column,
            f"holds {' and '.join(found)}, which may mean no label: if so, pass {flag}missing "
            f"{' '.join(found)}, and if not, name the column in {flag}discrete or {flag}continuous",
        )
    note = f"In {quoted(name)}, {listing(np.array(cells, str)[words].tolist())} means no label"
    keep = f": {flag}missing '' keeps it as a class" * bool(no_number.all())
    return known, [f"{note}{keep}."] * bool(words.any())


def _sentinels(values: FloatArray) -> list[str]:
    """The usual stand-ins for no label that lie apart from two or more other values.

    >>> [_sentinels(np.array(steps)) for steps in ([-1, 0, 1], [-1, 1], [1, 2, 99], range(100))]
    [['-1'], [], ['99'], []]
    """
    steps = np.unique(values[np.isfinite(values)])
    numbered = len(steps) > 2 and steps[0] < 0 <= steps[1] <= 1 and (np.diff(steps[1:]) == 1).all()
    lone = steps[:1] if numbered else ()  # Any negative number below classes 0, 1, 2 and so on.
    if len(others := np.setdiff1d(steps, [*_SENTINELS, *lone])) < 2:
        return []
    gap = 2 * np.diff(others).max()
    least = 0 if others[0] >= 0 else others[0] - gap
    apart = steps[(steps < least) | (steps > others[-1] + gap)]
    return [f"{value:g}" for value in apart]
