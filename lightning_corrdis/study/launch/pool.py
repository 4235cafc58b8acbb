"""Train a study's tasks on this machine, each in a process of its own."""

import os
import signal
import sys
import time
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from joblib import cpu_count
from tqdm import tqdm

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.study.launch.tasks import SAVE_SECONDS, Attempt, Slot, Task, start

_POLL_SECONDS = 0.1
_APPLE_GPU = "mps"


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
