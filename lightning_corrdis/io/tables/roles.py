"""Settle what each column of a table is for: a code, a factor, an id, the subject or the split."""

import re
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from lightning_corrdis.arrays import BoolArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors import splits
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.factors.splits import LEFT_OUT, TEST, TRAINING, VALIDATION
from lightning_corrdis.io.tables import values
from lightning_corrdis.io.tables.codes_file import CodesFile
from lightning_corrdis.io.tables.declared import NOTHING, Declared
from lightning_corrdis.io.tables.missing import labelled
from lightning_corrdis.io.tables.values import column_error, distinct, is_missing, numbers, texts
from lightning_corrdis.text.phrases import listing, quoted

MAX_FACTORS = 256
MAX_CLASSES = 1000

Role = Literal["factor", "split", "file", "id", "index", "subject", "exact", "unused"]

_ENOUGH_TO_REPEAT = 20
_INDEX = re.compile(r"|unnamed[ \d]*|level \d+|index|idx|row ?names?")
_ID = re.compile(r"u?u?ids?|(image|img|file|sample|row) ?(file ?)?(id|idx|index|name|path)")
_ID_IF_UNIQUE = re.compile(r"(.* )?(id|idx|index|key|name|no|number|file|path|image|sample|row)")
_FILE_NAME = re.compile(r"(?i).*\.(png|jpe?g|jfif|bmp|gif|tiff?|webp|p[bgpn]m|npy|wav|flac|mp[34])")
_REMARKS = re.compile(r"(remark|note|comment|description|caption)s?|text|url")
_TRUE, _FALSE = {"1", "true", "t", "yes", "y"}, {"0", "false", "f", "no", "n"}
_CODED_PARTS = {"0": TRAINING, "1": VALIDATION, "2": TEST, "tr": 0, "va": 1, "te": 2}
_SPELL_IT = "write train, validation or test, or 0, 1 or 2 for them"


def roles_of(table: pd.DataFrame, declared: Declared = NOTHING) -> dict[str, Role]:
    """Each column's role. One that the user calls a factor is one, whatever it looks like."""
    named, chosen = declared.named(table), declared.columns("factors", table)
    subjects = {*declared.subject_columns(table)} - {*declared.meant(table)}
    ignored = declared.columns("ignore", table)
    roles: dict[str, Role] = {}
    for name, column in table.items():
        role = "factor" if name in named else _role(column, first=not roles)
        role = "subject" if role == "factor" and name in subjects else role
        unasked = role == "factor" and declared.factors is not None and name not in chosen
        roles[str(name)] = "unused" if unasked or name in ignored else role
    return roles


def settle(
    table: pd.DataFrame, declared: Declared = NOTHING, codes: pd.DataFrame | None = None
) -> CodesFile:
    """The labels, the split and the ids that a table holds, with notes on how it was understood.

    Args:
        table: All columns but the codes.
        declared: What the user said of them.
        codes: The codes of the same rows, if there are any.
    """
    codes, roles = table[[]] if codes is None else codes, roles_of(table, declared)

    def having(*wanted: Role) -> list[str]:
        return [name for role in wanted for name in roles if roles[name] == role]

    names = [name for name in declared.columns("factors", table) if roles[name] == "factor"]
    names = names or having("factor")
    ids, notes = having("file", "id", "index"), [*table.attrs.get("notes", ())]
    meant = {*declared.meant(table)}
    unasked = [name for name in names if name not in meant]
    if twice := [name for name in unasked if name in table.attrs.get("twice", ())]:
        notes.append(f"Left out, since two columns have the name: {listing(twice)}.")
    crowded = declared.pair is not None and len(names) > MAX_FACTORS
    notes += [f"The {len(unasked):,} columns outside the pair are left out."] * crowded
    names = [name for name in names if name not in (unasked if crowded else twice)]
    for part, used in (codes, codes.columns), (table, [*names, *having("split", "subject")]):
        if twice := [name for name in part.attrs.get("twice", ()) if name in used]:
            raise column_error(part[twice[0]], "appears twice: rename or delete one of the two")
    unscored = [name for name in (*ids, *having("unused")) if name != "ids"]
    notes += [f"Not taken as factors: {listing(unscored)}."] * bool(unscored)
    if (subjects := declared.subjects(table)) is not None and declared.subject is None:
        notes.append(
            f"Column {quoted(declared.subject_columns(table)[0])} is taken as the subject, of "
            f"which there are {len({*subjects}):,}: {declared.prefix}subject none turns that off."
        )
    labels = _labels(table, names, declared, notes)
    marked = any({*_marks(table[name])[0]} <= _TRUE for name in having("exact"))
    guessed = set() if table.attrs.get("array") else {*labels.names} - meant
    exact = bool(declared.exact_labels) or marked
    return CodesFile(
        values.finite(codes, "mend it, or delete the row"),
        tuple(codes.columns),
        replace(labels, subjects=subjects, exact=exact, guessed=frozenset(guessed)),
        split=_split(table[having("split")], notes, declared.prefix) if having("split") else None,
        ids=tuple(texts(table[ids[0]])) if ids else None,
        notes=tuple(notes),
    )


