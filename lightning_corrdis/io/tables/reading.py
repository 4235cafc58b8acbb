"""Read a table into a DataFrame: from text, Parquet, JSON Lines, arrays or memory.

Its columns have distinct names, and hold numbers or stripped text. For messages, `attrs["file"]`
says where it came from, and its index gives each row's line or number there. `attrs["array"]` marks
the columns of an array, which were put there on purpose.
"""

import codecs
import csv
import io
import json
import lzma
import math
import os
import re
import textwrap
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
from pandas.io.common import get_handle

from lightning_corrdis.arrays import Array, FloatArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.splits import names_split
from lightning_corrdis.io.archives import (
    ARRAY_SUFFIXES,
    MAX_ROWS,
    Archive,
    H5ad,
    InMemory,
    as_array,
    open_archive,
)
from lightning_corrdis.io.tables.declared import NOTHING, Declared, names_subject, repeats
from lightning_corrdis.io.tables.text import MAX_COLUMNS, IsData, read_text, written_lists
from lightning_corrdis.io.tables.values import finite, is_number, numbers
from lightning_corrdis.text.phrases import listing, quoted

COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
_TEXT, _PARQUET = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson"), (".parquet", ".pq")
TABLE_SUFFIXES = (*_TEXT, *_PARQUET, *(text + end for text in _TEXT for end in COMPRESSED))
MAX_BYTES = 500 * 10**6

_NOT_READ = (
    ".xlsx", ".xlsm", ".xls", ".ods", ".pkl", ".pickle", ".joblib", ".ckpt", ".feather", ".arrow",
    ".rds", ".rda", ".rdata", ".sav", ".dta", ".json", ".mtx", ".tar", ".zst",
)  # fmt: skip
_DAMAGE = (OSError, ValueError, EOFError, RuntimeError, csv.Error)
_DAMAGED_PACKING = (zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_IDS = re.compile(r"((sample|image|row|cell|obs|file)[ _]?)?(id|name|path|file|barcode|key)s?")


def read_table(
    source: Any, encoding: str | None = None, is_data: IsData | None = None, legacy: bool = False
) -> pd.DataFrame:
    """Read a table in the format that its suffix names, or else as delimited text.

    Args:
        source: A file; or a DataFrame, a dict of columns or an array (rows, columns).
        encoding: Of a text file that is not UTF-8.
        is_data: Whether the top row of a text table is data. By default, a row of numbers is.
        legacy: Read text as release 0.2 did: the top row is a header, and a list is one cell.
    """
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, "the DataFrame")
    if not isinstance(source, str | os.PathLike):
        return array_table(InMemory({"labels": source}), "labels", "factor_names", "factor_")
    path = Path(source)
    if not path.is_file():
        raise CorrdisError(f"cannot read {path} (no such file): check the path")
    if path.suffix.lower() in ARRAY_SUFFIXES and (archive := open_archive(path, "factors")):
        key = next((k for k in ("factors", "labels") if k in archive), None)
        if key and path.suffix.lower() != ".npy":
            return archive_table(archive, key)
        key = archive.keys[0] if len(archive.keys) == 1 else "factors"
        return array_table(archive, key, "factor_names", "factor_")
    suffix, packed = unpacked(path).suffix.lower(), path != unpacked(path)
    if suffix in _NOT_READ or (packed and suffix in (*ARRAY_SUFFIXES, *_PARQUET)):
        raise _not_read(path)
    try:
        if suffix in _PARQUET:
            return _from_frame(pd.read_parquet(path), str(path))
        with _open_text(path, encoding or "utf-8") as file:
            if suffix in (".jsonl", ".ndjson"):
                return _from_json_lines(file)
            text = read_text(file, is_data or ((lambda top: False) if legacy else None))
    except CorrdisError:
        raise
    except UnicodeError as error:
        if suffix not in _TEXT:
            raise _not_read(path) from error
        raise CorrdisError(
            f"{path} is not a text table in {encoding or 'UTF-8'}: save it as CSV in UTF-8, or "
            "name its encoding, as in --encoding cp1252 or utf-16 (for training, --data.encoding)"
        ) from error
    except (*_DAMAGE, *_DAMAGED_PACKING) as error:
        cause = textwrap.shorten(str(error), 120)
        remedy = "unpack it first" if packed else "save it again"
        raise CorrdisError(f"cannot read {path} as a table ({cause}): {remedy}") from error
    columns = [(str(name), column.to_numpy()) for name, column in text.items()]
    if not legacy:
        columns = [part for name, cells in columns for part in _spread(name, written_lists(cells))]
    return _table(columns, str(path), text.index)


