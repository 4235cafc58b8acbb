"""The cache folder, and the one-time conversion of images to a file that every run maps."""

import glob
import hashlib
import math
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from tqdm import tqdm

from lightning_corrdis.arrays import Array
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.archives import Npz
from lightning_corrdis.io.atomic import atomic

FORMAT = 1
"""Part of each cached file's name. Raise it when the same input would give other pixels."""

_MOVE_THE_CACHE = "set CORRDIS_CACHE to another folder"


def cached_file(
    cache: Path, name: str, size: int | tuple[int, int] | None, framing: str = "stretch"
) -> Path:
    """Where the images called `name` lie once they are converted to a size. Vectors have none.

    >>> cached_file(Path("cache"), "shapes3d", 64).as_posix()
    'cache/converted/shapes3d-64px.v1.npy'
    """
    sides = "x".join(map(str, dict.fromkeys(size if isinstance(size, tuple) else [size])))
    form = "vectors" if size is None else f"{sides}px" + "-crop" * (framing == "crop")
    return cache / "converted" / f"{name}-{form}.v{FORMAT}.npy"


def cached_sides(cache: Path, name: str) -> list[int]:
    """The sides to which the images called `name` have been converted."""
    pattern = re.compile(rf"{re.escape(name)}-(\d+)px\.v{FORMAT}\.npy")
    matches = (pattern.fullmatch(path.name) for path in cache.glob("converted/*"))
    return sorted(int(match[1]) for match in matches if match)


def stamp(files: Sequence[Path]) -> str:
    """A name for the conversion of some files that changes when one of them does."""
    states = (f"{f.resolve()} {f.stat().st_size} {f.stat().st_mtime_ns}" for f in files)
    return f"{files[0].stem[:40]}-{hashlib.sha256(os.fsencode(''.join(states))).hexdigest()[:12]}"


def recall(record: Path, compute: Callable[[], dict[str, Any]]) -> dict[str, Array]:
    """Some small arrays, which are computed once and then read from an npz file in the cache."""
    make_once(record, 10**6, lambda partial: np.savez(partial, **compute()))
    try:
        stored = Npz(record)
        return {key: stored.read(key) for key in stored.keys}
    except CorrdisError as error:
        raise CorrdisError(f"{record} is damaged: delete it, and it is made again") from error


def human_size(size: float) -> str:
    """A number of bytes as text.

    >>> human_size(267_573_662), human_size(5.9e9)
    ('268 MB', '5.9 GB')
    """
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{math.ceil(size / 1e6)} MB"


def make_once(target: Path, size: int, write: Callable[[Path], None]) -> None:
    """Have exactly one process make `target`, whole or not at all, unless it exists.

    Args:
        target: A file in the cache.
        size: The bytes of free disk that it needs.
        write: Writes the content to the path that it is given.
    """
    if target.exists():
        return
    lock = FileLock(target.with_name(f".{target.name}.lock"))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            held = lock.acquire(timeout=1)
        except Timeout:
            print(f"Waiting for another process to finish {target.name}", file=sys.stderr)
            held = lock.acquire()
        with held:
            if not target.exists():
                _make_room(target, size)
                with atomic(target) as partial:
                    write(partial)
    except OSError as error:
        raise CorrdisError(
            f"cannot write {target} ({error.strerror or error}): mend that, or {_MOVE_THE_CACHE}"
        ) from error


def convert_once(
    target: Path, shape: tuple[int, ...], blocks: Callable[[], Iterable[Array]]
) -> None:
    """Stream images into an `.npy` file that can be mapped, unless it exists.

    Args:
        target: The file, usually from `cached_file`.
        shape: (rows, height, width, channels) of uint8 images, or (rows, features) of float32
            vectors.
        blocks: Gives the images in order, a few at a time. It is called only if there is work to
            do, and reports unreadable input as `CorrdisError`.
    """
    dtype = np.dtype("<f4" if len(shape) == 2 else "u1")

    def write(partial: Path) -> None:
        header = {"descr": dtype.str, "fortran_order": False, "shape": tuple(map(int, shape))}
        title = f"Preparing {target.name}"
        rows = 0
        with (
            partial.open("wb") as file,
            tqdm(total=shape[0], desc=title, unit=" rows", delay=1, mininterval=1) as progress,
        ):
            np.lib.format.write_array_header_1_0(file, header)
            for block in blocks():
                if block.dtype != dtype or block.shape[1:] != shape[1:]:
                    raise ValueError(f"a {block.dtype} block {block.shape} does not fit {shape}")
                file.write(np.ascontiguousarray(block).data)
                rows += len(block)
                progress.update(len(block))
        if rows != shape[0]:
            raise CorrdisError(
                f"expected {shape[0]:,} images for {target.name} but read {rows:,}: "
                "check that the source is whole, and run again"
            )

    make_once(target, math.prod(shape) * dtype.itemsize, write)


def _make_room(target: Path, size: int) -> None:
    """Delete what killed processes left, and check the disk. Only the lock's holder may do so."""
    for leftover in target.parent.glob(f".{glob.escape(target.stem)}.*.partial{target.suffix}"):
        leftover.unlink()
    if (free := shutil.disk_usage(target.parent).free) < size:
        raise CorrdisError(
            f"{target.name} needs {human_size(size)} but {target.parent} has "
            f"{human_size(free)} free: make room, or {_MOVE_THE_CACHE}"
        )


def cache_folder(override: str | None = None) -> Path:
    """The cache: `override`, else `$CORRDIS_CACHE`, else the user's cache folder."""
    if chosen := override or os.environ.get("CORRDIS_CACHE"):
        return Path(chosen).expanduser().absolute()
    import pooch

    return Path(pooch.os_cache("lightning-corrdis"))
