"""Read a codes file: any model's latent codes, beside the factors of the same rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from lightning_corrdis.arrays import Array, BoolArray, FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.factors.splits import TEST, TRAINING, names_split, rows_to_test
from lightning_corrdis.io.archives import Npz, cells_of, columns_of, require_rows
from lightning_corrdis.io.tables import roles
from lightning_corrdis.io.tables.cells import Column, is_number, listing
from lightning_corrdis.io.tables.delimited import Table, read_table
from lightning_corrdis.io.tables.labelling import Labeller, natural_key

FORMAT = 1
MIN_ROWS = 20

_CODE = re.compile(r"z[ _.]?\d+", re.IGNORECASE)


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
    """A file's columns by their role, and what the file itself says of its factors."""

    codes: list[Column]
    factors: list[Column]
    splits: list[Column] = field(default_factory=list)
    ids: Column | None = None
    is_continuous: dict[str, bool] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def read_codes(
    path: str | Path,
    *,
    codes: Sequence[str] | None = None,
    factors: Sequence[str] | None = None,
    continuous: Sequence[str] = (),
    discrete: Sequence[str] = (),
    partial: bool = False,
) -> CodesFile:
    """Read an npz file or a text table of codes and factors.

    Args:
        path: An npz file with `codes` and `factors`, or a table such as a CSV file.
        codes: Names or patterns of the code columns. By default `z0`, `z1` and so on.
        factors: Names or patterns of the factors. By default all other columns but ids.
        continuous: Factors to take as continuous, whatever their values.
        discrete: Factors to take as classes, whatever their values.
        partial: Let labels be empty, which makes them NaN, and let the rows be few.
    """
    path = Path(path)
    read = _from_npz if path.suffix.lower() in (".npz", ".npy") else _from_table
    found = read(path, codes or None, factors)
    rows = len(found.codes[0])
    if rows < (1 if partial else MIN_ROWS):
        raise CorrdisError(
            f"{path} has too few rows ({rows}): give at least {MIN_ROWS}, and thousands if you can"
        )
    continuous, discrete = (
        [column.name for column in roles.choose(found.factors, names or (), flag)]
        for names, flag in ((continuous, "--continuous"), (discrete, "--discrete"))
    )
    for column in found.factors:
        if column.name in found.is_continuous and column.name not in (*continuous, *discrete):
            (continuous if found.is_continuous[column.name] else discrete).append(column.name)
    values = _finite(found.codes)
    split = _split(found, partial)
    labels = Labeller(continuous, discrete, partial, notes=found.notes).read(found.factors, rows)
    return CodesFile(
        values,
        tuple(column.name for column in found.codes),
        labels,
        None,
        tuple(found.ids.text()) if found.ids else None,
        tuple(found.notes),
        split,
    )


def _from_npz(path: Path, codes: Sequence[str] | None, factors: Sequence[str] | None) -> _Columns:
    npz = Npz(path)
    if "format" in npz and npz.read("format").tolist() != FORMAT:
        raise CorrdisError(f"{path} is not in format {FORMAT}: upgrade lightning-corrdis")

    def columns(key: str, names: str, stem: str) -> list[Column]:
        array = npz.read(key)
        if key != "codes":
            require_rows(path, key, array.shape, "codes", len(found.codes[0]))
        return columns_of(path, key, array, npz.read(names) if names in npz else None, stem)

    def single(key: str) -> Column:
        cells = cells_of(path, key, npz.read(key).ravel())
        require_rows(path, key, cells.shape, "codes", len(found.codes[0]))
        return Column(key, cells, str(path))

    found = _Columns(columns("codes", "code_names", "z"), [])
    if not found.codes:
        raise CorrdisError(f"{path}: array 'codes' has no columns: save it as (rows, latents)")
    if "factors" in npz or factors or "labels" in npz:
        found.factors = columns("factors", "factor_names", "factor_")
    else:
        found.notes.append("The file has no array 'factors', so the rows have no labels.")
    if "is_continuous" in npz:
        kinds = npz.read("is_continuous").ravel()
        require_rows(path, "is_continuous", kinds.shape, "factor_names", len(found.factors))
        found.is_continuous = {c.name: bool(k) for c, k in zip(found.factors, kinds, strict=True)}
    found.splits = [single(key) for key in npz if names_split(key)]
    if "format" not in npz:
        named = roles.choose(found.factors, factors or (), "--factors")
        found.splits += filter(roles.is_split, _without(found.factors, named))
        found.factors = _without(found.factors, found.splits)
    found.ids = single("ids") if "ids" in npz else None
    if codes:
        found.codes = roles.choose(found.codes, codes, "--codes")
    if factors is not None:
        found.factors = roles.choose(found.factors, factors, "--factors")
    elif "format" not in npz:
        _set_ids_aside(found, first=None)
    return found


def _from_table(path: Path, codes: Sequence[str] | None, factors: Sequence[str] | None) -> _Columns:
    table = read_table(path)
    named = roles.choose(table.columns, factors or (), "--factors")
    if codes:
        chosen = roles.choose(table.columns, codes, "--codes")
        if both := [c.name for c in chosen if any(c is other for other in named)]:
            raise CorrdisError(f"--codes and --factors both name {listing(both)}: keep it in one")
    else:
        chosen = [c for c in _without(table.columns, named) if _CODE.fullmatch(c.name)]
        chosen.sort(key=lambda column: natural_key(column.name))
    if not chosen:
        raise _no_codes(path, table)
    roles.require_distinct_names(chosen)
    rest = _without(table.columns, [*chosen, *named])
    splits = list(filter(roles.is_split, rest))
    found = _Columns(chosen, _without(rest, splits), splits)
    _set_ids_aside(found, first=table.columns[0])
    if factors is not None:
        found.factors = named
    elif not found.factors:
        found.notes.append("The table has no column of factors, so the rows have no labels.")
    elif series := _series(found.factors):
        found.notes.append(
            f"Columns {series}* were taken as factors. If they are codes, pass --codes."
        )
    return found


def _without(columns: Sequence[Column], taken: Sequence[Column]) -> list[Column]:
    known = set(map(id, taken))
    return [column for column in columns if id(column) not in known]


def _set_ids_aside(found: _Columns, first: Column | None) -> None:
    ids = [column for column in found.factors if roles.is_id(column, column is first)]
    found.factors = _without(found.factors, ids)
    found.ids = found.ids or min(ids, key=roles.is_index, default=None)
    found.notes += map(roles.id_note, ids)


def _series(columns: Sequence[Column]) -> str | None:
    """What the most numbered columns of fractions start with, such as `mu_`."""
    stems = Counter(
        numbered[1]
        for column in columns
        if (numbered := re.fullmatch(r"(\D+)\d+", column.name))
        and len(np.unique(column.numbers)) > len(column) / 2
    )
    return next((stem for stem, count in stems.most_common(1) if count > 1), None)


def _no_codes(path: Path, table: Table) -> CorrdisError:
    where = f"{path}, line {table.header_line}"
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
