"""Which label goes with which row: by id wherever both sides have one, and else by position."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from lightning_corrdis.arrays import IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.tables.declared import Declared
from lightning_corrdis.io.tables.roles import roles_of
from lightning_corrdis.io.tables.values import numbers, texts
from lightning_corrdis.text.phrases import listing, quoted

_IDS = ("file", "id", "index")


def join_labels(table: pd.DataFrame, labels: pd.DataFrame, declared: Declared) -> pd.DataFrame:
    """A table's ids, subject and split beside labels from elsewhere, with `attrs["notes"]`."""
    data, file = table.attrs.get("file", "the data"), labels.attrs.get("file", "the labels")
    attrs, roles = dict(labels.attrs), roles_of(table)
    keys = None if declared.legacy else _keys(table, labels, declared)
    if keys:
        own, theirs = keys
        sides = f"{quoted(own)} of {data}", f"{quoted(theirs)} of {file}"
        remedy = f"or name one in {declared.prefix}ignore to join the rows by position"
        places = _places(_ids(table[own]), _ids(labels[theirs]), *sides, remedy)
        note = f"Rows are joined by {' and '.join(sides)}."
        if unlabelled := (places < 0).sum():
            note += f" {unlabelled:,} rows are not listed there, and have no labels."
        if unused := len(labels) - (places >= 0).sum():
            note += f" {unused:,} of the listed rows are not in the data."
        labels = labels.drop(columns=theirs)
        if unlabelled:
            labels = labels.reset_index(drop=True).reindex(places).set_axis(table.index)
        else:
            labels = labels.iloc[places]
    elif len(labels) == len(table):
        for side in () if declared.legacy else (table, labels):
            _refuse_shuffled_index(side, declared)
        note = f"The rows of {file} are joined by position, since no id is on both sides."
    else:
        raise CorrdisError(
            f"{file} has {len(labels):,} rows but {data} has {len(table):,}: give it a header, "
            "then one row for each, in their order, or give both a column of ids"
        )
    labels = labels.copy()
    ignored = declared.columns("ignore", table, strict=False)
    kept = [n for n in roles if roles[n] in ("file", "id", "split") and n not in ignored]
    kept += [name for name in declared.set_aside(table) if name not in labels]
    kept += keys[:1] if keys else ()
    for name in reversed([name for name in roles if name in kept]):
        called = "ids" if keys and name == keys[0] and roles[name] == "factor" else name
        labels.insert(0, f"{called} array" if called in labels else called, table[name].to_numpy())
    notes = [*table.attrs.get("notes", ()), *attrs.get("notes", ()), note]
    if others := [name for name in roles if name not in kept and roles[name] != "index"]:
        notes.append(f"Not used, since the labels come from {file}: {listing(others)}.")
    labels.attrs = attrs | {"notes": notes}
    return labels


def aligned(codes: Any, other: Any) -> Any:
    """Labels, a split or subjects in the order of the codes, where both have a pandas index."""
    if isinstance(other, dict) and other and all(isinstance(c, pd.Series) for c in other.values()):
        return {name: aligned(codes, column) for name, column in other.items()}
    indexed = all(isinstance(each, pd.DataFrame | pd.Series) for each in (codes, other))
    if not indexed or other.index.equals(codes.index):
        return other
    remedy = "or pass arrays to join the rows by position"
    own, theirs = (each.index.map(str) for each in (codes, other))
    counting = any(each.index.equals(pd.RangeIndex(len(each))) for each in (codes, other))
    if counting and len(codes) == len(other):
        if own.equals(theirs) or set(own) != set(theirs):
            return other
        raise CorrdisError(  # An index that only counts may be older or newer than the shuffle.
            "the codes and the labels have their rows in different orders, by their indexes: "
            f"align them, as in labels.loc[codes.index], {remedy}"
        )
    if other.index.equals(pd.RangeIndex(len(other))) and len(other) < len(codes):
        return other
    places = _places(own, theirs, "the codes' index", "the labels' index", remedy)
    return other.reset_index(drop=True).reindex(places).set_axis(codes.index)


