"""A study's folder: what is planned, what is finished, and who trains what.

study.json          the name, and every planned run with its flags
runs/NAME/          a run's own folder, with its log.txt
"""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.atomic import write_text
from lightning_corrdis.io.run_folders import LAST, holds_finished_run, require_free, scored_protocol
from lightning_corrdis.study.grid import as_arguments
from lightning_corrdis.study.planning import PlannedRun

FORMAT = 1
FIT = (sys.executable, "-m", "lightning_corrdis", "fit")


@dataclass(frozen=True)
class Task:
    """A run in its folder. It is small and imports no torch, so it can be sent to a cluster."""

    folder: Path
    arguments: tuple[str, ...]
    steps: int
    command: tuple[str, ...] = FIT
    accelerator: str = "auto"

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

    def divergence(self) -> str | None:
        """How training diverged, if it did. The same seed would do so again."""
        return scored_protocol(self.folder).get("diverged")

    def is_over(self) -> bool:
        """Whether nothing is left to train."""
        return self.finished() or bool(self.divergence())

    def next_arguments(self, accelerator: str) -> tuple[str, ...]:
        """The flags that start the run or resume it, on that accelerator unless it names one."""
        device = accelerator if self.accelerator == "auto" else self.accelerator
        flags = (*self.arguments, "--trainer.default_root_dir", str(self.folder))
        if self.checkpoint.exists():
            flags = ("--ckpt_path", str(self.checkpoint))
        return (*flags, "--trainer.accelerator", device)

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
    return [
        Task(
            root / run.name,
            run.arguments,
            max(run.steps, 0),  # A run that only time limits is no part of the time left.
            accelerator=str(run.settings["trainer.accelerator"]),
        )
        for run in runs
    ]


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
