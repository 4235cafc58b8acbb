"""Say on standard error which runs have ended, and how long the rest will take."""

import sys
import time
from collections.abc import Sequence

from lightning_corrdis.study.launch.tasks import Task


def duration(seconds: float) -> str:
    """Round a time for a reader.

    >>> duration(42), duration(250), duration(6600), duration(400_000)
    ('42 s', '4 min', '1 h 50 min', '4.6 days')
    """
    minutes = round(seconds / 60)
    if seconds < 90:
        return f"{seconds:.0f} s"
    if minutes < 60:
        return f"{minutes} min"
    if minutes < 48 * 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{seconds / 86400:.1f} days"


class Countdown:
    """One line for each start and end, so that it reads as well in a log file as on a terminal."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self.total = len(tasks)
        self.pending = {task for task in tasks if not task.is_over()}
        self.failed: list[Task] = []
        self._started: dict[Task, float] = {}
        self._resumed: set[Task] = set()
        self._seconds = self._steps = 0.0
        self._most_at_once = 1

    def started(self, task: Task) -> None:
        """Note that a run has begun."""
        self._started[task] = time.monotonic()
        self._most_at_once = max(self._most_at_once, len(self._started))
        if task.checkpoint.exists():
            self._resumed.add(task)
        self.say(f"{'resumed' if task in self._resumed else 'started'} {task.folder.name}")

    def is_running(self, task: Task) -> bool:
        """Whether a run has begun and not ended."""
        return task in self._started

    def ended(self, task: Task, succeeded: bool) -> None:
        """Note that a run is over."""
        self.pending.discard(task)
        began = self._started.pop(task, None)
        ending = "DIVERGED" if task.divergence() else "finished"
        if not succeeded:
            self.failed.append(task)
        elif began is not None and task.steps and task not in self._resumed:
            self._seconds += time.monotonic() - began
            self._steps += task.steps
        left = self.seconds_left()
        self.say(
            f"{ending if succeeded else 'FAILED'} {task.folder.name}"
            + (f"; about {duration(left)} left" if left else "")
        )

    def seconds_left(self) -> float | None:
        """The steps to go at the pace of the whole runs so far, or None before the first."""
        if not self._steps or not self.pending:
            return None
        now, pace = time.monotonic(), self._seconds / self._steps
        left = [max(0, t.steps * pace - (now - self._started.get(t, now))) for t in self.pending]
        return max(sum(left) / self._most_at_once, *left)

    def say(self, text: str) -> None:
        """Print a line after the count of runs done."""
        done = self.total - len(self.pending) - len(self.failed)
        failed = f", {len(self.failed)} failed" if self.failed else ""
        print(f"[{done}/{self.total} done{failed}] {text}", file=sys.stderr, flush=True)
