"""Train a study's runs as Slurm job arrays, through submitit."""

import os
import signal
import subprocess
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.atomic import write_text
from lightning_corrdis.study.launch.attempts import Slot, start
from lightning_corrdis.study.launch.countdown import Countdown
from lightning_corrdis.study.launch.pool import POLL_SECONDS, Outcome, catching_stops
from lightning_corrdis.study.launch.tasks import Task

MAX_ARRAY = 1000  # Slurm's default MaxArraySize is 1001.
MAX_TIMEOUTS = 100
WARNING_SECONDS = 120
SAVE_SECONDS = 90
_QUEUED = {"PENDING", "RUNNING", "REQUEUED", "SUSPENDED", "CONFIGURING", "COMPLETING", "UNKNOWN"}
_SQUEUE = ("squeue", "--noheader", "--all", "--array", "--format=%i %T", "--user")


class Job:
    """What a node runs: one task, which saves and is requeued when submitit's signal comes."""

    def __init__(self, task: Task, threads: int) -> None:
        self.task, self.threads = task, threads
        self._process: subprocess.Popen | None = None

    def __call__(self) -> None:
        while (attempt := start(self.task, Slot(self.threads, gpu=None))) is None:
            if self.task.is_over():
                return
            time.sleep(5)
        self._process = process = attempt.process
        # submitit ignores SIGTERM, and not every cluster sends it to a job's other processes.
        signal.signal(signal.SIGTERM, lambda *_: process.terminate())
        # Popen.wait would hold a lock that the signal handlers need.
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        self._process = None
        if attempt.succeeded():
            return
        if process.returncode in (128 + signal.SIGTERM, -signal.SIGTERM):
            # Preemption sends SIGTERM first. To fail now would end the job before it is requeued.
            time.sleep(WARNING_SECONDS)
        raise RuntimeError(f"The run exited with {process.returncode}; see {self.task.log}")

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
        unfinished = [task for task in tasks if not task.is_over()]
        known = {
            task: submitit.SlurmJob(cluster.folder, (task.folder / "job.txt").read_text().strip())
            for task in unfinished
            if cluster.cluster == "slurm" and (task.folder / "job.txt").exists()
        }
        queued = _queued(known.values())
        if unknown := list(queued.values()).count("UNKNOWN"):
            raise CorrdisError(
                f"neither squeue nor sacct says whether {unknown} runs are still in the queue, "
                "so nothing was submitted: try again when Slurm answers"
            )
        jobs = {task: job for task, job in known.items() if job.job_id in queued}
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
    running, gone = dict(jobs), set()
    with catching_stops() as caught:
        while running and not caught:
            queued = _queued(running.values())
            for task, job in list(running.items()):
                state = queued.get(job.job_id)
                if state is None or job.paths.result_pickle.exists():
                    # A shared file system may show the scores late, so a failure is asked twice.
                    if task.is_over() or task in gone:
                        progress.ended(task, task.is_over())
                        del running[task]
                    gone.add(task)
                elif state == "RUNNING" and not progress.is_running(task):
                    progress.started(task)
            pause = time.monotonic() + seconds
            while running and not caught and time.monotonic() < pause:
                time.sleep(POLL_SECONDS)
        if signal.SIGINT in caught:
            progress.say(f"cancelling {len(running)} jobs; those that are training save first")
            for job in running.values():
                job.cancel(check=False)
    return Outcome(progress.failed, caught[0] if caught else None)


def _queued(jobs: Collection[Any]) -> dict[str, str]:
    """The states of the jobs that have not ended, by id. Not to know is the state UNKNOWN.

    submitit asks sacct, which lags behind the queue and which some clusters do not serve.
    """
    if any(isinstance(job, _submitit().SlurmJob) for job in jobs):
        with suppress(OSError, subprocess.SubprocessError):
            listed = subprocess.check_output(
                [*_SQUEUE, str(os.getuid())], stderr=subprocess.DEVNULL, text=True, timeout=60
            )
            return dict(line.partition(" ")[::2] for line in listed.splitlines())
    return {job.job_id: job.state for job in jobs if job.state in _QUEUED or not job.done()}


def _submitit() -> Any:
    try:
        import submitit
    except ImportError:
        raise CorrdisError(
            'Slurm needs submitit: run `pip install ".[slurm]"` in the clone'
        ) from None
    return submitit
