"""Which columns of a table hold the vectors: codes to score, or features to train on."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.splits import words
from lightning_corrdis.io.tables.declared import Declared, names_subject
from lightning_corrdis.io.tables.roles import roles_of
from lightning_corrdis.io.tables.values import is_missing, natural_key, numbers
from lightning_corrdis.text.phrases import listing

_USUAL_FACTORS = ("target", "label", "class", "y")
_CODE_NAMES = (r"(?i)z[ _.]?\d+", r"(?i)(code|embedding|latent)s?[ _.]?\d+")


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
        names = series if len(series := _series(names)) > 0.7 * len(names) else usual
    if not (names := [name for name in names if labelled_apart or name not in pair]):
        raise CorrdisError(f"{file} has no column of numbers to train on: add the features")
    return names


def code_columns(table: pd.DataFrame, declared: Declared, labelled_apart: bool) -> list[str]:
    """Those that the user named, `z0` and its like, or all measurements if labels are apart."""
    factors = [] if labelled_apart else declared.named(table)
    if names := declared.columns("codes", table):
        if both := [name for name in names if name in factors]:
            raise CorrdisError(f"--codes and --factors both name {listing(both)}: keep it in one")
        return names
    for pattern in _CODE_NAMES:
        if names := [n for n in table.columns if re.fullmatch(pattern, n) and n not in factors]:
            return sorted(names, key=natural_key)
    names = [name for name, role in roles_of(table).items() if role == "factor"]
    aside = declared.set_aside(table)
    names = [name for name in names if name not in aside and _has_numbers(table[name])]
    measured = names == _series(names) or all((numbers(table[name]) % 1).any() for name in names)
    if labelled_apart and names and measured:
        return names
    stem = "".join(_series(list(table.columns))[:1]).rstrip("0123456789") or "mu_"
    raise CorrdisError(
        f"{table.attrs['file']} has no code columns z0, z1, ..., but {listing(list(table))}: "
        f"name them, as in --codes '{stem}*', or give it a header and a row for each example"
    )


def _is_id(column: pd.Series) -> bool:
    """Whether a column holds whole numbers under a name such as `patient_id` or `set`."""
    name = words(str(column.name))
    named = re.fullmatch(".* id|(sub)?set|group", name) or names_subject(name)
    return bool(named) and not (numbers(column)[~is_missing(column)] % 1).any()


def _has_numbers(column: pd.Series) -> bool:
    return bool(2 * np.isfinite(numbers(column)).sum() > (~is_missing(column)).sum())


def _series(names: list[str]) -> list[str]:
    """The most names that differ only in their number, such as x0, x1, ..."""
    stems = {name: found[1] for name in names if (found := re.fullmatch(r"(\D*)\d+", name))}
    commonest = [stem for stem, _ in Counter(stems.values()).most_common(1)]
    return [name for name in stems if stems[name] in commonest]
