"""Write a codes file whose codes arrive a block at a time."""

import itertools
import json
import os
import re
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.atomic import atomic
from lightning_corrdis.io.tables import CodesFile, write_codes


def require_replaceable(out: Path, *inputs: Any) -> None:
    """Refuse a path that is no codes file's, or where anything but older codes would be lost."""
    if out.suffix.lower() not in (".npz", ".csv") or out.is_dir():
        raise CorrdisError(f"cannot write codes to {out}: name a file that ends in .npz or .csv")
    if not out.exists():
        return
    for given in inputs:
        path = Path(given).expanduser() if isinstance(given, str | os.PathLike) else None
        if path and path.exists() and path.samefile(out):
            raise CorrdisError(f"--out would replace the input {given}: name a new file")
    if out.stat().st_size and not _holds_codes(out):
        raise CorrdisError(f"--out would replace {out}, which is no codes file: name a new file")


def _holds_codes(path: Path) -> bool:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return "codes.npy" in archive.namelist()
    with path.open("rb") as file:
        return bool(re.search(rb"(^|,)z0\b", file.readline(2**20)))


def stream_codes(
    out: Path, rest: CodesFile, blocks: Iterator[FloatArray], made_by: Mapping[str, Any]
) -> int:
    """Write the file whole or not at all, and return the number of dimensions.

    Args:
        out: An npz or a CSV file.
        rest: The labels, the split and the ids, with codes of no dimensions.
        blocks: The codes, as float32 (some rows, dimensions).
        made_by: What made them. An npz file keeps it as JSON, and a CSV file has no place for it.
    """
    with atomic(out) as partial, tempfile.TemporaryDirectory(".partial", ".", out.parent) as aside:
        first = next(blocks)
        blocks, shape = itertools.chain([first], blocks), (len(rest.labels), first.shape[1])
        rest = replace(rest, code_names=tuple(f"z{i}" for i in range(shape[1])))
        if out.suffix.lower() == ".csv":
            with (spool := Path(aside, "codes")).open("wb") as stream:
                stream.writelines(block.tobytes() for block in blocks)
            write_codes(partial, replace(rest, codes=np.memmap(spool, np.float32, "r", 0, shape)))
            return shape[1]
        write_codes(others := Path(aside, "rest.npz"), rest)
        with zipfile.ZipFile(partial, "w") as archive, zipfile.ZipFile(others) as written:
            for name in written.namelist():
                if name != "codes.npy":
                    archive.writestr(name, written.read(name))
            with archive.open("made_by.npy", "w") as member:
                np.save(member, json.dumps(made_by))
            with archive.open("codes.npy", "w", force_zip64=True) as member:
                header = {"descr": first.dtype.str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(member, header)
                member.writelines(block.tobytes() for block in blocks)
    return shape[1]
