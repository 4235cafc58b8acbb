"""A study's folder: what is planned, what is finished, and who trains what.

study.json          the name, and every planned run with its flags
runs/NAME/          a run's own folder, with its log.txt
"""

import fcntl
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.atomic import write_text
from lightning_corrdis.io.run_folders import LAST, holds_finished_run, require_free
from lightning_corrdis.study.grid import as_arguments
from lightning_corrdis.study.planning import PlannedRun

FORMAT = 1
FIT = (sys.executable, "-m", "lightning_corrdis", "fit")
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


@dataclass(frozen=True)
class Task:
    """A run in its folder. It is small and imports no torch, so it can be sent to a cluster."""

    folder: Path
    arguments: tuple[str, ...]
    steps: int
    command: tuple[str, ...] = FIT

    @property
    def log(self) -> Path:
        """The output of every attempt, oldest first."""
        return self.folder / "log.txt"

    @property
    def checkpoint(self) -> Path:
        """Where a stopped run goes on from."""
        return self.folder / LAST

    def finished(self) -> bool:
        """Whether the scores of the last step are written."""
        return holds_finished_run(self.folder)

    def start(self, threads: int, environment: Mapping[str, str]) -> subprocess.Popen | None:
        """Start or resume the run, unless it is finished or another process trains it.

        The process inherits the lock, so the run stays claimed for exactly as long as it lives,
        even if its launcher is killed. It leads a group of its own, so that a terminal's Ctrl-C
        reaches it once, through the launcher.
        """
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / ".lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return None
            except OSError as error:
                raise CorrdisError(
                    f"files in {self.folder} cannot be locked ({error.strerror}): "
                    "put --out on a file system that supports flock"
                ) from None
            if self.finished():
                return None
            arguments = (*self.arguments, "--trainer.default_root_dir", str(self.folder))
            if self.checkpoint.exists():
                arguments = ("--ckpt_path", str(self.checkpoint))
            limits = dict.fromkeys(_THREAD_VARIABLES, str(threads))
            with self.log.open("a", encoding="utf-8") as log:
                print(f"$ corrdis fit {shlex.join(arguments)}", file=log, flush=True)
                return subprocess.Popen(
                    [*self.command, *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env={**os.environ, **limits, "PYTHONUNBUFFERED": "1", **environment},
                    pass_fds=[lock.fileno()],
                    process_group=0,
                )

    def last_words(self) -> str:
        """The last line of the log, which names the cause of a failure."""
        if not self.log.exists():
            return "it never started"
        with self.log.open("rb") as log:
            log.seek(max(0, self.log.stat().st_size - 2000))
            lines = log.read().decode(errors="replace").strip().splitlines()
        return lines[-1].strip() if lines else "its log is empty"


def tasks(out: Path, runs: Sequence[PlannedRun]) -> list[Task]:
    """Give each run its folder under `out`."""
    root = out.resolve() / "runs"
    # A run that only time limits has -1 steps, and takes no part in the estimate of the time left.
    return [Task(root / r.name, tuple(as_arguments(r.flags)), max(r.steps, 0)) for r in runs]


def write_manifest(out: Path, name: str, runs: Sequence[PlannedRun]) -> None:
    """Record the whole plan, so that a report can say how much of it is done."""
    require_free(out, "study")
    read_manifest(out)
    planned = {run.name: {"parts": run.parts, "flags": as_arguments(run.flags)} for run in runs}
    try:
        write_text(
            out / "study.json", json.dumps({"format": FORMAT, "name": name, "runs": planned})
        )
    except OSError as error:
        raise CorrdisError(f"cannot write in {out} ({error.strerror}): change --out") from None


def read_manifest(out: Path) -> dict[str, Any] | None:
    """The plan that `out` holds, or None where it is no study's folder."""
    path = out / "study.json"
    if not path.is_file():
        return None
    try:
        manifest = json.loads(path.read_bytes())
        if manifest["format"] == FORMAT and isinstance(manifest["runs"], dict):
            return manifest
    except (OSError, ValueError, KeyError, TypeError):
        pass
    raise CorrdisError(
        f"{path} is no study record of format {FORMAT}: move it away, or upgrade the package"
    )
