"""Find the rows and their labels in an archive of arrays, or in a table of features."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.factors.splits import names_split
from lightning_corrdis.io.archives import Archive, InMemory
from lightning_corrdis.io.tables import roles
from lightning_corrdis.io.tables.cells import Column
from lightning_corrdis.io.tables.columns import array_columns, single_column, split_columns
from lightning_corrdis.sources.own.annotations import Annotations, Reading
from lightning_corrdis.sources.own.stack import Stack
from lightning_corrdis.text.phrases import listing

_ROW_ARRAYS = ("images", "vectors", "features", "embeddings", "codes", "x", "data")
_USUAL_FACTORS = ("target", "label", "class", "y")


def read_archive(archive: Archive, reading: Reading, cache: Path) -> tuple[Stack, Annotations]:
    """The array `images` or `vectors`, with the arrays `factors`, `split` and `ids` beside it."""
    key = next((key for key in _ROW_ARRAYS if key in archive), "images")
    stack = Stack(archive, key, cache, reading.layout)
    splits = split_columns(archive, key)
    columns, notes = [], []
    if reading.has_table:
        beside = archive.files[0].parent if archive.files else Path()
        columns = reading.table_in_order(beside, archive.name, len(stack))
        notes = ["The array 'factors' is not used."] * ("factors" in archive)
    elif "factors" in archive:
        archive.require_rows("factors", key)
        columns = array_columns(archive, "factors", "factor_names", "factor_")
    elif not reading.unlabelled and (others := _other_arrays(archive, key)):
        warnings.warn(
            f"{archive.name} has no array 'factors', so its rows have no labels: "
            f"if they are in {listing(others)}, save them under that name",
            CorrdisWarning,
            stacklevel=2,
        )
    if beside_it := [file.name for file in archive.files[1:]]:
        notes.append(f"Read with it: {listing(beside_it)}.")
    found = reading.annotate(columns, len(stack), splits)
    names = single_column(archive, "ids", key).text() if "ids" in archive else found.names
    names = None if names is None else np.array(names, "T")
    return stack, replace(found, names=names, notes=[*notes, *found.notes])


def read_features(
    columns: Sequence[Column], reading: Reading, cache: Path, beside: Path
) -> tuple[Stack, Annotations]:
    """A table's columns of numbers as vectors, and its other columns as their labels."""
    name, rows = columns[0].file, len(columns[0])
    apart = reading.table_in_order(beside, name, rows) if reading.has_table else []
    flags = [] if apart else [*reading.factors, *reading.continuous, *reading.discrete]
    named = roles.choose(columns, flags, "--data.factors")
    found = roles.assign(roles.without(columns, named), (), columns[0])
    if any(map(roles.holds_file_names, found.ids)) and not reading.factors:
        raise CorrdisError(
            f"{name} names image files: give --data.source their folder and --data.labels this "
            "table, or, to train on its numbers, name its factors in --data.factors"
        )
    features = [c for c in found.factors if 2 * np.isfinite(c.numbers).sum() > (~c.missing).sum()]
    if not (reading.factors or apart):
        features = _numbered(features) or [
            column for column in features if column.name.casefold() not in _USUAL_FACTORS
        ]
    if not features:
        raise CorrdisError(f"{name} has no column of numbers to train on: add the features")
    for column in features:
        if (bad := ~np.isfinite(column.numbers)).any():
            row = int(bad.argmax())
            remedy = "fill it in, delete the row, or name the column in --data.factors"
            raise column.error(f"{column.shown(row)}, but a feature is a number: {remedy}", row)
    vectors = np.stack([column.numbers for column in features], axis=1)
    others = roles.without(columns, [*features, *found.splits])
    annotations = reading.annotate(apart or others, rows, found.splits)
    names = tuple(column.name for column in features)
    note = (
        f"The {len(features):,} features are {listing(names, 4)}. "
        "To score a column rather than train on it, name it in --data.factors."
    )
    stack = Stack(InMemory({"vectors": vectors}, name), "vectors", cache)
    return stack, replace(annotations, notes=[note, *annotations.notes], feature_names=names)


def _other_arrays(archive: Archive, key: str) -> list[str]:
    return [other for other in archive.keys if other not in (key, "ids") and not names_split(other)]


def _numbered(columns: list[Column]) -> list[Column]:
    """The columns such as x0, x1, ..., if they are most of the table."""
    stems = [re.fullmatch(r"(\D*)\d+", column.name) for column in columns]
    for stem, count in Counter(found[1] for found in stems if found).most_common(1):
        if count > 0.7 * len(columns):
            return [
                c for c, found in zip(columns, stems, strict=True) if found and found[1] == stem
            ]
    return []
