"""Named columns from whatever holds them: a text table, Parquet, JSON Lines, arrays or a frame."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from lightning_corrdis.arrays import Array
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.splits import names_split
from lightning_corrdis.io.archives import MAX_ROWS, Archive, as_array, open_archive
from lightning_corrdis.io.tables.cells import TEXT, Column, array_row
from lightning_corrdis.io.tables.delimited import MAX_COLUMNS, Table, read_delimited, text_encoding
from lightning_corrdis.text.phrases import listing, quoted

SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".parquet", ".pq")


def read_table(
    path: Path, is_data: Callable[[list[str]], bool] | None = None, encoding: str | None = None
) -> Table:
    """Read a table in the format that its suffix names, or else as delimited text.

    Args:
        path: A Parquet, JSON Lines, npy or text file.
        is_data: For a text table that needs no header: whether its top row is data.
        encoding: Of a text file, if it should not be detected.
    """
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        return Table(frame_columns(_read_parquet(path), str(path)), None)
    if suffix in (".jsonl", ".ndjson"):
        return _read_json_lines(path, encoding)
    if suffix == ".npy" and (archive := open_archive(path, "factors")):
        return Table(array_columns(archive, "factors", "factor_names", "factor_"), None)
    return read_delimited(path, is_data, encoding)


def frame_columns(frame: Any, file: str, place: Callable[[int], str] = array_row) -> list[Column]:
    """The columns of a pandas frame. A column of equally long lists gives `name_0`, `name_1`..."""
    if any(frame.index.names) or frame.index.dtype.kind not in "iu":
        frame = frame.reset_index(allow_duplicates=True)
    if not frame.size or len(frame) > MAX_ROWS:
        raise CorrdisError(f"{file} has shape {frame.shape}: give it 1 to {MAX_ROWS:,} rows")
    columns = []
    for name, series in frame.items():
        known = series.dropna()
        first = known.iloc[0] if len(known) else None
        if isinstance(first, bytes) or (isinstance(first, dict) and "bytes" in first):
            raise CorrdisError(
                f"{file}: column {quoted(name)} holds files, which a table cannot: "
                "save them in a folder and keep their names, or drop the column"
            )
        if isinstance(first, list | np.ndarray) and _are_vectors(series):
            cells = {f"{name}_{i}": c for i, c in enumerate(np.stack(series.tolist()).T)}
        elif isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf":
            cells = {str(name): series.to_numpy()}
        else:
            cells = {str(name): as_array(series.astype(object).where(series.notna(), ""))}
        columns += [Column(n, _cells(file, n, c), file, place) for n, c in cells.items()]
    return columns


def array_columns(archive: Archive, key: str, names: str = "", stem: str = "") -> list[Column]:
    """The columns of an array (rows, columns): named by the array `names`, or `stem` + a number."""
    array, file = archive.read(key), archive.name
    if array.dtype.names and array.ndim == 1:
        return [Column(n, _cells(file, key, array[n]), file) for n in array.dtype.names]
    if array.ndim == 1:
        array = array[:, None]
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
            f"{file}: array {quoted(key)} has shape {array.shape} but its names are "
            f"{listing(headers) or 'none'}: save it as (rows, columns), with a name for each column"
        )
    return [
        Column(name, _cells(file, key, cells), file)
        for name, cells in zip(headers, array.T, strict=True)
    ]


def single_column(archive: Archive, key: str, beside: str) -> Column:
    """An array with one value for each row of the array `beside`."""
    cells, rows = _cells(archive.name, key, archive.read(key).ravel()), archive.shape(beside)[0]
    if len(cells) != rows:
        raise CorrdisError(
            f"{archive.name}: array {key!r} has shape {archive.shape(key)} but {beside!r} has "
            f"{rows:,} rows: give it one value for each row"
        )
    return Column(key, cells, archive.name)


def split_columns(archive: Archive, beside: str) -> list[Column]:
    """The arrays, such as `split` or `is_test`, that say which part each row of `beside` is in."""
    return [single_column(archive, key, beside) for key in archive.keys if names_split(key)]


def _cells(file: str, key: str, array: Array) -> Array:
    """An array as numbers, or as text."""
    if array.dtype.kind == "S":
        array = np.strings.decode(array, "utf-8", "replace")
    if array.dtype.kind in "UT":
        return np.strings.strip(array.astype(TEXT))
    if array.dtype.kind not in "biuf":
        raise CorrdisError(f"{file}: array {key!r} holds {array.dtype}: save numbers or text")
    return np.asarray(array)


def _are_vectors(series: Any) -> bool:
    try:
        stacked = np.stack(series.tolist())
    except ValueError:
        return False
    return stacked.ndim == 2 and stacked.dtype.kind in "biuf"


def _read_parquet(path: Path) -> Any:
    import pandas as pd

    try:
        return pd.read_parquet(path)
    except ImportError:
        raise CorrdisError(f"reading {path} needs pyarrow: pip install pyarrow") from None
    except FileNotFoundError as error:
        raise CorrdisError(f"cannot read {path} (no such file): check the path") from error
    except (OSError, ValueError, NotImplementedError) as error:
        raise CorrdisError(f"{path} is damaged, or no Parquet file: save it again") from error


def _read_json_lines(path: Path, encoding: str | None) -> Table:
    import pandas as pd

    records = {}
    with path.open(encoding=text_encoding(path, encoding), errors="replace") as file:
        for line, text in enumerate(file, 1):
            if not text.strip():
                continue
            try:
                records[line] = {**json.loads(text)}
            except (ValueError, TypeError) as error:
                raise CorrdisError(
                    f"{path}, line {line}: this is no JSON object: write one on each line, "
                    'as in {"file_name": "1.png", "shape": "heart"}'
                ) from error
    lines = list(records)
    frame = pd.json_normalize(list(records.values()))
    return Table(frame_columns(frame, str(path), lambda row: f"line {lines[row]}"), None)
