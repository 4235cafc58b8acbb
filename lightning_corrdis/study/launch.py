"""Train a study's runs on this machine. A task is one process of `corrdis fit` in its folder."""

import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout
from joblib import cpu_count
from tqdm import tqdm

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.run_folders import LAST, holds_finished_run, occupy, scored_protocol

SAVE_SECONDS = 120
"""How long a run that is told to stop may take to save."""
_LAUNCHER = "CORRDIS_LAUNCHER"
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_POLL_SECONDS = 0.1
_APPLE_GPU = "mps"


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


@dataclass
class Outcome:
    """The tasks that failed, and the signal that stopped the study, if one did."""

    failed: list[Task] = field(default_factory=list)
    signal: int | None = None

    def add(self, task: Task, succeeded: bool, bar: tqdm) -> None:
        """Count a task that has ended, and name it above the bar."""
        ending = "diverged" if task.divergence() else "finished" if succeeded else "FAILED"
        bar.write(f"{ending} {task.folder.name}", sys.stderr)
        bar.update()
        if not succeeded:
            self.failed.append(task)


def progress_bar(total: int, left: int) -> tqdm:
    """A bar on standard error. Runs end in bursts, so its time left is from the mean pace."""
    return tqdm(total=total, initial=total - left, unit="run", smoothing=0, mininterval=0)


def slots(jobs: int | None, threads: int, gpus: Sequence[str]) -> list[Slot]:
    """By default one slot for each GPU or, with none, as many as the cores hold.

    No variable hides Apple's GPU from a process, so each slot names its accelerator.

    >>> [slot.gpu for slot in slots(4, 1, ["0", "1"])]
    ['0', '1', '0', '1']
    """
    jobs = jobs or len(gpus) or max(1, cpu_count(only_physical_cores=True) // threads)
    if not gpus or _APPLE_GPU in gpus:
        return [Slot(threads, "", _APPLE_GPU if gpus else "cpu")] * jobs
    return [Slot(threads, gpus[index % len(gpus)], "cuda") for index in range(jobs)]


def choose_gpus(choice: str) -> list[str]:
    """The devices for `all`, `none`, `mps` or a list such as `0,2`, which counts the visible GPUs.

    `all` means all CUDA devices, so on a Mac it leaves each run a core.
    """
    if choice.lower() == "none":
        return []
    import torch

    if choice.lower() == _APPLE_GPU:
        if not torch.backends.mps.is_available():
            raise CorrdisError(f"--gpus {choice} needs Apple's GPU, and none is here: leave it out")
        return [_APPLE_GPU]
    visible = [str(index) for index in range(torch.cuda.device_count())]
    if named := os.environ.get("CUDA_VISIBLE_DEVICES"):
        visible = [name.strip() for name in named.split(",")][: len(visible)]
    if choice.lower() == "all":
        return visible
    indices = [index.strip() for index in choice.split(",")]
    if not all(index.isdecimal() and int(index) < len(visible) for index in indices):
        raise CorrdisError(
            f"--gpus {choice} does not fit the {len(visible)} GPUs visible here: "
            "give all, none, or numbers from 0, such as 0,1"
        )
    return [visible[int(index)] for index in indices]


def run_locally(tasks: Sequence[Task], places: Sequence[Slot]) -> Outcome:
    """Train what is unfinished, in order. A task that another process holds goes to the back."""
    waiting = deque(task for task in tasks if not task.is_over())
    active: dict[int, Attempt] = {}
    outcome = Outcome()
    with _catching_stops() as caught, progress_bar(len(tasks), len(waiting)) as bar:
        try:
            while (waiting or active) and not caught:
                for index, slot in enumerate(places):
                    if index in active and active[index].process.poll() is not None:
                        ended = active.pop(index)
                        outcome.add(ended.task, ended.close(), bar)
                    if index in active or caught or not waiting:
                        continue
                    task = waiting.popleft()
                    if attempt := start(task, slot):
                        active[index] = attempt
                    elif task.is_over():
                        outcome.add(task, True, bar)
                    else:
                        waiting.append(task)
                        bar.set_description("another process has a run", refresh=not bar.desc)
                time.sleep(_POLL_SECONDS)
        finally:
            _stop(active.values(), caught)
    outcome.signal = caught[0] if caught else None
    return outcome


@contextmanager
def _catching_stops() -> Iterator[list[int]]:
    """Collect the signals that ask to stop, so that none lands between a start and its record."""
    caught: list[int] = []
    stops = [signal.SIGINT, signal.SIGTERM]
    # nohup ignores SIGHUP, and means it.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        stops.append(signal.SIGHUP)
    previous = {
        stop: signal.signal(stop, lambda number, _: caught.append(number)) for stop in stops
    }
    try:
        yield caught
    finally:
        for stop, handler in previous.items():
            signal.signal(stop, handler)


def _stop(attempts: Collection[Attempt], caught: list[int]) -> None:
    """Let each run save, then end whatever is left of it."""
    for attempt in attempts:
        attempt.process.terminate()
    if attempts:
        with suppress(OSError):  # The terminal may be gone.
            print("\nThe runs are saving. Ctrl-C again ends them at once.", file=sys.stderr)
    deadline = time.monotonic() + SAVE_SECONDS
    while any(attempt.process.poll() is None for attempt in attempts):
        if signal.SIGINT in caught[1:] or time.monotonic() > deadline:
            break
        time.sleep(_POLL_SECONDS)
    for attempt in attempts:
        attempt.close()