def _header(column: pd.Series) -> str:
    """A column's name as words. An array's name gets "array" added where a factor has it too."""
    return splits.words(str(column.name)).removesuffix(" array")


def _role(column: pd.Series, first: bool) -> Role:
    header, cells = _header(column), numbers(column)
    if (np.nan_to_num(cells) % 1).any() and not (
        splits.names_split(header) or _ID.fullmatch(header)
    ):
        return "factor"
    if header == "exact labels":
        return "exact"
    if _is_split(column):
        return "split"
    top = texts(column.iloc[:200])
    if 2 * sum(bool(_FILE_NAME.fullmatch(cell)) for cell in top) > len(top):
        return "file"
    if str(column.name).isascii() and _INDEX.fullmatch(header):
        return "index"
    if _ID.fullmatch(header) or (_ID_IF_UNIQUE.fullmatch(header) and column.is_unique):
        return "id"
    if first and len(cells) > 1 and cells[0] in (0, 1) and (np.diff(cells) == 1).all():
        return "index"
    free_text = np.isnan(cells).all() and (is_missing(column).any() or 2 * len({*top}) > len(top))
    return "unused" if free_text and _REMARKS.fullmatch(header) else "factor"


def _marks(column: pd.Series) -> tuple[list[str], IntArray]:
    """A column's distinct cells in lower case, with 1.0 as 1, and each row's place among them."""
    cells, places = distinct(column)
    return [c if c[:1] == "-" else splits.words(c.removesuffix(".0")) for c in cells], places


