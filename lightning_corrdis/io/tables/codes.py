"""Read any model's latent codes, or a table of features, beside the labels of the same rows."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.splits import TRAINING
from lightning_corrdis.io.archives import Archive, InMemory, open_archive
from lightning_corrdis.io.tables.codes_file import FORMAT, CodesFile, encoder_name
from lightning_corrdis.io.tables.declared import Declared
from lightning_corrdis.io.tables.features import code_columns
from lightning_corrdis.io.tables.joining import aligned, join_labels
from lightning_corrdis.io.tables.reading import (
    TABLE_SUFFIXES,
    archive_table,
    array_table,
    read_table,
)
from lightning_corrdis.io.tables.roles import roles_of, settle
from lightning_corrdis.io.tables.values import label_table
from lightning_corrdis.text.phrases import listing

MIN_ROWS = 20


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
        codes: Names or patterns of the code columns, or the name of an array. By default `z0`,
            `z1` and so on.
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
    if isinstance(factors, pd.DataFrame):
        raise CorrdisError("factors= names columns here: for a table of labels, call as_codes")
    factors, apart = [factors] if isinstance(factors, str | os.PathLike) else factors, None
    if factors and _is_file(str(factors[0])):
        apart, factors = read_table(factors[0], encoding), factors[1:] or None
    subject = aligned(path.get("codes") if isinstance(path, Mapping) else path, subject)
    if isinstance(path, Mapping) and apart is None:
        path, apart = _in_order(path)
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
        key, declared = _codes_array(archive, declared)
        latents = _archive_codes(archive, key, declared)
        if subject is None and "format" in archive and "subjects" in archive:
            declared = replace(declared, subject="subjects")
        table = archive_table(archive, key, declared, apart is None)
        declared = _as_written(archive, table, declared)
    else:
        table = read_table(path, encoding)
        names = code_columns(table, declared, apart is not None)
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
    if archive:
        file = replace(file, encoder=encoder_name(made_by(archive)))
    if archive and (beside := [other.name for other in archive.files[1:]]):
        return replace(file, notes=(f"Read with the codes: {listing(beside)}.", *file.notes))
    return file


def made_by(archive: Archive) -> dict[str, Any]:
    """What `encode` recorded of the encoder and the source; nothing for any other file."""
    with suppress(ValueError, TypeError):
        return {**json.loads(str(archive.read("made_by")))} if "made_by" in archive else {}
    return {}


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
    split = aligned(data, split)
    return replace(file, split=as_codes(file.codes[:, :1], split=split, partial=True).split)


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


def _is_file(name: str) -> bool:
    """Whether the first of `factors` names a table, rather than a column."""
    exists = "." in name and Path(name).is_file()
    return exists or name.lower().endswith((*TABLE_SUFFIXES, ".npy"))


def _in_order(arrays: Mapping[str, Any]) -> tuple[dict[str, Any], pd.DataFrame | None]:
    """Arrays in the order of the codes, and apart from them any labels to be joined by id."""
    arrays, apart = dict(arrays), None
    codes: Any = arrays.get("codes")
    labels = arrays.get("factors")
    if isinstance(labels, pd.DataFrame) and (key := _shared_id(codes, labels)):
        arrays["ids"], arrays["codes"] = codes[key].to_numpy(), codes.drop(columns=key)
        apart = read_table(arrays.pop("factors"))
        apart.attrs["array"] = True
    elif isinstance(labels, pd.DataFrame):
        named = isinstance(codes, pd.DataFrame) and pd.api.types.is_string_dtype(codes.index)
        if named and arrays.get("ids") is None and not codes.index.equals(labels.index):
            arrays["ids"] = codes.index
        if arrays.get("ids") is not None and (named or not isinstance(codes, pd.DataFrame)):
            apart = read_table(arrays.pop("factors"))
            apart.attrs["array"] = True
    return {key: aligned(codes, array) for key, array in arrays.items()}, apart


def _shared_id(codes: Any, labels: pd.DataFrame) -> str | None:
    """A column of ids that a DataFrame of codes has in common with the labels."""
    both = labels.columns.intersection(codes.columns) if isinstance(codes, pd.DataFrame) else ()
    roles = roles_of(read_table(labels[both])) if len(both) else {}
    return next((name for name in both if roles.get(name) in ("id", "file")), None)


def _codes_array(archive: Archive, declared: Declared) -> tuple[str, Declared]:
    """The array of codes: the one that `codes` names, `codes`, or else the only matrix."""
    wanted = "".join(map(str, np.ravel(declared.codes))).casefold()
    if named := [key for key in (wanted, f"obsm/{wanted}") if key in archive]:
        return named[0], replace(declared, codes=())
    if "codes" in archive:
        return "codes", declared
    others = [key for key in archive.keys if key not in ("factors", "labels")]
    if len(matrices := [key for key in others if len(archive.shape(key)) == 2]) == 1:
        return matrices[0], declared
    raise CorrdisError(
        f"{archive.name} has no array 'codes', but {listing(matrices or archive.keys) or 'none'}: "
        "name one in --codes"
    )


def _archive_codes(archive: Archive, key: str, declared: Declared) -> pd.DataFrame:
    if "format" in archive and archive.read("format").tolist() != FORMAT:
        raise CorrdisError(f"{archive.name} is not in format {FORMAT}: upgrade lightning-corrdis")
    table = array_table(archive, key, "code_names", "z")
    if table.columns.empty:
        raise CorrdisError(f"{archive.name}: {key!r} has no columns: save it as (rows, latents)")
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
    # It writes no label as an empty cell, so NA is a class.
    missing = [*declared.no_label, *[""] * ("format" in archive)]
    return replace(declared, continuous=continuous, discrete=discrete, missing=missing)


def _arrays(codes: Any, factors: Any, names: Sequence[str] | None, split: Any) -> dict[str, Any]:
    if names is None and isinstance(factors, pd.Series) and factors.name:
        names = [str(factors.name)]
    return {"codes": codes, "factors": factors, "factor_names": names, "split": split}


def _are_names(factors: Any) -> bool:
    """Whether `factors` chooses columns, rather than holds labels, which repeat."""
    if isinstance(factors, Mapping) or getattr(factors, "ndim", 1) != 1:
        return False
    return all(isinstance(name, str) for name in factors) and len(set(factors)) == len(factors)
