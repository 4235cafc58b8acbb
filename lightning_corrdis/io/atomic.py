"""Write files so that a reader sees the old one or the whole new one, never a part."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def atomic(target: str | Path) -> Iterator[Path]:
    """Yield a path beside `target` that replaces it once the block ends without an error.

    The path keeps the target's suffix, so writers that choose a format by suffix can use it.
    """
    target = Path(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.stem}.{os.getpid()}.partial{target.suffix}")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(target)
    except OSError as error:
        # A full disk's error names no file, and others name the partial one.
        if error.errno and (error.filename is None or str(error.filename) == str(partial)):
            raise OSError(error.errno, os.strerror(error.errno), str(target)) from error
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


def remove_partials(folder: Path, stem: str | None = None) -> None:
    """Delete what killed processes left half written in a folder: all, or of one file."""
    name = re.compile(rf"\.+{re.escape(stem) if stem else '.+'}(\.(\d{{1,9}})\.partial)+(\.\w+)?")
    for path in folder.glob(".*.partial*"):
        if (found := name.fullmatch(path.name)) and not _is_running(int(found[2])):
            with suppress(OSError):
                path.unlink()


def _is_running(process: int) -> bool:
    if os.name != "posix":  # Windows has no harmless signal, but keeps a file that is open.
        return False
    try:
        os.kill(process, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def write_text(target: str | Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic(target) as partial:
        partial.write_text(text, encoding="utf-8")
