"""Write a codes file that `read_codes` reads back."""

import csv
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.factors.splits import VALIDATION
from lightning_corrdis.io.atomic import atomic
from lightning_corrdis.io.tables.cells import as_text, is_number
from lightning_corrdis.io.tables.codes import FORMAT, CodesFile


def write_codes(path: str | Path, file: CodesFile) -> None:
    """Write codes, labels, split and ids, whole or not at all, as `.npz` or `.csv` by the suffix.

    An npz file records which columns are codes and which factors are continuous. A CSV file is a
    plain table, so where flags said that when it was read, it needs the same flags again.
    """
    path = Path(path)
    write = {".npz": _write_npz, ".csv": _write_csv}.get(path.suffix.lower())
    if write is None:
        raise CorrdisError(f"cannot tell a format from {path}: end its name with .npz or .csv")
    try:
        with atomic(path) as partial:
            write(partial, file)
    except OSError as error:
        raise CorrdisError(
            f"cannot write {path} ({error.strerror or error}): choose another place"
        ) from error


def label_cells(labels: Labels) -> list[list[str]]:
    """For each factor, the text of its labels, which is empty where a row has none."""
    return [
        [
            "" if math.isnan(value) else repr(value) if classes is None else classes[int(value)]
            for value in values.tolist()
        ]
        for values, classes in zip(labels.values.T, labels.classes, strict=True)
    ]


def _write_npz(path: Path, file: CodesFile) -> None:
    labels = file.labels
    factors = labels.values.copy()
    names = [name for classes in labels.classes for name in classes or ()]
    if all(labels.ordered) and all(map(is_number, names)):
        for values, classes in zip(factors.T, labels.classes, strict=True):
            if classes is not None:
                known = ~np.isnan(values)
                values[known] = np.array(classes, float)[values[known].astype(int)]
    else:
        factors = np.array(label_cells(labels), str).T
    arrays: dict[str, Any] = {
        "format": FORMAT,
        "codes": file.codes,
        "code_names": np.array(file.code_names, str),
        "factors": factors,
        "factor_names": np.array(labels.names, str),
        "is_continuous": np.array(labels.continuous, bool),
    }
    if file.is_test is not None:
        arrays |= {"is_test": file.is_test, "split": file.split}
    if file.ids is not None:
        arrays["ids"] = np.array(file.ids, str)
    with path.open("wb") as stream:
        np.savez(stream, **arrays)


def _write_csv(path: Path, file: CodesFile) -> None:
    columns: list[tuple[str, Iterable[Any]]] = []
    if file.ids is not None:
        columns.append(("" if "id" in file.labels.names else "id", map(as_text, file.ids)))
    columns += zip(file.code_names, (map(float, code) for code in file.codes.T), strict=True)
    for name, cells in zip(file.labels.names, label_cells(file.labels), strict=True):
        columns.append((name, map(as_text, cells)))
    if file.split is not None and VALIDATION in file.split:
        columns.append(("split", np.array(["train", "validation", "test"])[file.split]))
    elif file.is_test is not None:
        columns.append(("is_test", file.is_test.tolist()))
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(as_text(name) for name, _ in columns)
        writer.writerows(zip(*(cells for _, cells in columns), strict=True))
