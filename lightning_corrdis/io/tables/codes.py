"""Read any model's latent codes, or a table of features, beside the labels of the same rows."""

import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.splits import TRAINING, words
from lightning_corrdis.io.archives import Archive, InMemory, open_archive
from lightning_corrdis.io.tables.codes_file import FORMAT, CodesFile
from lightning_corrdis.io.tables.declared import Declared
from lightning_corrdis.io.tables.reading import (
    TABLE_SUFFIXES,
    archive_table,
    array_table,
    read_table,
)
from lightning_corrdis.io.tables.roles import roles_of, settle
from lightning_corrdis.io.tables.values import is_missing, label_table, natural_key, numbers, texts
from lightning_corrdis.text.phrases import listing

MIN_ROWS = 20

_USUAL_FACTORS = ("target", "label", "class", "y")
_CODE_NAMES = (r"(?i)z[ _.]?\d+", r"(?i)(code|embedding|latent)s?[ _.]?\d+")


def read_codes(
    path: str | Path | Any,
    *,
    codes: Sequence[str] | None = None,
    factors: Sequence[str] | None = None,
    continuous: Sequence[str] = (),
    discrete: Sequence[str] = (),
    subject: Any = None,
    exact_labels: bool = False,
    ignore: Sequence[str] = (),
    missing: Sequence[str | float] = (),
    pair: Sequence[Any] | None = None,
    partial: bool = False,
    encoding: str | None = None,
) -> CodesFile:
    """Read codes and factors. A label that is empty becomes NaN.

    Args:
        path: An npz or HDF5 file with `codes` and `factors`, an npy file of codes, or a table as
            CSV, Parquet or JSON Lines. Or the same in memory: a dict of arrays, or a DataFrame.
        codes: Names or patterns of the code columns. By default `z0`, `z1` and so on.
        factors: Names or patterns of the factors. By default all other columns but ids and the
            split. The first may be the path of a table or npy file with a row for each code.
        continuous: Factors to take as continuous, whatever their values.
        discrete: Factors to take as classes, whatever their values.
        subject: The column or array that says whose row each is, a value for each row, or `none`.
            By default a repeating column with a name such as `patient_id`.
        exact_labels: Whether the labels are known to have no errors.
        ignore: Names or patterns of columns to leave out.
        missing: Values that mean "no label", such as -1.
        pair: Columns that you will judge. They are factors, whatever they are called.
        partial: Let the rows be few, and all of one part of the split.
        encoding: Of a text file that is not UTF-8.
    """
    factors, apart = [factors] if isinstance(factors, str | os.PathLike) else factors, None
    if factors and str(factors[0]).lower().endswith((*TABLE_SUFFIXES, ".npy")):
        apart, factors = read_table(factors[0], encoding), factors[1:] or None
    declared = Declared(
        codes or (),
        factors,
        continuous,
        discrete,
        encoding,
        "--",
        subject,
        exact_labels,
        ignore,
        pair,
        missing,
    )
    archive: Archive | None = InMemory(path) if isinstance(path, Mapping) else None
    if isinstance(path, str | os.PathLike):
        archive = open_archive(Path(path), "codes")
    if archive:
        latents = _archive_codes(archive, declared)
        if subject is None and "format" in archive and "subjects" in archive:
            declared = replace(declared, subject="subjects")
        table = archive_table(archive, "codes", declared, apart is None)
        declared = _as_written(archive, table, declared)
    else:
        _require_aligned(path, subject)
        table = read_table(path, encoding)
        names = _code_names(table, declared, declared.named(table) if apart is None else [])
        latents, table = table[names], table.drop(columns=names)
    name, aside = latents.attrs["file"], declared.set_aside(latents)
    latents, table = latents.drop(columns=aside), table.assign(**latents[aside])
    if latents.columns.empty:
        raise CorrdisError(f"{name} has no codes but {listing(aside)}: name fewer in --ignore")
    if len(latents) < (1 if partial else MIN_ROWS):
        raise CorrdisError(
            f"{name} has too few rows ({len(latents)}): give each example a row, "
            f"at least {MIN_ROWS} and thousands if you can"
        )
    file = settle(
        table if apart is None else join_labels(table, apart, declared), declared, latents
    )
    if not partial and file.split is not None and len(set(trains := file.split == TRAINING)) < 2:
        raise CorrdisError(
            f"{name}: the split leaves no {'test' if trains[0] else 'training'} rows: "
            "mark some, or delete it to split at random"
        )
    if archive and (beside := [other.name for other in archive.files[1:]]):
        return replace(file, notes=(f"Read with the codes: {listing(beside)}.", *file.notes))
    return file


