"""The table of suggested rows, which the user fills in and hands back."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lightning_corrdis.adaptation.suggestions import labels_so_far
from lightning_corrdis.arrays import IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io import tables
from lightning_corrdis.io.tables import CodesFile, Declared

_REMEDY = "give the codes that the table was made for"


def write_suggestions(path: Path, file: CodesFile, rows: IntArray, pair: Sequence[str]) -> None:
    """Write each row's number and id, and a column for each factor with what is known of it."""
    known = tables.label_table(labels_so_far(file, pair)[rows]).rename(columns=str.casefold)
    ids = {} if file.ids is None else {"id": [file.ids[row] for row in rows]}
    labels = {name: known.get(name.casefold(), "") for name in pair}
    tables.write_table(path, pd.DataFrame({"row": rows, **ids, **labels}))


def read_labelled(
    path: Path, filled: Sequence[Path], **options: Any
) -> tuple[CodesFile, IntArray, list[str]]:
    """A codes file with some tables' labels over its own, and those tables' rows and factors.

    `options` are those of `read_codes`. They may name a factor that only the tables have.
    """
    found = [tables.read_table(each, options.get("encoding")) for each in filled]
    tabled = {name.casefold() for table in found for name in table}
    kinds = {flag: options.get(flag, ()) for flag in ("continuous", "discrete")}
    options |= {k: [n for n in names if n.casefold() not in tabled] for k, names in kinds.items()}
    file = tables.read_codes(path, partial=True, **options)
    if not found:
        return file, np.empty(0, int), []
    merged, rows, given = tables.label_table(file.labels), [], set()
    for table in found:
        places, factors = _rows_and_factors(table, file)
        rows.append(places)
        for column in factors:
            given.add(
                name := next((n for n in merged if n.casefold() == column.casefold()), column)
            )
            cells = np.array(merged.get(name, [""] * len(file.codes)), object)
            known = ~tables.is_missing(table[column])
            cells[places[known]] = table[column].to_numpy()[known]
            merged[name] = cells
    for name, continuous in zip(file.labels.names, file.labels.continuous, strict=True):
        if continuous or name not in given:
            flag = "continuous" if continuous else "discrete"
            kinds[flag] = [*kinds[flag], name]
    read = tables.settle(merged, Declared(**kinds))
    notes = (*(note for note in file.notes if not note.startswith("Factor ")), *read.notes)
    factors = [name for name in read.labels.names if name in given]
    return replace(file, labels=read.labels, notes=notes), np.concatenate(rows), factors


def _rows_and_factors(table: pd.DataFrame, file: CodesFile) -> tuple[IntArray, list[str]]:
    """The file's row for each of the table's, by a column `row` or by ids, and its factors."""
    number = next((name for name in table if name.casefold() == "row"), None)
    roles = {name: role for name, role in tables.roles_of(table).items() if name != number}
    named = next((name for name in roles if roles[name] in ("id", "file")), None)
    factors = [n for n in roles if roles[n] == "factor" and not tables.is_missing(table[n]).all()]
    if not (number or named) or not factors:
        raise CorrdisError(
            f"{table.attrs['file']} needs a column 'row' or 'id', and labels beside it: "
            "fill in the table that --suggest wrote"
        )
    if number is None:
        places = pd.Series(range(len(file.ids or ())), file.ids or (), float)
        rows = places[~places.index.duplicated(keep=False)].reindex(tables.texts(table[named]))
    else:
        rows = tables.numbers(table[number])
    if not (valid := np.isin(rows, np.arange(len(file.codes)))).all():
        problem = f"which names no single row of the codes: {_REMEDY}, with a column 'row'"
        raise tables.column_error(table[number or named], problem, int(valid.argmin()))
    rows, ids = np.asarray(rows, int), file.ids or ()
    for at, text in enumerate(tables.texts(table[named]) if named and ids else ()):
        # A spreadsheet drops the zeros that lead a number.
        if tables.natural_key(text) != tables.natural_key(ids[rows[at]].strip()):
            raise tables.column_error(table[named], f"not row {rows[at]}'s id: {_REMEDY}", at)
    return rows, factors
