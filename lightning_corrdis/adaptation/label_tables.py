"""The table of suggested rows, which the user fills in and hands back."""

import csv
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lightning_corrdis.adaptation.suggestions import labels_so_far
from lightning_corrdis.arrays import IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.io.atomic import atomic
from lightning_corrdis.io.tables import CodesFile, as_text, roles
from lightning_corrdis.io.tables.cells import TEXT, Column
from lightning_corrdis.io.tables.columns import read_table
from lightning_corrdis.io.tables.labelling import Labeller, natural_key
from lightning_corrdis.io.tables.writing import label_cells


def write_suggestions(path: Path, file: CodesFile, rows: IntArray, pair: Sequence[str]) -> None:
    """Write each row's number and id, and a column for each factor with what is known of it."""
    known = _cells(labels_so_far(file, pair))
    header = ["row", *["id"] * (file.ids is not None), *pair]
    try:
        with atomic(path) as partial, partial.open("w", encoding="utf-8", newline="") as stream:
            writer = csv.writer(stream)
            writer.writerow(map(as_text, header))
            for row in rows.tolist():
                labels = [known[n.casefold()][row] if n.casefold() in known else "" for n in pair]
                ids = [] if file.ids is None else [file.ids[row]]
                writer.writerow([row, *map(as_text, [*ids, *labels])])
    except OSError as error:
        raise CorrdisError(
            f"cannot write {path} ({error.strerror or error}): choose another place"
        ) from error


class LabelTable:
    """Labels for some rows of a codes file, which a column `row` or `id` names.

    Attributes:
        factors: The columns that hold labels.
    """

    def __init__(self, path: str | Path) -> None:
        columns = read_table(Path(path)).columns
        self._numbers = next((c for c in columns if c.name.casefold() == "row"), None)
        rest = [column for column in columns if column is not self._numbers]
        self._ids = next((c for c in rest if c.name.casefold() == "id"), None)
        self._ids = self._ids or next(filter(roles.holds_file_names, rest), None)
        rest = [c for c in rest if c is not self._ids and not roles.is_index(c)]
        self.factors = [column for column in rest if not column.missing.all()]
        if self._numbers is None and self._ids is None:
            raise CorrdisError(f"{path} has no column 'row' or 'id': keep those of --suggest")
        if not self.factors:
            raise CorrdisError(f"{path} holds no labels: fill in its empty columns, and save it")

    def rows_in(self, file: CodesFile) -> IntArray:
        """The file's row for each of the table's."""
        numbers, ids, remedy = self._numbers, self._ids, "give the codes that it was made for"
        if numbers is None:
            assert ids is not None
            places = {text: row for row, text in enumerate(file.ids or ())}
            rows = np.array([places.get(text, -1) for text in ids.text()])
            if (rows < 0).any():
                raise ids.error(
                    f"{ids.shown(at := int(rows.argmin()))}, no id of the codes: {remedy}", at
                )
            counts = Counter(file.ids)
            for at, text in enumerate(ids.text()):
                if counts[text] > 1:
                    problem = f"{ids.shown(at)}, the id of {counts[text]:,} rows of the codes"
                    raise ids.error(f"{problem}: add a column 'row' that counts them from 0", at)
            return rows
        if not (valid := np.isin(numbers.numbers, np.arange(len(file.codes)))).all():
            problem = f"{numbers.shown(at := int(valid.argmin()))}, no row of the codes"
            raise numbers.error(f"{problem}: {remedy}", at)
        rows = numbers.numbers.astype(int)
        if ids is not None and file.ids is not None:
            # A spreadsheet drops the zeros that lead a number.
            for at, (row, text) in enumerate(zip(rows, ids.text(), strict=True)):
                if natural_key(text) != natural_key(file.ids[row].strip()):
                    raise ids.error(f"{ids.shown(at)}, but row {row} has another id: {remedy}", at)
        return rows


def with_tables(
    file: CodesFile,
    tables: Sequence[LabelTable],
    continuous: Sequence[str] = (),
    discrete: Sequence[str] = (),
) -> tuple[CodesFile, IntArray]:
    """The file with the tables' labels in the place of its own, and the rows that they label."""
    labels, cells, touched = file.labels, _cells(file.labels), {}
    names, rows = {name.casefold(): name for name in labels.names}, []
    for table in tables:
        rows.append(own := table.rows_in(file))
        for column in table.factors:
            key = column.name.casefold()
            names.setdefault(key, column.name)
            touched[key], merged = column.file, cells.setdefault(key, [""] * len(labels))
            for row, number, text, missing in zip(
                own, column.numbers.tolist(), column.text(), column.missing, strict=True
            ):
                if not missing:
                    merged[row] = text if math.isnan(number) else repr(number).removesuffix(".0")
    quantities = [n for n, flag in zip(labels.names, labels.continuous, strict=True) if flag]
    classes = [n for n in labels.names if n not in quantities and n.casefold() not in touched]
    notes: list[str] = []
    labeller = Labeller([*quantities, *continuous], [*classes, *discrete], notes=notes)
    columns = [
        Column(name, np.array(cells[key], TEXT), touched.get(key, "the codes"))
        for key, name in names.items()
    ]
    merged_labels = labeller.read(columns, len(labels))
    # What was said of the old labels is said anew.
    kept = [
        note for note in file.notes if not note.startswith("Factor ") and "no labels" not in note
    ]
    return replace(file, labels=merged_labels, notes=(*kept, *notes)), np.concatenate(rows)


def _cells(labels: Labels) -> dict[str, list[str]]:
    return {n.casefold(): own for n, own in zip(labels.names, label_cells(labels), strict=True)}
