"""Decide what a column is for: one that the user named, an id, or the split."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.splits import Split, SplitError, marks_split, read_split
from lightning_corrdis.io.tables.cells import TEXT, Column
from lightning_corrdis.text.phrases import listing, quoted

_INDEX = re.compile(r"|#|unnamed: ?\d+(\.\d+)?|\.\.\.\d+|level_\d+|index|idx|row[ _.]?names?")
_ID = re.compile(
    r"u?u?id|(image|img|file|sample|row)[ _.-]?(file[ _.-]?)?(id|idx|index|name|path|no|number)"
)
_FILE_NAME = re.compile(r"(?i).*\.(png|jpe?g|jfif|bmp|gif|tiff?|webp|p[bgpn]m|npy|wav|flac|mp[34])")
_REMARKS = re.compile(r"(?i)(remark|note|comment|description|caption)s?|text|url")
_SAMPLE = 200
_ID_IF_UNIQUE = re.compile(
    r"(.*[ _.-])?(id|idx|index|key|name|no\.?|nr\.?|number|file|path|image|img|sample|row)"
)


def choose(columns: Sequence[Column], wanted: Sequence[str], flag: str) -> list[Column]:
    """The columns that a flag names, in its order. A name may be a pattern, such as `mu_*`."""
    chosen: dict[int, Column] = {}
    for name in [wanted] if isinstance(wanted, str) else map(str, wanted):
        found = (
            [c for c in columns if c.name == name]
            or [c for c in columns if c.name.casefold() == name.casefold()]
            or [c for c in columns if fnmatchcase(c.name.casefold(), name.casefold())]
        )
        if not found and "," in name:
            found = choose(columns, [part.strip() for part in name.split(",") if part], flag)
        if not found:
            names = [c.name for c in columns if c.name]
            remedy = f"choose from {listing(names, 20)}" if names else "there are none to name"
            raise CorrdisError(f"{flag} names {quoted(name)}, which is no such column: {remedy}")
        chosen |= {id(column): column for column in found}
    return list(chosen.values())


def without(columns: Sequence[Column], taken: Sequence[Column]) -> list[Column]:
    """The columns that are not among `taken`."""
    known = set(map(id, taken))
    return [column for column in columns if id(column) not in known]


def require_distinct_names(columns: Sequence[Column]) -> None:
    """Refuse two columns of one name."""
    seen = set()
    for column in columns:
        if column.name in seen:
            raise column.error("appears twice: rename or delete one of the two")
        seen.add(column.name)


def is_index(column: Column) -> bool:
    """Whether a column is the index that pandas, R or a spreadsheet adds."""
    return _INDEX.fullmatch(column.name.casefold()) is not None


def is_id(column: Column, first: bool = False) -> bool:
    """Whether a column names rows: by its header, or as a first column that counts them."""
    name = re.sub(r"(?<=[a-z])(?=I[dD]$)", "_", column.name).casefold()
    if is_index(column) or _ID.fullmatch(name) or holds_file_names(column):
        return True
    if _ID_IF_UNIQUE.fullmatch(name):
        fractional = (np.nan_to_num(column.numbers) % 1).any()
        return not fractional and len(set(column.cells.tolist())) == len(column)
    return first and column.numbers[0] in (0, 1) and bool((np.diff(column.numbers) == 1).all())


def holds_file_names(column: Column) -> bool:
    """Whether most of a column's first cells end as the names of pictures or recordings do."""
    sample = column.cells[:_SAMPLE] if column.cells.dtype == TEXT else ()
    return sum(bool(_FILE_NAME.fullmatch(cell)) for cell in sample) > len(sample) / 2


@dataclass(frozen=True)
class Roles:
    """The columns beside some codes or images, by what they are for.

    Attributes:
        notes: A sentence for each column that is left out.
    """

    factors: list[Column]
    splits: list[Column]
    ids: list[Column]
    notes: list[str]


def assign(columns: Sequence[Column], named: Sequence[Column], first: Column | None) -> Roles:
    """Sort columns into splits, ids and factors.

    Args:
        columns: All but the codes.
        named: Those that the user called factors, whatever they look like.
        first: The table's first column, which may count its rows.
    """
    roles = Roles([], [], [], [])
    for column in columns:
        name = f"Column {quoted(column.name)}" if column.name else "A column without a name"
        if any(column is other for other in named):
            roles.factors.append(column)
        elif marks_split(column.name, column.cells):
            roles.splits.append(column)
        elif is_id(column, column is first):
            roles.ids.append(column)
            roles.notes.append(f"{name} was taken as an index or id, and is not scored.")
        elif _REMARKS.fullmatch(column.name) and _is_free_text(column):
            roles.notes.append(f"{name} was taken as remarks, and is not scored.")
        else:
            roles.factors.append(column)
    return roles


def _is_free_text(column: Column) -> bool:
    """Text with gaps or few repeats. A `note` may also be a factor, as in music."""
    words = np.isnan(column.numbers) & ~column.missing
    varied = len(set(column.cells[:_SAMPLE].tolist())) > min(len(column), _SAMPLE) / 2
    return bool(words.any() and (column.missing.any() or varied))


def split_of(columns: Sequence[Column]) -> Split:
    """The split that some columns mark. An error names the file and the line."""
    by_name = {column.name: column for column in columns}
    try:
        return read_split({name: column.cells for name, column in by_name.items()})
    except SplitError as error:
        raise by_name[error.column].error(error.problem, error.row) from None
