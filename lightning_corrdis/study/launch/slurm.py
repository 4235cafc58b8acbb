"""Train a study's runs as Slurm job arrays, through submitit."""

import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.atomic import write_text
from lightning_corrdis.study.launch.countdown import Countdown
from lightning_corrdis.study.launch.pool import POLL_SECONDS, Outcome, catching_stops
from lightning_corrdis.study.launch.tasks import Task

MAX_ARRAY = 1000  # Slurm's default MaxArraySize is 1001.
MAX_TIMEOUTS = 100
WARNING_SECONDS = 120
SAVE_SECONDS = 90
_QUEUED = {"PENDING", "RUNNING", "REQUEUED", "SUSPENDED", "CONFIGURING", "COMPLETING"}


class Job:
    """What a node runs: one task, which saves and is requeued when submitit's signal comes."""

    def __init__(self, task: Task, threads: int) -> None:
        self.task, self.threads = task, threads
        self._process: subprocess.Popen | None = None

    def __call__(self) -> None:
        while (process := self.task.start(self.threads, {})) is None:
            if self.task.finished():
                return
            time.sleep(5)
        self._process = process
        # Popen.wait would hold a lock that `checkpoint`, called by a signal handler, needs.
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        self._process = None
        code = process.wait()
        if code in (128 + signal.SIGTERM, -signal.SIGTERM):
            # Preemption sends SIGTERM to every process first. To fail now would end the job
            # before it is requeued.
            time.sleep(WARNING_SECONDS)
        if code != 0 or not self.task.finished():
            raise RuntimeError(f"The run exited with {code}; see {self.task.log}")

    def checkpoint(self) -> Any:
        """Let the run save, and give submitit the job to requeue."""
        if self._process is not None:
            self._process.send_signal(signal.SIGUSR2)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(SAVE_SECONDS)
            self._process.kill()
        return _submitit().helpers.DelayedSubmission(Job(self.task, self.threads))


def executor(
    out: Path,
    name: str,
    threads: int,
    jobs: int,
    options: Mapping[str, str],
    cluster: str = "slurm",
) -> Any:
    """A submitit executor; `options` are sbatch's own, and `time` is in minutes."""
    options = {key.replace("_", "-"): value for key, value in options.items()}
    minutes = options.pop("time", "240")
    if not minutes.isdecimal() or int(minutes) < 10:
        raise CorrdisError(f"time={minutes} is not usable: give whole minutes, 10 or more")
    if ours := options.keys() & {"array", "signal", "ntasks", "ntasks-per-node", "nodes"}:
        raise CorrdisError(f"the study sets sbatch's {min(ours)} itself: leave that option out")
    try:
        chosen = _submitit().AutoExecutor(
            out.resolve() / "slurm", cluster=cluster, slurm_max_num_timeout=MAX_TIMEOUTS
        )
    except RuntimeError:
        raise CorrdisError(
            "Slurm's srun is not on the PATH: run this on a login node, or leave out --slurm"
        ) from None
    chosen.update_parameters(
        name="corrdis-" + "".join(c if c.isalnum() else "-" for c in name),
        timeout_min=int(minutes),
        cpus_per_task=int(threads),
        stderr_to_stdout=True,
        slurm_array_parallelism=jobs,
        slurm_signal_delay_s=WARNING_SECONDS,
        slurm_additional_parameters={"requeue": True}
        | {key.replace("-", "_"): value or True for key, value in options.items()},
    )
    return chosen


def submit(tasks: Sequence[Task], cluster: Any, threads: int) -> dict[Task, Any]:
    """Give each unfinished task a job: the one that it still has in the queue, or a new one."""
    submitit = _submitit()
    cluster.folder.mkdir(parents=True, exist_ok=True)
    with FileLock(cluster.folder / ".lock"):
        unfinished = [task for task in tasks if not task.finished()]
        known = {
            task: submitit.SlurmJob(cluster.folder, (task.folder / "job.txt").read_text().strip())
            for task in unfinished
            if cluster.cluster == "slurm" and (task.folder / "job.txt").exists()
        }
        jobs = {task: job for task, job in known.items() if job.state in _QUEUED}
        new = [task for task in unfinished if task not in jobs]
        for first in range(0, len(new), MAX_ARRAY):
            array = new[first : first + MAX_ARRAY]
            try:
                submitted = cluster.submit_array([Job(task, threads) for task in array])
            except submitit.core.utils.FailedJobError as error:
                reason = " ".join(str(error).split())
                raise CorrdisError(
                    f"sbatch refused the runs after {len(jobs)} were queued ({reason}): "
                    "mend the --slurm options, or submit fewer with --only"
                ) from None
            for task, job in zip(array, submitted, strict=True):
                write_text(task.folder / "job.txt", job.job_id)
                jobs[task] = job
    return jobs


def watch(tasks: Sequence[Task], jobs: dict[Task, Any], seconds: float = 30) -> Outcome:
    """Follow the jobs to their end. Ctrl-C cancels them; any other signal leaves them queued."""
    progress = Countdown(tasks)
    progress.say(f"{len(jobs)} in the queue")
    running = dict(jobs)
    with catching_stops() as caught:
        while running and not caught:
            for task, job in list(running.items()):
                if job.done() and (job.paths.result_pickle.exists() or job.state not in _QUEUED):
                    progress.ended(task, task.finished())
                    del running[task]
                elif not progress.is_running(task) and job.state == "RUNNING":
                    progress.started(task)
            pause = time.monotonic() + seconds
            while running and not caught and time.monotonic() < pause:
                time.sleep(POLL_SECONDS)
        if signal.SIGINT in caught:
            progress.say(f"cancelling {len(running)} jobs; those that are training save first")
            for job in running.values():
                job.cancel(check=False)
    return Outcome(progress.failed, caught[0] if caught else None)


def _submitit() -> Any:
    try:
        import submitit
    except ImportError:
        raise CorrdisError(
            'Slurm needs submitit: run `pip install ".[slurm]"` in the clone'
        ) from None
    return submitit