def as_codes(
    codes: Any,
    factors: Any = None,
    *,
    factor_names: Sequence[str] | None = None,
    split: Any = None,
    ids: Any = None,
    **options: Any,
) -> CodesFile:
    """Codes and factors that are in memory, understood as those of a file are.

    Args:
        codes: An array, tensor or DataFrame (rows, latents).
        factors: An array or tensor (rows, factors), a DataFrame, or a dict of columns.
        factor_names: The names of an array's columns.
        split: (rows,) each row's part, as a name or as 0, 1 or 2.
        ids: (rows,) a name for each row.
        options: Those of `read_codes`, such as `subject` and `continuous`.

    >>> as_codes(np.eye(30), {"kind": ["ant", "bee"] * 15}).labels.classes
    (('ant', 'bee'),)
    """
    _require_aligned(codes, factors, options.get("subject"))
    return read_codes(_arrays(codes, factors, factor_names, split) | {"ids": ids}, **options)


def given_codes(
    data: Any,
    factors: Any = None,
    *,
    factor_names: Sequence[str] | None = None,
    split: Any = None,
    **options: Any,
) -> CodesFile:
    """Codes in any form: a file, a whole table, a dict, a `CodesFile`, or an array beside labels.

    `factors` holds the labels of an array, and otherwise chooses columns. A `split` replaces the
    data's own. `options` are those of `read_codes`, and the rows may be few.
    """
    names = factors is None or isinstance(factors, str) or _are_names(factors)
    whole = isinstance(data, str | os.PathLike | Mapping | CodesFile)
    if not whole and not (names and isinstance(data, pd.DataFrame)):
        if names and factors is not None and len(factors) != len(data):
            raise CorrdisError("an array has no columns to name: pass the labels as factors=labels")
        _require_aligned(data, factors, split, options.get("subject"))
        file = read_codes(_arrays(data, factors, factor_names, split), partial=True, **options)
        if both := [name for name in file.code_names if name in file.labels.names]:
            raise CorrdisError(f"{both[0]!r} is both a code and a factor: drop it from the codes")
        return file
    if factor_names is not None or not names:
        raise CorrdisError(
            "a file or a whole table holds its own labels: give factors= their names, or pass "
            "only the codes, as an array"
        )
    if not isinstance(data, CodesFile):
        chosen = factors if factors is None or isinstance(factors, str) else list(factors)
        file = read_codes(data, factors=chosen, partial=True, **options)
    else:
        file = _told(data, factors=factors, **options)
    if split is None:
        return file
    _require_aligned(data, split)
    return replace(file, split=as_codes(file.codes[:, :1], split=split, partial=True).split)


def feature_names(
    table: pd.DataFrame, declared: Declared, labelled_apart: bool, kept: Collection[str] = ()
) -> list[str]:
    """The columns to train on: those of numbers that are no factors, ids, subject or split.

    Args:
        table: All the columns.
        declared: What the user said of them.
        labelled_apart: Whether the factors are in another table.
        kept: Columns that count even under a name such as `patient_id`, `set` or `group`.
    """
    file, flag = table.attrs.get("file", "the table"), declared.prefix
    roles = roles_of(table.drop(columns=[] if labelled_apart else declared.named(table)))
    if "file" in roles.values() and not declared.factors:
        raise CorrdisError(
            f"{file} names image files: give their folder as the source and this table as "
            f"{flag}labels, or, to use its numbers, name its factors in {flag}factors"
        )
    names = [n for n in roles if n in kept or (roles[n] == "factor" and not _is_id(table[n]))]
    aside, pair = declared.set_aside(table), declared.columns("pair", table, strict=False)
    names = [n for n in names if n not in aside and _has_numbers(table[n])]
    if not declared.factors and not labelled_apart:
        usual = [n for n in names if n.casefold() not in _USUAL_FACTORS]
        usual = [n for n in usual if n.casefold() != "group" or n in kept]
        names = series if len(series := _series(names)) > 0.7 * len(names) else usual
    if not (names := [name for name in names if labelled_apart or name not in pair]):
        raise CorrdisError(f"{file} has no column of numbers to train on: add the features")
    return names


def join_labels(table: pd.DataFrame, labels: pd.DataFrame, declared: Declared) -> pd.DataFrame:
    """A table's ids, subject and split beside labels from elsewhere: by id if both have those."""
    if len(labels) != len(table):
        raise CorrdisError(
            f"{labels.attrs.get('file', 'the labels')} has {len(labels):,} rows under its header "
            f"but {table.attrs.get('file', 'the data')} has {len(table):,}: "
            "give it a header, then one row for each, in their order"
        )
    own, theirs = roles_of(table), roles_of(labels)
    keys = [pd.Index(texts(labels[n])) for n in theirs if theirs[n] in ("file", "id")]
    for ids in (texts(table[n]) for n in own if own[n] in ("file", "id")):
        if same := [key for key in keys if key.is_unique and set(key) == set(ids)]:
            labels = labels.iloc[same[0].get_indexer(ids)]
            break
    labels = labels.copy()
    ignored = declared.columns("ignore", table, strict=False)
    aside = [name for name in declared.set_aside(table) if name not in labels]
    kept = [n for n in own if own[n] in ("file", "id", "split") and n not in ignored]
    for name in reversed([name for name in own if name in (*kept, *aside)]):
        labels.insert(0, f"{name} array" if name in labels else name, table[name].to_numpy())
    return labels


