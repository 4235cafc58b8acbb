"""Train a study's runs on this machine. Each process trains one task, or one stack of them."""

import json
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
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
ALONE = "It goes on alone: "
"""Begins the last line in the log of a run that its stack has given up."""
_WORKER = (sys.executable, "-m", "lightning_corrdis.study.worker")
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
    stack: str | None = field(default=None, compare=False)
    """The name that it shares with the tasks that it trains with."""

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
    """A place for one process at a time.

    Attributes:
        gpu: The CUDA device that it alone may see; none if empty, and any if None.
        accelerator: For a run whose config leaves the choice open.
    """

    threads: int
    gpu: str | None = ""
    accelerator: str = "auto"


@dataclass(frozen=True)
class Attempt:
    """A running process, and for each of its tasks the lock that keeps other launchers away."""

    process: subprocess.Popen
    locks: dict[Task, BaseFileLock]

    def close(self) -> list[Task]:
        """End whatever is left of the process and its children. Give the tasks that it failed."""
        if hasattr(os, "killpg"):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        is_sound = self.process.wait() == 0 or len(self.locks) > 1
        for lock in self.locks.values():
            lock.release()
        return [t for t in self.locks if not ((is_sound and t.finished()) or t.divergence())]

    def causes(self, failed: Iterable[Task]) -> Counter[str]:
        """Why its stack gave up these tasks, with the number for each cause."""
        crash = f"the stack failed, as {next(iter(self.locks)).log} shows"
        lines = (task.last_log_line().partition(ALONE) for task in failed)
        return Counter(cause or crash for *_, cause in lines)


def stacks(tasks: Iterable[Task]) -> list[list[Task]]:
    """The unfinished tasks, as the processes will share them."""
    found: dict[str | Task, list[Task]] = {}
    for task in tasks:
        if not task.is_over():
            found.setdefault(task.stack or task, []).append(task)
    return list(found.values())


def say_alone(causes: Mapping[str, int], write: Callable[[str], object]) -> None:
    """A line for each cause that keeps runs out of a stack."""
    for cause, count in causes.items():
        write(f"{count} {'run trains' if count == 1 else 'runs train'} alone: {cause}\n")


def start(tasks: Sequence[Task], slot: Slot) -> Attempt | None:
    """Start or resume those tasks that are not over, and that no other process trains.

    The process leads a group of its own, so that a terminal's Ctrl-C reaches it once, through
    the launcher.
    """
    locks = {task: lock for task in tasks if (lock := task.lock())}
    for task in [task for task in locks if task.is_over()]:
        locks.pop(task).release()
    if not locks:
        return None
    flags = {task: task.next_arguments(slot.accelerator) for task in locks}
    for task, own in flags.items():
        with task.log.open("a", encoding="utf-8") as log:
            print(f"$ corrdis fit {shlex.join(own)}", file=log)
    first, *others = locks
    command = [*first.command, *flags[first]]
    if others:
        command = [*_WORKER, *(json.dumps([str(task.log), *flags[task]]) for task in locks)]
    environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, str(slot.threads))
    environment |= {"PYTHONUNBUFFERED": "1", _LAUNCHER: str(os.getpid())}
    if slot.gpu is not None:
        environment["CUDA_VISIBLE_DEVICES"] = slot.gpu
    with first.log.open("a", encoding="utf-8") as log:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=environment,
            process_group=0,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
    return Attempt(process, locks)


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

    def take(self, ended: Attempt, bar: tqdm) -> list[Task]:
        """Count the tasks of a process that has ended. Give those that are to go on alone."""
        failed = ended.close()
        alone = failed if len(ended.locks) > 1 else []
        say_alone(ended.causes(alone), lambda line: bar.write(line, sys.stderr, end=""))
        for task in ended.locks:
            if task not in alone:
                self.add(task, task not in failed, bar)
        return alone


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
    # Torch counts a card even if its driver is too old for it.
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    visible = [str(index) for index in range(count)]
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
    """Train what is unfinished, in order.

    Tasks that another process holds go to the back. Those that a stack gives up train alone.
    """
    waiting = deque(stacks(tasks))
    active: dict[int, Attempt] = {}
    outcome = Outcome()
    with _catching_stops() as caught, progress_bar(len(tasks), sum(map(len, waiting))) as bar:
        try:
            while (waiting or active) and not caught:
                for index, slot in enumerate(places):
                    if index in active and active[index].process.poll() is not None:
                        waiting.extendleft([task] for task in outcome.take(active.pop(index), bar))
                    if index in active or caught or not waiting:
                        continue
                    rest = waiting.popleft()
                    if attempt := start(rest, slot):
                        active[index] = attempt
                        rest = [task for task in rest if task not in attempt.locks]
                    for task in filter(Task.is_over, rest):
                        outcome.add(task, True, bar)
                    if held := [task for task in rest if not task.is_over()]:
                        waiting.append(held)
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
        # On Windows, SIGTERM would end the process at once.
        attempt.process.send_signal(getattr(signal, "CTRL_BREAK_EVENT", signal.SIGTERM))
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