def unpacked(path: Path) -> Path:
    """A path without the suffix of its compression."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


def read_weights(path: Path) -> FloatArray:
    """The block of numbers in an npy file, or in a text table without its row and column names."""

    def is_weights(top: list[str]) -> bool:
        filled = list(filter(None, top))  # pandas heads its columns 0, 1, 2 and so on.
        counts = len(filled) > 2 and filled == list(map(str, range(len(filled))))
        return is_number(top[0]) and not counts

    table = read_table(path, is_data=is_weights)
    corner, *others = table.columns
    crossed = all(map(is_number, others)) and not is_number(corner)
    if others and (crossed or corner == "Unnamed: 0" or np.isnan(numbers(table[corner])).all()):
        table = table[others]
    return finite(table, "give a weight, or 0")


def archive_table(
    archive: Archive, beside: str, declared: Declared = NOTHING, factors: bool = True
) -> pd.DataFrame:
    """The labels, split, ids and subjects that an archive holds for the rows of `beside`."""
    rows = archive.header(beside).shape[0]
    table = _table([], archive.name, pd.RangeIndex(rows))
    if factors and isinstance(archive, H5ad):
        if archive.obs.size:
            table = _from_frame(archive.obs.reset_index(drop=True), archive.name)
    elif factors and (key := next((k for k in ("factors", "labels") if k in archive), None)):
        archive.require_rows(key, beside)
        table = array_table(archive, key, "factor_names", "factor_")
        if archive.shape("exact_labels") == () and "exact_labels" in archive:
            table["exact_labels"] = archive.read("exact_labels").item()
    asked = (name for names in (declared.factors, declared.pair) for name in np.ravel(names or []))
    named = {str(name).casefold(): str(name) for name in asked if factors and name not in table}
    lists = [k for k in archive.keys if _IDS.fullmatch(k) and archive.shape(k) == (rows,)]
    ids = "ids" if "ids" in archive or declared.legacy else next(iter(lists), None)
    for key in archive.keys:
        if key in named and archive.shape(key) in ((rows,), (rows, 1)):
            table[named[key]] = _cells(archive.name, key, archive.read(key).ravel())
            continue
        if not (key == ids or names_split(key) or _is_subject(archive, key, declared, table)):
            continue
        if len(cells := _cells(archive.name, key, archive.read(key).ravel())) != rows:
            raise CorrdisError(
                f"{archive.name}: array {key!r} has shape {archive.shape(key)} but {beside!r} has "
                f"{rows:,} rows: give it one value for each row"
            )
        name = "ids" if key == ids else key
        table.insert(0, f"{name} array" if name in table else name, cells)
    return table


def _is_subject(archive: Archive, key: str, declared: Declared, table: pd.DataFrame) -> bool:
    """Whether an array beside a table says whose row each is, where the table does not."""
    if declared.subject is not None:
        return key == (declared.subject_name or "").casefold() and key not in table
    fits = names_subject(key) and math.prod(archive.shape(key)) == len(table)
    return fits and repeats(pd.Series(_cells(archive.name, key, archive.read(key).ravel())))


def array_table(archive: Archive, key: str, names: str, stem: str) -> pd.DataFrame:
    """An array (rows, columns), named by its fields, by the array `names`, or `stem` + a number."""
    array, file = archive.read(key), archive.name
    if array.dtype.names and array.ndim == 1:
        return _table(
            ((n, _cells(file, key, array[n])) for n in array.dtype.names), file, array=True
        )
    array = array[:, None] if array.ndim == 1 else array
    if array.ndim != 2 or array.shape[1] > MAX_COLUMNS:
        raise CorrdisError(
            f"{file}: array {key!r} has shape {array.shape}: "
            f"save it as (rows, columns), with {MAX_COLUMNS:,} columns or fewer"
        )
    headers = [f"{stem}{i}" for i in range(array.shape[1])]
    if names in archive:
        headers = [str(name) for name in _cells(file, names, archive.read(names).ravel())]
    if len(headers) != array.shape[1] or "" in headers:
        raise CorrdisError(
            f"{file}: array {key!r} has shape {array.shape} but its names are "
            f"{listing(headers) or 'none'}: save it as (rows, columns), with a name for each column"
        )
    columns = zip(headers, _cells(file, key, array).T, strict=True)
    return _table(columns, file, pd.RangeIndex(len(array)), array=True)


def _table(
    columns: Iterable[tuple[str, Array]], file: str, index: Any = None, array: bool = False
) -> pd.DataFrame:
    """Of two columns with one name the first stays, and `attrs["twice"]` lists the name."""
    named = [(name or f"Unnamed: {i}", cells) for i, (name, cells) in enumerate(columns)]
    counts, firsts = Counter(name for name, _ in named), dict(reversed(named))
    table = pd.DataFrame({name: firsts[name] for name in counts}, index)
    if len(table) > MAX_ROWS:
        raise CorrdisError(f"{file} has more than {MAX_ROWS:,} rows: keep a sample of them")
    table.attrs = {
        "file": file,
        "array": array,
        "twice": [name for name in counts if counts[name] > 1],
    }
    return table


def _cells(file: str, key: str, array: Array) -> Array:
    """An array as numbers, or as text."""
    if array.dtype.kind == "S":
        array = np.strings.decode(array, "utf-8", "replace")
    if array.dtype.kind in "UT":
        return np.strings.strip(array).astype(object)
    if array.dtype.kind not in "biuf":
        raise CorrdisError(f"{file}: array {key!r} holds {array.dtype}: save numbers or text")
    native = array.dtype.newbyteorder("=")
    return array.astype(np.float32 if native == np.float16 else native, copy=False)


def _from_frame(frame: pd.DataFrame, file: str, index: Any = None) -> pd.DataFrame:
    if any(frame.index.names) or not frame.index.equals(pd.RangeIndex(len(frame))):
        frame = frame.reset_index(allow_duplicates=True)
    if not frame.size:
        raise CorrdisError(f"{file} has shape {frame.shape}: give it rows and columns")
    columns: list[tuple[str, Array]] = []
    notes = []
    for name, series in frame.items():
        if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf":
            columns.append((str(name), series.to_numpy()))
        elif all(
            isinstance(c, list | np.ndarray) and len(c) == len(series.iloc[0]) for c in series
        ):
            columns += _spread(str(name), as_array(series.tolist()))
        else:  # Pictures that Parquet holds as bytes are passed over, like any empty column.
            known = series.notna() & np.array([not isinstance(c, bytes | dict) for c in series])
            if series.notna().any() and not known.any():
                notes.append(f"Column {quoted(name)} holds pictures or objects: they are not read.")
            cells = map(str, series.astype(object).where(known, ""))
            columns.append((str(name), np.array(list(cells), "T")))
    table = _table(((name, _cells(file, name, cells)) for name, cells in columns), file, index)
    table.attrs["notes"] = notes
    return table


def _spread(name: str, cells: Array) -> list[tuple[str, Array]]:
    """A column of equally long lists gives `name_0`, `name_1` and so on."""
    if cells.ndim == 1:
        return [(name, cells)]
    return [(f"{name}_{i}", part) for i, part in enumerate(cells.reshape(len(cells), -1).T)]


def _from_json_lines(file: TextIO) -> pd.DataFrame:
    records = {}
    for line, text in enumerate(file, 1):
        try:
            if text.strip():
                records[line] = {**json.loads(text)}
        except (ValueError, TypeError) as error:
            raise CorrdisError(
                f"{file.name}, line {line}: this is no JSON object: write one on each line, "
                'as in {"file_name": "1.png", "shape": "heart"}'
            ) from error
    frame = pd.json_normalize(list(records.values()))
    return _from_frame(frame, file.name, pd.Index(list(records), name="line"))


def _open_text(path: Path, encoding: str) -> TextIO:
    with get_handle(path, "rb", compression="infer", is_text=False) as opened:
        size = path.stat().st_size
        content = io.BytesIO(opened.handle.read(MAX_BYTES + 1) if size <= MAX_BYTES else b"")
    if (size := max(size, len(content.getvalue()))) > MAX_BYTES:
        raise CorrdisError(
            f"{path} holds at least {size // 10**6:,} MB, and a text table must be under "
            f"{MAX_BYTES // 10**6}: keep fewer rows, or save it as .npz"
        )
    content.name = str(path)
    try:
        is_utf8 = codecs.lookup(encoding).name == "utf-8"
        return io.TextIOWrapper(content, "utf-8-sig" if is_utf8 else encoding)
    except LookupError:
        raise CorrdisError(f"unknown --encoding {encoding!r}: name one such as cp1252") from None


def _not_read(path: Path) -> CorrdisError:
    kind = path.name.removeprefix(unpacked(path).stem) or "its own"
    return CorrdisError(
        f"{path} is in a format that is not read ({kind}): save it as CSV in UTF-8, Parquet, "
        f"JSON Lines or one of {', '.join(ARRAY_SUFFIXES)}, and unpack an archive first"
    )
