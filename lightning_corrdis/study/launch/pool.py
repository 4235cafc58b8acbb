"""Train a study's runs on this machine, each in a process of its own."""

import os
import signal
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from joblib import cpu_count

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.study.launch.attempts import Attempt, Slot, start
from lightning_corrdis.study.launch.countdown import Countdown
from lightning_corrdis.study.launch.tasks import Task
from lightning_corrdis.study.launch.tether import SAVE_SECONDS

POLL_SECONDS = 0.2
APPLE_GPU = "mps"


@dataclass(frozen=True)
class Outcome:
    """The runs that failed, and the signal that stopped the study, if one did."""

    failed: list[Task] = field(default_factory=list)
    signal: int | None = None


def slots(jobs: int | None, threads: int, gpus: Sequence[str]) -> list[Slot]:
    """By default one slot for each GPU or, with none, as many as the cores hold.

    No variable hides Apple's GPU from a process, so each slot names its accelerator.

    >>> [slot.gpu for slot in slots(4, 1, ["0", "1"])]
    ['0', '1', '0', '1']
    """
    jobs = jobs or len(gpus) or max(1, cpu_count(only_physical_cores=True) // threads)
    if not gpus or APPLE_GPU in gpus:
        return [Slot(threads, "", APPLE_GPU if gpus else "cpu")] * jobs
    return [Slot(threads, gpus[index % len(gpus)], "cuda") for index in range(jobs)]


def choose_gpus(choice: str) -> list[str]:
    """The devices for `all`, `none`, `mps` or a list such as `0,2`, which counts the visible GPUs.

    `all` means all CUDA devices, so on a Mac it leaves each run a core.
    """
    if choice.lower() == "none":
        return []
    import torch

    if choice.lower() == APPLE_GPU:
        if not torch.backends.mps.is_available():
            raise CorrdisError(f"--gpus {choice} needs Apple's GPU, and none is here: leave it out")
        return [APPLE_GPU]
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
    """Train what is unfinished, in order; a run that another launcher holds is waited for."""
    progress = Countdown(tasks)
    waiting = deque(task for task in tasks if task in progress.pending)
    elsewhere: deque[Task] = deque()
    active: dict[int, Attempt] = {}
    progress.say(f"{len(waiting)} to train, {len(places)} at a time")

    def fill(index: int, queue: deque[Task]) -> None:
        for _ in range(len(queue)):
            if index in active or caught:
                return
            task = queue.popleft()
            if attempt := start(task, places[index]):
                active[index] = attempt
                progress.started(task)
            elif task.is_over():
                progress.ended(task, succeeded=True)
            else:
                elsewhere.append(task)
                if queue is waiting:
                    progress.say(f"another process is training {task.folder.name}")

    with catching_stops() as caught:
        try:
            while progress.pending and not caught:
                for index in range(len(places)):
                    if index in active and active[index].process.poll() is not None:
                        attempt = active.pop(index)
                        progress.ended(attempt.task, attempt.succeeded())
                    fill(index, waiting)
                    fill(index, elsewhere)
                time.sleep(POLL_SECONDS)
        finally:
            _stop(list(active.values()), caught, progress)
    return Outcome(progress.failed, caught[0] if caught else None)


@contextmanager
def catching_stops() -> Iterator[list[int]]:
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


def _stop(attempts: list[Attempt], caught: list[int], progress: Countdown) -> None:
    """Let each run save, then end whatever is left of it."""
    processes = [attempt.process for attempt in attempts]
    for process in processes:
        process.terminate()
    if processes:
        with suppress(OSError):  # the terminal may be gone
            progress.say("stopping: the runs are saving; Ctrl-C again ends them at once")
    deadline = time.monotonic() + SAVE_SECONDS
    while any(process.poll() is None for process in processes):
        if signal.SIGINT in caught[1:] or time.monotonic() > deadline:
            break
        time.sleep(POLL_SECONDS)
    for attempt in attempts:
        attempt.close()
