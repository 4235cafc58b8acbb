"""Train a study's tasks as Slurm job arrays, through submitit."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.atomic import write_text
from lightning_corrdis.study import launch
from lightning_corrdis.study.launch import SAVE_SECONDS, Outcome, Slot, Task, progress_bar

try:
    import submitit
except ImportError:
    raise CorrdisError('Slurm needs submitit: run `pip install ".[slurm]"` in the clone') from None

_MAX_ARRAY = 1000  # Slurm's default MaxArraySize is 1001.
_MAX_TIMEOUTS = 100
_REQUEUE_SECONDS = 30
_SQUEUE = ("squeue", "--noheader", "--all", "--array", "--format=%i", "--user")

Jobs = dict[Task, submitit.Job]


class Job:
    """What a node runs: a task or a stack, which saves and is requeued on submitit's signal."""

    def __init__(self, tasks: list[Task], threads: int) -> None:
        self.tasks, self.threads = tasks, threads
        self._process: subprocess.Popen | None = None

    def __call__(self) -> None:
        failed = self._train(self.tasks)
        if len(self.tasks) > 1:
            failed = [task for task in self.tasks if self._train([task])]
        if failed:
            raise RuntimeError(f"A run failed; see {failed[0].log}")

    def _train(self, tasks: list[Task]) -> list[Task]:
        """Run one process, and give the tasks that it failed."""
        while (attempt := launch.start(tasks, Slot(self.threads, gpu=None))) is None:
            if all(map(Task.is_over, tasks)):
                return []
            time.sleep(5)
        self._process = process = attempt.process
        # submitit ignores SIGTERM, and not every cluster sends it to a job's other processes.
        signal.signal(signal.SIGTERM, lambda *_: process.terminate())
        # Popen.wait would hold a lock that the signal handlers need.
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        self._process = None
        failed = attempt.close()
        if failed and process.returncode in (128 + signal.SIGTERM, -signal.SIGTERM):
            # Preemption sends SIGTERM first. To fail now would end the job before it is requeued.
            time.sleep(SAVE_SECONDS)
            raise RuntimeError(f"The job was stopped; see {failed[0].log}")
        launch.say_alone(attempt.causes(failed if len(tasks) > 1 else ()), sys.stderr.write)
        return failed

    def checkpoint(self) -> submitit.helpers.DelayedSubmission:
        """Let the run save, and give submitit the job to requeue."""
        if self._process is not None:
            self._process.send_signal(signal.SIGUSR2)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(SAVE_SECONDS - _REQUEUE_SECONDS)
            self._process.kill()
        return submitit.helpers.DelayedSubmission(Job(self.tasks, self.threads))


def executor(
    out: Path, name: str, threads: int, jobs: int, given: Mapping[str, str], cluster: str = "slurm"
) -> submitit.AutoExecutor:
    """A submitit executor. The options that are `given` are sbatch's, with `time` in minutes."""
    options = {key.replace("-", "_"): value for key, value in given.items()}
    minutes = options.pop("time", "240")
    if not minutes.isdecimal() or int(minutes) < 10:
        raise CorrdisError(f"time={minutes} is not usable: give whole minutes, 10 or more")
    if ours := options.keys() & {"array", "signal", "ntasks", "ntasks_per_node", "nodes"}:
        raise CorrdisError(f"the study sets sbatch's {min(ours)} itself: leave that option out")
    try:
        chosen = submitit.AutoExecutor(
            out.resolve() / "slurm", cluster=cluster, slurm_max_num_timeout=_MAX_TIMEOUTS
        )
    except RuntimeError:
        raise CorrdisError(
            "Slurm's srun is not on the PATH: run this on a login node, or leave out --slurm"
        ) from None
    chosen.update_parameters(
        name="corrdis-" + "".join(c if c.isalnum() else "-" for c in name),
        timeout_min=int(minutes),
        cpus_per_task=threads,
        stderr_to_stdout=True,
        slurm_array_parallelism=jobs,
        slurm_signal_delay_s=SAVE_SECONDS,
        slurm_additional_parameters={"requeue": True} | {k: v or True for k, v in options.items()},
    )
    return chosen


def submit(tasks: Sequence[Task], cluster: submitit.AutoExecutor, threads: int) -> Jobs:
    """Give each unfinished task a job: the one that it still has in the queue, or a new one."""
    cluster.folder.mkdir(parents=True, exist_ok=True)
    with FileLock(cluster.folder / ".lock"):
        ids = {task: task.folder / "job.txt" for task in tasks if not task.is_over()}
        known = {task: path.read_text().strip() for task, path in ids.items() if path.exists()}
        queue = _queue() if known else set()
        if queue is None:
            raise CorrdisError(
                f"squeue does not say whether {len(known)} runs are still in the queue, "
                "so nothing was submitted: try again when Slurm answers"
            )
        jobs: Jobs = {
            t: submitit.SlurmJob(cluster.folder, n) for t, n in known.items() if n in queue
        }
        new = launch.stacks(task for task in ids if task not in jobs)
        for first in range(0, len(new), _MAX_ARRAY):
            array = new[first : first + _MAX_ARRAY]
            try:
                submitted = cluster.submit_array([Job(stack, threads) for stack in array])
            except submitit.core.utils.FailedJobError as error:
                raise CorrdisError(
                    f"sbatch refused the runs after {len(jobs)} were queued ({error}): "
                    "mend the --slurm options, or submit fewer with --only"
                ) from None
            for stack, job in zip(array, submitted, strict=True):
                for task in stack:
                    write_text(ids[task], job.job_id)
                    jobs[task] = job
    return jobs


def watch(tasks: Sequence[Task], jobs: Jobs, seconds: float = 30) -> Outcome:
    """Follow the jobs to their end. Ctrl-C cancels them; any other signal leaves them queued."""
    outcome, running, ended = Outcome(), dict(jobs), set()
    with progress_bar(len(tasks), len(jobs)) as bar:
        try:
            while running:
                time.sleep(seconds)
                queue = _queue()
                for task, job in list(running.items()):
                    if job.done() if queue is None else job.job_id not in queue:
                        # A shared file system may show the scores late, so we ask twice.
                        if task.is_over() or task in ended:
                            outcome.add(task, task.is_over(), bar)
                            del running[task]
                        ended.add(task)
        except KeyboardInterrupt:
            for job in running.values():
                job.cancel(check=False)
            outcome.signal = signal.SIGINT
    return outcome


def _queue() -> set[str] | None:
    """The ids of the user's jobs that have not ended, or None if squeue does not answer.

    submitit asks sacct, which some clusters lack. There it would wait for a cancelled job for ever.
    """
    with suppress(OSError, subprocess.SubprocessError):
        command = [*_SQUEUE, str(os.getuid())]
        listed = subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True, timeout=60)
        return set(listed.split())
    return None