def _places(own: pd.Index, theirs: pd.Index, here: str, there: str, remedy: str) -> IntArray:
    """For each of our ids its place among theirs, or -1. One side must hold all of the other."""
    if own.equals(theirs):
        return np.arange(len(own))
    for ids, side in (own, here), (theirs, there):
        if not ids.is_unique:
            twice = quoted(str(ids[ids.duplicated()][0]))
            raise CorrdisError(f"{side} repeats {twice}: give each row an id of its own, {remedy}")
    places = np.asarray(theirs.get_indexer(own))
    if (places >= 0).sum() < min(len(own), len(theirs)):
        ours, others = (quoted(str(a[~a.isin(b)][0])) for a, b in ((own, theirs), (theirs, own)))
        raise CorrdisError(
            f"the ids do not match: {ours} is only in {here}, and {others} only in {there}: "
            f"spell them alike, {remedy}"
        )
    return places


def _keys(table: pd.DataFrame, labels: pd.DataFrame, declared: Declared) -> tuple[str, str] | None:
    """The column of each side to join by: the two that share most ids, of those that name rows."""
    best, keys = (False, 0, False), None
    sides = _candidates(table, declared).items(), _candidates(labels, declared).items()
    for (own, (ids, kind)), (theirs, (others, other_kind)) in product(*sides):
        shared, kinds = len(ids.intersection(others)), {kind, other_kind}
        if "count" in kinds:  # Row numbers are ids only where the other side holds no others.
            fits = len(kinds) > 1 and shared == len(others)
            fits = fits and (kind == "count" or shared == len(ids))
        elif "numbers" in kinds:  # They may be measurements, which share a few values by chance.
            fits = 2 * shared > min(len(ids), len(others)) and (own == theirs or "id" in kinds)
        else:
            fits = shared > 0 or kinds == {"id"} or own == theirs or _are_words(ids, others)
        merit = (shared > 0 and "count" not in kinds, shared, own == theirs)
        if fits and (keys is None or merit > best):
            best, keys = merit, (own, theirs)
    return keys


def _candidates(table: pd.DataFrame, declared: Declared) -> dict[str, tuple[pd.Index, str]]:
    """The columns that may name rows, as `id`, `count`, `text` or `numbers`; files first."""
    taken = {*declared.meant(table), *declared.columns("ignore", table, strict=False)}
    found = {}
    for name, role in sorted(roles_of(table).items(), key=lambda item: item[1] != "file"):
        cells = numbers(column := table[name])
        if name in taken:
            continue
        if role == "index" and cells[0] in (0, 1) and (np.diff(cells) == 1).all():
            found[name] = _ids(column), "count"
        elif role in _IDS and (role != "file" or 2 * column.nunique() > len(column)):
            found[name] = _ids(column), "id"
        elif np.isnan(cells).all() and column.nunique() > 0.9 * len(column):
            found[name] = _ids(column), "text"
        elif (cells % 1 == 0).all() and column.is_unique:
            found[name] = _ids(column), "numbers"
    return found


def _are_words(*sides: pd.Index) -> bool:
    """Whether each side's ids are names such as `s1.wav`, and no numbers or sentences."""
    return all(ids.str.fullmatch(r"\S*[^\d\s]\S*").all() for ids in sides)


def _refuse_shuffled_index(table: pd.DataFrame, declared: Declared) -> None:
    """Row numbers out of order may be those of the other side, or older than both."""
    for name, (ids, kind) in _candidates(table, declared).items():
        shuffled = kind == "id" and {*ids} == {*map(str, range(len(ids)))}
        if shuffled and roles_of(table)[name] == "index":
            raise CorrdisError(
                f"{table.attrs.get('file', 'a table')} has its rows shuffled, by its column "
                f"{quoted(name)}: sort them, give both sides a column of ids, or name that one in "
                f"{declared.prefix}ignore to join the rows by position"
            )


def _ids(column: pd.Series) -> pd.Index:
    return pd.Index([cell.removesuffix(".0") for cell in texts(column)])