def _told(
    file: CodesFile, subject: Any = None, exact_labels: bool = False, pair: Any = None, **rest: Any
) -> CodesFile:
    """Codes that are already read, with what can still be said of their labels."""
    if any(rest.values()):
        raise CorrdisError("a CodesFile is already read: choose its columns in read_codes")
    declared, labels = Declared(subject=subject, pair=pair), file.labels
    table = label_table(labels)
    subjects = labels.subjects if subject is None else declared.subjects(table)
    exact, guessed = labels.exact or exact_labels, labels.guessed - {*declared.meant(table)}
    return replace(file, labels=replace(labels, subjects=subjects, exact=exact, guessed=guessed))


def _archive_codes(archive: Archive, declared: Declared) -> pd.DataFrame:
    if "format" in archive and archive.read("format").tolist() != FORMAT:
        raise CorrdisError(f"{archive.name} is not in format {FORMAT}: upgrade lightning-corrdis")
    table = array_table(archive, "codes", "code_names", "z")
    if table.columns.empty:
        raise CorrdisError(f"{archive.name}: 'codes' has no columns: save it as (rows, latents)")
    return table[declared.columns("codes", table)] if declared.codes else table


def _as_written(archive: Archive, table: pd.DataFrame, declared: Declared) -> Declared:
    """Add the kinds that `write_codes` recorded, where the user does not overrule them."""
    if "is_continuous" not in archive or "factor_names" not in archive:
        return declared
    recorded = (archive.read(key).ravel().tolist() for key in ("factor_names", "is_continuous"))
    others = {*table} - {*declared.subject_columns(table)}
    kinds = {name: kind for name, kind in zip(*recorded, strict=False) if name in others}
    if "is_test" not in archive:  # The first release wrote a split that it missed as a factor.
        kinds = {n: kind for n, kind in kinds.items() if n.casefold() not in ("split", "partition")}
    continuous, discrete = (declared.columns(flag, table) for flag in ("continuous", "discrete"))
    for name in [name for name in kinds if name not in (*continuous, *discrete)]:
        (continuous if kinds[name] else discrete).append(name)
    return replace(declared, continuous=continuous, discrete=discrete)


def _code_names(table: pd.DataFrame, declared: Declared, factors: list[str]) -> list[str]:
    if names := declared.columns("codes", table):
        if both := [name for name in names if name in factors]:
            raise CorrdisError(f"--codes and --factors both name {listing(both)}: keep it in one")
        return names
    for pattern in _CODE_NAMES:
        if names := [n for n in table.columns if re.fullmatch(pattern, n) and n not in factors]:
            return sorted(names, key=natural_key)
    stem = "".join(_series(list(table.columns))[:1]).rstrip("0123456789") or "mu_"
    raise CorrdisError(
        f"{table.attrs['file']} has no code columns z0, z1, ..., but {listing(list(table))}: "
        f"name them, as in --codes '{stem}*', or give it a header and a row for each example"
    )


def _is_id(column: pd.Series) -> bool:
    """Whether a column holds whole numbers under a name such as `patient_id` or `set`."""
    named = re.fullmatch(".* id|(sub)?set", words(str(column.name)))
    return bool(named) and not (numbers(column)[~is_missing(column)] % 1).any()


def _has_numbers(column: pd.Series) -> bool:
    return bool(2 * np.isfinite(numbers(column)).sum() > (~is_missing(column)).sum())


def _series(names: list[str]) -> list[str]:
    """The most names that differ only in their number, such as x0, x1, ..."""
    stems = {name: found[1] for name in names if (found := re.fullmatch(r"(\D*)\d+", name))}
    commonest = [stem for stem, _ in Counter(stems.values()).most_common(1)]
    return [name for name in stems if stems[name] in commonest]


def _arrays(codes: Any, factors: Any, names: Sequence[str] | None, split: Any) -> dict[str, Any]:
    _require_aligned(codes, factors, split)
    if names is None and isinstance(factors, pd.Series) and factors.name:
        names = [str(factors.name)]
    return {"codes": codes, "factors": factors, "factor_names": names, "split": split}


def _are_names(factors: Any) -> bool:
    """Whether `factors` chooses columns, rather than holds labels, which repeat."""
    if isinstance(factors, Mapping) or getattr(factors, "ndim", 1) != 1:
        return False
    return all(isinstance(name, str) for name in factors) and len(set(factors)) == len(factors)


def _require_aligned(*tables: Any) -> None:
    """Rows are matched by position, so refuse DataFrames whose indexes say otherwise."""
    indexes = [table.index for table in tables if isinstance(table, pd.DataFrame | pd.Series)]
    if any(not i.equals(indexes[0]) and set(i) == set(indexes[0]) for i in indexes[1:]):
        raise CorrdisError(
            "the codes and the labels have their rows in different orders, by their indexes: "
            "align them, as in labels.loc[codes.index]"
        )
