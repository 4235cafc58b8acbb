"""Read a codes file: any model's latent codes, beside the factors of the same rows."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from lightning_corrdis.arrays import Array, BoolArray, FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.factors.splits import TEST, TRAINING, rows_to_test
from lightning_corrdis.io.archives import Archive, InMemory, open_archive
from lightning_corrdis.io.tables import roles
from lightning_corrdis.io.tables.cells import Column, is_number
from lightning_corrdis.io.tables.columns import (
    SUFFIXES,
    array_columns,
    frame_columns,
    read_table,
    single_column,
    split_columns,
)
from lightning_corrdis.io.tables.delimited import Table
from lightning_corrdis.io.tables.labelling import MAX_FACTORS, Labeller, natural_key
from lightning_corrdis.text.phrases import listing

FORMAT = 1
MIN_ROWS = 20

_CODE = re.compile(r"z[ _.]?\d+", re.IGNORECASE)
_OTHER_CODE = re.compile(r"(code|embedding|latent)s?[ _.]?\d+", re.IGNORECASE)


@dataclass(frozen=True)
class CodesFile:
    """The content of a codes file.

    Attributes:
        codes: (rows, latents), float64.
        code_names: The name of each latent.
        labels: The factors of the same rows. There may be none.
        is_test: (rows,) which rows are tested on, if the file says. It follows `split`.
        ids: The text of each row's id, if the file has an id or index column.
        notes: Sentences that tell the user how the file was understood.
        split: (rows,) each row's part, as in `factors.splits`, if the file says. Give this or
            `is_test`, and the other follows.
    """

    codes: FloatArray
    code_names: tuple[str, ...]
    labels: Labels
    is_test: BoolArray | None = None
    ids: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()
    split: IntArray | None = None
    _agreed: tuple[Array | None, Array | None] = field(
        default=(None, None), repr=False, compare=False, kw_only=True
    )

    def __post_init__(self) -> None:
        # `dataclasses.replace` passes both on, so see which of the two is new.
        is_test, split = self.is_test, self.split
        if split is not self._agreed[1]:
            split = None if split is None else np.asarray(split)
            is_test = None if split is None else rows_to_test(split)
        if self.is_test is not self._agreed[0] and (split is None or split is self._agreed[1]):
            is_test = self.is_test
            split = None if is_test is None else np.where(is_test, TEST, TRAINING)
        vars(self).update(is_test=is_test, split=split, _agreed=(is_test, split))


@dataclass
class _Columns:
    """A file's codes, the columns beside them, and what the file itself says of those.

    Attributes:
        first: The first column of the table that `others` are from.
        is_continuous: For each factor of a file that `write_codes` made, its kind.
    """

    name: str
    codes: list[Column]
    others: list[Column]
    first: Column | None = None
    splits: list[Column] = field(default_factory=list)
    ids: list[Column] = field(default_factory=list)
    is_continuous: dict[str, bool] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def read_codes(
    path: str | Path | Any,
    *,
    codes: Sequence[str] | None = None,
    factors: Sequence[str] | None = None,
    continuous: Sequence[str] = (),
    discrete: Sequence[str] = (),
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
        partial: Let the rows be few, and all of one part of the split.
        encoding: Of a text file that is not UTF-8.
    """
    factors = [factors] if isinstance(factors, str) else factors
    found = _find(path, codes or None, factors, encoding)
    rows = len(found.codes[0])
    if factors and _is_table(factors[0]):
        found.others = read_table(Path(factors[0]), encoding=encoding).columns
        found.first, found.is_continuous = found.others[0], {}
        if len(found.first) != rows:
            raise CorrdisError(
                f"{factors[0]} has {len(found.first):,} rows but {found.name} has {rows:,}: "
                "give it one row for each code, in their order"
            )
        factors = factors[1:] or None
    if rows < (1 if partial else MIN_ROWS):
        raise CorrdisError(
            f"{found.name} has too few rows ({rows}): "
            f"give at least {MIN_ROWS}, and thousands if you can"
        )
    values = _finite(found.codes)
    labels = _labels(found, factors, continuous, discrete)
    split = _split(found, partial)
    by_file = [column for column in found.ids if roles.holds_file_names(column)]
    ids = min(by_file or found.ids, key=roles.is_index, default=None)
    names = tuple(column.name for column in found.codes)
    texts = None if ids is None else tuple(ids.text())
    return CodesFile(values, names, labels, None, texts, tuple(found.notes), split)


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
        options: `continuous`, `discrete` and `partial`, as in `read_codes`.

    >>> as_codes(np.eye(30), {"kind": ["ant", "bee"] * 15}).labels.classes
    (('ant', 'bee'),)
    """
    if factor_names is None and getattr(factors, "name", None):
        factor_names = [factors.name]
    arrays = {"factors": factors, "factor_names": factor_names, "split": split, "ids": ids}
    return read_codes({"codes": codes, **arrays}, **options)


def _find(
    source: Any, codes: Sequence[str] | None, factors: Sequence[str] | None, encoding: str | None
) -> _Columns:
    if isinstance(source, Mapping):
        return _in_archive(InMemory(source), codes)
    if hasattr(source, "columns"):
        table = Table(frame_columns(source, "the DataFrame"), None)
        return _in_table("the DataFrame", table, codes, factors)
    path = Path(source)
    if archive := open_archive(path, "codes"):
        return _in_archive(archive, codes)
    return _in_table(str(path), read_table(path, encoding=encoding), codes, factors)


def _is_table(name: str) -> bool:
    return str(name).lower().endswith((*SUFFIXES, ".npy"))


def _in_archive(archive: Archive, codes: Sequence[str] | None) -> _Columns:
    name = archive.name
    if "format" in archive and archive.read("format").tolist() != FORMAT:
        raise CorrdisError(f"{name} is not in format {FORMAT}: upgrade lightning-corrdis")
    _require_upright(archive)
    found = _Columns(name, array_columns(archive, "codes", "code_names", "z"), [])
    if not found.codes:
        raise CorrdisError(f"{name}: array 'codes' has no columns: save it as (rows, latents)")
    if codes:
        found.codes = roles.choose(found.codes, codes, "--codes")
    if "factors" in archive or "labels" in archive:
        archive.require_rows("factors", "codes")
        found.others = array_columns(archive, "factors", "factor_names", "factor_")
    if "is_continuous" in archive:
        kinds = archive.read("is_continuous").ravel().tolist()
        found.is_continuous = dict(zip((c.name for c in found.others), kinds, strict=False))
    found.splits = split_columns(archive, "codes")
    found.ids = [single_column(archive, "ids", "codes")] if "ids" in archive else []
    if beside := [file.name for file in archive.files[1:]]:
        found.notes.append(f"Read with the codes: {listing(beside)}.")
    return found


def _require_upright(archive: Archive) -> None:
    codes, factors = archive.header("codes").shape, archive.shape("factors")
    if len(codes) != 2 or codes[0] >= codes[1]:
        return
    both = factors[1:] == codes[1:] and (factors[0] != codes[0] or codes[1] > MAX_FACTORS)
    both |= factors == codes and codes[0] < MIN_ROWS <= codes[1]
    if both or factors[:1] == codes[1:]:
        raise CorrdisError(
            f"{archive.name}: the arrays look transposed, with codes {codes} and factors "
            f"{factors}: save each as (rows, columns), as in codes.T"
        )


def _in_table(
    name: str, table: Table, codes: Sequence[str] | None, factors: Sequence[str] | None
) -> _Columns:
    elsewhere = factors and _is_table(factors[0])
    named = [] if elsewhere else roles.choose(table.columns, factors or (), "--factors")
    if codes:
        chosen = roles.choose(table.columns, codes, "--codes")
        if both := [c.name for c in chosen if any(c is other for other in named)]:
            raise CorrdisError(f"--codes and --factors both name {listing(both)}: keep it in one")
    else:
        free = roles.without(table.columns, named)
        chosen = [c for c in free if _CODE.fullmatch(c.name)]
        chosen = chosen or [c for c in free if _OTHER_CODE.fullmatch(c.name)]
        chosen.sort(key=lambda column: natural_key(column.name))
    if not chosen:
        raise _no_codes(name, table)
    roles.require_distinct_names(chosen)
    found = _Columns(name, chosen, roles.without(table.columns, chosen), table.columns[0])
    if elsewhere:
        found.splits = roles.assign(found.others, (), None).splits
    return found


def _labels(
    found: _Columns,
    factors: Sequence[str] | None,
    continuous: Sequence[str],
    discrete: Sequence[str],
) -> Labels:
    """Read the factors, and add the other columns to `found` as its splits and ids."""
    named = roles.choose(found.others, factors or (), "--factors")
    continuous, discrete = (
        [column.name for column in roles.choose(found.others, names or (), flag)]
        for names, flag in ((continuous, "--continuous"), (discrete, "--discrete"))
    )
    flagged = {*continuous, *discrete}
    written = [c for c in found.others if c.name in found.is_continuous]
    if not found.splits:  # Earlier releases wrote a split that they had missed as a factor.
        written = [c for c in written if c.name.casefold() not in ("split", "partition")]
    kept = [*named, *written, *(c for c in found.others if c.name in flagged)]
    assigned = roles.assign(found.others, kept, found.first)
    found.splits += assigned.splits
    found.ids += assigned.ids
    found.notes += assigned.notes
    columns = assigned.factors if factors is None else named
    for name in (c.name for c in columns if c.name in found.is_continuous.keys() - flagged):
        (continuous if found.is_continuous[name] else discrete).append(name)
    if factors is None and not columns:
        found.notes.append("There are no factors beside the codes, so the rows have no labels.")
    elif factors is None and found.first and (series := _series(columns)):
        found.notes.append(
            f"Columns {series}* were taken as factors. If they are codes, pass --codes."
        )
    labeller = Labeller(continuous, discrete, strict=factors is not None, notes=found.notes)
    return labeller.read(columns, len(found.codes[0]))


def _series(columns: Sequence[Column]) -> str | None:
    """What the most numbered columns of fractions start with, such as `mu_`."""
    stems = Counter(
        numbered[1]
        for column in columns
        if (numbered := re.fullmatch(r"(\D+)\d+", column.name))
        and len(np.unique(column.numbers)) > len(column) / 2
    )
    return next((stem for stem, count in stems.most_common(1) if count > 1), None)


def _no_codes(name: str, table: Table) -> CorrdisError:
    where = f"{name}, line {table.header_line}" if table.header_line else name
    if any(_CODE.fullmatch(cell) for cell in table.columns[0].text()[:5]):
        return CorrdisError(
            f"{where}: the table looks transposed, since its rows are named z0, z1, ...: "
            "save it with a column for each code and factor"
        )
    if any(is_number(name) and not name.isdigit() for name in table.names):
        return CorrdisError(
            f"{where}: this row holds numbers, so the table has no header: "
            "add one above it that names the codes z0, z1, ... and the factors"
        )
    example = f"{_series(table.columns) or 'mu_'}*"
    return CorrdisError(
        f"{where}: the header {listing(table.names)} has no code columns z0, z1, ...: "
        f"name them, as in --codes {example!r}, or delete any lines above the real header"
    )


def _finite(columns: Sequence[Column]) -> FloatArray:
    for column in columns:
        if (bad := ~np.isfinite(column.numbers)).any():
            row = int(bad.argmax())
            raise column.error(
                f"{column.shown(row)}, but a code is a finite number: mend it, or delete the row",
                row,
            )
    return np.stack([column.numbers for column in columns], axis=1)


def _split(found: _Columns, partial: bool) -> IntArray | None:
    if not found.splits:
        return None
    split, note = roles.split_of(found.splits)
    trains = split == TRAINING
    if not partial and trains.all() == trains.any():
        problem = f"leaves no {'test' if trains.all() else 'training'} rows"
        raise found.splits[0].error(f"{problem}: mark some, or delete it to split at random")
    found.notes.append(note)
    return split