def _is_split(column: pd.Series) -> bool:
    """Whether a column says which part each row is in, by its header or by its cells."""
    header = _header(column)
    cells = set(_marks(column.iloc[:: max(1, len(column) // 2000)])[0]) - {"", "nan"}
    named = {splits.part_named(cell, alone=True) for cell in cells}
    if header in ("split", "partition", "is test") or (None not in named and len(named) > 1):
        return True
    if (part := splits.part_named(header, alone=True)) is not None and cells <= _TRUE | _FALSE:
        marks, places = _marks(column)  # Where most rows are "valid", it means that they are sound.
        return bool(cells) and (
            part != VALIDATION or np.isin(marks, [*_TRUE])[places].mean() <= 0.5
        )
    if header in ("set", "subset", "dataset"):
        return TRAINING in named or (header != "dataset" and len(cells) > 1 and cells <= {*"0123"})
    coded = all(cell.lstrip("-").isdigit() or cell in _CODED_PARTS for cell in cells)
    return splits.names_split(header) and (coded or named != {None})


def _split(table: pd.DataFrame, notes: list[str], flag: str) -> IntArray:
    """Read the columns that mark a split. Several, as `is_train` and `is_test`, must agree."""
    numbered = [name for name in table.columns if np.isfinite(numbers(table[name])).all()]
    folds = [name for name in numbered if re.match("(cv|k|strat)? ?fold", splits.words(name))]
    if not (names := [name for name in table.columns if name not in folds]):
        fold = numbers(table[folds[0]])
        notes.append(f"Column {folds[0]!r} numbers folds: fold {fold.max():g} is tested on.")
        return np.where(fold == fold.max(), TEST, TRAINING).astype(np.int8)
    allowed = np.ones((len(table), LEFT_OUT + 1), bool)
    for name in names:
        cells = {*_marks(table[name])[0]}
        if _header(table[name]) in ("set", "subset") and {*"012"} != cells <= {*"0123"}:
            remedy = f"call it split, or name it in {flag}discrete or {flag}ignore"
            raise column_error(table[name], f"may be the split or a factor: {remedy}")
        allowed &= _allowed(table[name])
        if not (possible := allowed.any(axis=1)).all():
            problem = f"which disagrees with column {names[0]!r}: delete one of the two"
            raise column_error(table[name], problem, int(possible.argmin()))
    notes.append(f"The split comes from {listing(names)}.")
    order = np.array([TRAINING, TEST, VALIDATION, LEFT_OUT], np.int8)
    parts = order[allowed[:, order].argmax(axis=1)]
    if left_out := (parts == LEFT_OUT).sum():
        notes.append(f"{left_out:,} rows are in a further part of the split, and are left out.")
    return np.asarray(parts)


def _allowed(column: pd.Series) -> BoolArray:
    """Which parts (rows, parts) a column leaves open to each row."""
    cells, places = _marks(column)
    named, flag = splits.parts_named(cells), splits.part_named(_header(column), alone=True)
    named |= {cell: _CODED_PARTS[cell] for cell in cells if cell in _CODED_PARTS and flag is None}
    # Beside training and test rows, other names are further parts. So is 3, but 4 may count folds.
    further = {TRAINING, TEST} <= {*named.values()}
    allowed = np.zeros((len(cells), LEFT_OUT + 1), bool)
    for place, cell in enumerate(cells):
        if (part := named[cell]) is not None:
            allowed[place, part] = True
        elif further and (cell == "3" or (cell[:1].isalpha() and cell not in values.MISSING)):
            allowed[place, LEFT_OUT] = True
        elif flag is not None and cell in _TRUE | _FALSE:
            allowed[place] = (np.arange(LEFT_OUT + 1) == flag) == (cell in _TRUE)
            # Where there are no test rows, `is_test` marks the validation rows.
            allowed[place, VALIDATION] |= flag == TEST
        else:
            remedy = _SPELL_IT if flag is None else "write true or false"
            row = int((places % len(cells) == place).argmax())
            raise column_error(column, f"which is no part of a split: {remedy}", row)
    if flag is None and set(cells) == {"0", "1"} and allowed[places, VALIDATION].mean() > 0.5:
        raise column_error(column, f"has more 1s than 0s, so either may mean training: {_SPELL_IT}")
    return allowed[places]


def _labels(table: pd.DataFrame, names: list[str], declared: Declared, notes: list[str]) -> Labels:
    """The factors. A column that cannot be one is left out, or an error if the user chose it."""
    flag = declared.prefix
    if len(names) > MAX_FACTORS:
        raise CorrdisError(
            f"{table.attrs.get('file', 'the table')} has {len(names):,} factors: "
            f"name {MAX_FACTORS} or fewer in {flag}factors, and give each example a row"
        )
    kinds = dict.fromkeys(declared.columns("continuous", table), True)
    for name in declared.columns("discrete", table):
        if kinds.setdefault(name, False):
            raise CorrdisError(f"{flag}continuous and {flag}discrete both name {name!r}: keep one")
    factors, asked = [], declared.meant(table) if declared.pair is not None else names
    for name in names:
        try:
            known, said = labelled(table[name], declared, kinds.get(name))
            if not (count := int(known.sum())):
                notes.append(f"Column {quoted(name)} is empty, and was left out.")
                continue
            factor, note = _factor(table[name].where(known), kinds.get(name), flag)
        except CorrdisError as error:
            if name in asked:
                raise
            notes.append(f"Column {quoted(name)} is not of the pair, and was left out ({error}).")
            continue
        if (problem := _problem(factor, count, flag)) is None:
            factors.append(factor)
            notes += said + [f"Factor {quoted(name)} {note}."] * bool(note)
            if count < len(table):
                notes.append(
                    f"Factor {quoted(name)} is labelled in {count:,} of {len(table):,} rows."
                )
        elif declared.factors is None:
            notes.append(f"Column {quoted(name)} {problem}, and was left out.")
        else:
            raise column_error(table[name], f"{problem}: leave it out of {flag}factors")
    return Labels(
        tuple(factor.names[0] for factor in factors),
        np.hstack([np.empty((len(table), 0)), *(factor.values for factor in factors)]),
        tuple(factor.classes[0] for factor in factors),
        tuple(factor.ordered[0] for factor in factors),
    )


def _factor(column: pd.Series, continuous: bool | None, flag: str) -> tuple[Labels, str]:
    """One factor, and what the user should know of how it was read."""
    cells, known = numbers(column), column.notna().to_numpy()
    words = known & np.isnan(cells)
    if words.any() and (continuous is False or (not continuous and words.sum() >= known.sum() / 2)):
        factor = values.named_classes(column, merge=continuous is None)
        classes = factor.classes[0] or ()
        if len(classes) < column[known].nunique():
            return factor, f"had spellings of one class merged: {flag}discrete keeps them apart"
        return factor, "" if factor.ordered[0] else f"is text, with no order: {listing(classes)}"
    if (bad := known & ~np.isfinite(cells)).any():
        remedy = "" if continuous else f", or pass {flag}discrete to read the column as text"
        raise column_error(column, f"where numbers belong: mend it{remedy}", int(bad.argmax()))
    steps = len(np.unique(cells[known]))
    if continuous or (continuous is None and values.is_quantity(cells[known])):
        note = f"was taken as continuous: if its {steps:,} values are classes, pass {flag}discrete"
        return values.one_factor(column, cells, None, True), "" if continuous else note
    note = f"was taken as {steps:,} classes: if it is a quantity, pass {flag}continuous"
    doubtful = continuous is None and steps > values.MOST_STEPS
    return values.numbered_classes(column), note if doubtful else ""


def _problem(factor: Labels, rows: int, flag: str) -> str | None:
    """Why a column cannot be a factor."""
    count = len(factor.classes[0] or ())
    hint = f" (if it is a quantity, pass {flag}continuous)" * factor.ordered[0]
    if np.nanmin(factor.values) == np.nanmax(factor.values):
        return "is constant"
    if count == rows >= _ENOUGH_TO_REPEAT:
        return f"never repeats a value, like an id{hint}"
    return (
        f"has {count:,} classes, of at most {MAX_CLASSES:,}{hint}" if count > MAX_CLASSES else None
    )
