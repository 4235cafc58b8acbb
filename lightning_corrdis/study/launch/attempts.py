"""One attempt at a run: its claim on the folder, and a process that ends with its launcher."""

import os
import shlex
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from filelock import BaseFileLock, FileLock, Timeout

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.run_folders import occupy
from lightning_corrdis.study.launch.tasks import Task
from lightning_corrdis.study.launch.tether import LAUNCHER

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


@dataclass(frozen=True)
class Slot:
    """A place for one run at a time.

    Attributes:
        gpu: The CUDA device that it alone may see; none if empty, and any if None.
        accelerator: For a run whose config leaves the choice open.
    """

    threads: int
    gpu: str | None = ""
    accelerator: str = "auto"


@dataclass(frozen=True)
class Attempt:
    """A running `corrdis fit`, and the lock that keeps other launchers from its folder."""

    task: Task
    process: subprocess.Popen
    lock: BaseFileLock

    def succeeded(self) -> bool:
        """Close an attempt whose process has ended, and say whether the run needs no other."""
        return (self.close() == 0 and self.task.finished()) or bool(self.task.divergence())

    def close(self) -> int:
        """End whatever is left of the process and its children, and give its exit code."""
        if hasattr(os, "killpg"):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        code = self.process.wait()
        self.lock.release()
        return code


def claim(task: Task) -> BaseFileLock | None:
    """Lock a run's folder, unless another launcher has it or a process still trains there."""
    task.folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(task.folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        return None
    except (OSError, NotImplementedError) as error:
        raise CorrdisError(
            f"files in {task.folder} cannot be locked ({error}): "
            "put --out on a file system that supports locks"
        ) from None
    with suppress(CorrdisError), occupy(task.folder):
        return lock
    lock.release()
    return None


def start(task: Task, slot: Slot) -> Attempt | None:
    """Start or resume a run, unless it is over or another process trains it.

    The process leads a group of its own, so that a terminal's Ctrl-C reaches it once, through
    the launcher.
    """
    if (lock := claim(task)) is None:
        return None
    if task.is_over():
        lock.release()
        return None
    arguments = task.next_arguments(slot.accelerator)
    with task.log.open("a", encoding="utf-8") as log:
        print(f"$ corrdis fit {shlex.join(arguments)}", file=log, flush=True)
        process = subprocess.Popen(
            [*task.command, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=_environment(slot),
            process_group=0,
        )
    return Attempt(task, process, lock)


def _environment(slot: Slot) -> Mapping[str, str]:
    own = dict.fromkeys(_THREAD_VARIABLES, str(slot.threads))
    own |= {"PYTHONUNBUFFERED": "1", LAUNCHER: str(os.getpid())}
    return os.environ | own | ({} if slot.gpu is None else {"CUDA_VISIBLE_DEVICES": slot.gpu})
