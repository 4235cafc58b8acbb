"""A run's folder: one run in it, and one process training there."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from lightning_corrdis.callbacks.checkpoints import LAST
from lightning_corrdis.errors import CorrdisError


def folder_of(checkpoint: Path) -> Path:
    """The run folder in which a checkpoint now lies."""
    inside = checkpoint.absolute().parent.name == LAST.parent.name
    if inside and checkpoint.parent == Path():
        return Path("..")
    return checkpoint.parent.parent if inside else checkpoint.parent


def new_folder(name: str) -> Path:
    """Create a folder under `runs/` that no other run has."""
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{name}"
    for attempt in itertools.count(1):
        folder = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        return folder
    raise AssertionError("unreachable")


def require_unused(folder: Path) -> None:
    """Refuse a folder that holds another run."""
    if (folder / LAST).exists():
        raise CorrdisError(
            f"{folder} already holds a run: choose another folder, or resume it with "
            f"--ckpt_path {folder / LAST}"
        )
    if (folder / "scores.json").exists():
        raise CorrdisError(f"{folder} already holds scores: choose another folder")


@contextmanager
def occupy(folder: Path) -> Iterator[None]:
    """Keep other processes from training in a folder, and clear what killed ones left."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".training.lock")
    try:
        lock.acquire(timeout=1)
    except Timeout:
        raise CorrdisError(f"a run is training in {folder}: stop it, or choose another") from None
    try:
        for leftover in (folder / LAST.parent).glob(".*.partial.ckpt"):
            leftover.unlink()
        yield
    finally:
        lock.release()
