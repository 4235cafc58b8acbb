"""A folder of results: where it lies, whether it holds a run, and whether that is finished."""

import itertools
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.record import read_scores

LAST = Path("checkpoints/last.ckpt")
CONFIG, CURVES, SCORES = Path("config.yaml"), Path("curves.csv"), Path("scores.json")
RUNS = Path("runs")
OTHER_SCORES = Path("other-scores")
"""Where a run's scores go that were made with other data, settings or code than its own."""
REPLACED = Path("replaced")
"""Where the results go that a study or a run would otherwise write over."""
LOCK = ".training.lock"


def is_finished(protocol: Mapping[str, Any]) -> bool:
    """Whether scores with this protocol are final. Those that no training made always are.

    >>> [is_finished({"steps": 5, "max_steps": most}) for most in (5, 6, -1)]
    [True, False, False]
    >>> is_finished({"steps": 5, "max_steps": -1, "stopped_by_trainer": True})
    True
    """
    steps, most = protocol.get("steps"), protocol.get("max_steps")
    stopped = "stopped_early" in protocol or "stopped_by_trainer" in protocol
    return steps is None or most is None or stopped or 0 <= most <= steps


def holds_finished_run(folder: Path) -> bool:
    """Whether a training run has written the scores of its last step there."""
    protocol = scored_protocol(folder)
    counted = all(isinstance(protocol.get(key), int) for key in ("steps", "max_steps"))
    return counted and is_finished(protocol)


def scored_protocol(folder: Path) -> dict[str, Any]:
    """The protocol of a folder's scores; empty where there are none that can be read."""
    with suppress(CorrdisError):
        if isinstance(protocol := read_scores(folder / SCORES).get("protocol"), dict):
            return protocol
    return {}


def folder_of(checkpoint: Path) -> Path:
    """The run folder in which a checkpoint now lies."""
    inside = checkpoint.absolute().parent.name == LAST.parent.name
    if inside and checkpoint.parent == Path():
        return Path("..")
    return checkpoint.parent.parent if inside else checkpoint.parent


def new_folder(name: str, root: Path = RUNS) -> Path:
    """Create `runs/NAME`, or `runs/NAME-2` and so on, which no other process has."""
    stem = re.sub(r"[^\w-]+", "_", name)[:60]
    require_writable(root)
    for attempt in itertools.count(1):
        folder = root / (stem if attempt == 1 else f"{stem}-{attempt}")
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            break
    return folder


def require_free(folder: Path, command: str) -> None:
    """Refuse a folder that holds a training run, or where writing would fail."""
    remedy = "choose another folder"
    if command in ("audit", "adapt"):
        remedy += f", such as --out {folder / command}"
    elif command == "fit" and (folder / LAST).exists():
        remedy += f", or resume it with --ckpt_path {folder / LAST}"
    # `fit` may start again where it was killed before its first checkpoint.
    begun = all((folder / name).exists() for name in (CONFIG, LAST.parent))
    has_results = (folder / LAST).exists() or any(folder.glob("checkpoints/step-*.ckpt"))
    if has_results or (begun and (command != "fit" or (folder / SCORES).exists())):
        raise CorrdisError(f"{folder} already holds a training run: {remedy}")
    require_writable(folder)


def require_writable(folder: Path, remedy: str = "choose another folder") -> None:
    """Refuse a folder that can be neither written to nor made."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise CorrdisError(f"cannot write into {folder} ({error.strerror}): {remedy}") from error


@contextmanager
def occupy(folder: Path) -> Iterator[None]:
    """Keep other processes from training in a folder."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(timeout=1)
    except Timeout:
        raise CorrdisError(f"a run is training in {folder}: stop it, or choose another") from None
    try:
        yield
    finally:
        lock.release()
