"""A task is one process of `corrdis fit`: its folder, its lock, and its tie to the launcher."""

import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.run_folders import LAST, holds_finished_run, occupy, scored_protocol

SAVE_SECONDS = 120
"""How long a run that is told to stop may take to save."""
_LAUNCHER = "CORRDIS_LAUNCHER"
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


@dataclass(frozen=True)
class Task:
    """A run in its folder. It is small and imports no torch, so it can be sent to a cluster."""

    folder: Path
    arguments: tuple[str, ...]
    accelerator: str = "auto"
    command: tuple[str, ...] = (sys.executable, "-m", "lightning_corrdis", "fit")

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

    def last_log_line(self) -> str:
        """The line that names the cause of a failure."""
        if not self.log.exists():
            return "it never started"
        return self.log.read_text("utf-8", "replace").strip().rpartition("\n")[2].strip()

    def lock(self) -> BaseFileLock | None:
        """Lock the folder, unless another launcher has it or a process still trains there."""
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / ".lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            return None
        except (OSError, NotImplementedError) as error:
            raise CorrdisError(
                f"files in {self.folder} cannot be locked ({error}): "
                "put --out on a file system that supports locks"
            ) from None
        with suppress(CorrdisError), occupy(self.folder):
            return lock
        lock.release()
        return None


@dataclass(frozen=True)
class Slot:
    """A place for one task at a time.

    Attributes:
        gpu: The CUDA device that it alone may see; none if empty, and any if None.
        accelerator: For a run whose config leaves the choice open.
    """

    threads: int
    gpu: str | None = ""
    accelerator: str = "auto"


@dataclass(frozen=True)
class Attempt:
    """A task's running process, and the lock that keeps other launchers from its folder."""

    task: Task
    process: subprocess.Popen
    lock: BaseFileLock

    def close(self) -> bool:
        """End whatever is left of the process and its children. Say whether the task is done."""
        if hasattr(os, "killpg"):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        code = self.process.wait()
        self.lock.release()
        return (code == 0 and self.task.finished()) or bool(self.task.divergence())


def start(task: Task, slot: Slot) -> Attempt | None:
    """Start or resume a task, unless it is over or another process trains it.

    The process leads a group of its own, so that a terminal's Ctrl-C reaches it once, through
    the launcher.
    """
    if (lock := task.lock()) is None:
        return None
    if task.is_over():
        lock.release()
        return None
    arguments = task.next_arguments(slot.accelerator)
    environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, str(slot.threads))
    environment |= {"PYTHONUNBUFFERED": "1", _LAUNCHER: str(os.getpid())}
    if slot.gpu is not None:
        environment["CUDA_VISIBLE_DEVICES"] = slot.gpu
    with task.log.open("a", encoding="utf-8") as log:
        print(f"$ corrdis fit {shlex.join(arguments)}", file=log, flush=True)
        process = subprocess.Popen(
            [*task.command, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=environment,
            process_group=0,
        )
    return Attempt(task, process, lock)


def stop_with_launcher() -> None:
    """In a task's process: save and stop if the launcher dies, even of SIGKILL. Not on Windows."""

    def watch(launcher: int) -> None:
        while os.getppid() == launcher:
            time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(SAVE_SECONDS)
        os.killpg(os.getpid(), signal.SIGKILL)

    if (launcher := os.environ.pop(_LAUNCHER, None)) and os.name == "posix":
        threading.Thread(target=watch, args=[int(launcher)], daemon=True).start()
