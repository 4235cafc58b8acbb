"""submitit's local executor runs real jobs; stand-ins for Slurm's commands take the scripts."""

import os
import signal
import subprocess

import pytest

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.study import slurm
from lightning_corrdis.study.launch import Task


@pytest.fixture
def commands(tmp_path, monkeypatch):
    """sbatch keeps each script as `N.sh` and answers with job N; squeue prints the file `queue`."""
    folder = tmp_path / "bin"
    folder.mkdir()
    scripts = {
        "srun": "exit 1",
        "sbatch": 'n=$(ls | grep -c "[.]sh$"); n=$((n + 1)); cp "$1" $n.sh\n'
        'echo "Submitted batch job $n"',
        "squeue": "cat queue",
        "scancel": 'echo "$@" >> cancelled',
    }
    for name, body in scripts.items():
        (folder / name).write_text(f'#!/bin/sh\ncd "{folder}"\n{body}\n')
        (folder / name).chmod(0o755)
    (folder / "queue").touch()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return folder


def options(script):
    lines = script.read_text().splitlines()
    return {line.removeprefix("#SBATCH ") for line in lines if line.startswith("#SBATCH")}


def test_the_local_executor_fails_and_requeues(tmp_path, make_task, attempts, wait_for, commands):
    (commands / "queue").unlink()
    tasks = [make_task("a", "hold"), make_task("b", "fail")]
    cluster = slurm.executor(tmp_path / "study", "s", 2, 4, {}, cluster="local")
    jobs = slurm.submit(tasks, cluster, threads=2)

    wait_for(lambda: attempts(tasks[0]))
    parent = subprocess.check_output(["ps", "-o", "ppid=", "-p", str(attempts(tasks[0])[0]["pid"])])
    os.kill(int(parent), signal.SIGUSR2)

    assert slurm.watch(tasks, jobs, seconds=0.1).failed == [tasks[1]]
    assert [attempt["resumed"] for attempt in attempts(tasks[0])] == [False, True]
    assert attempts(tasks[0])[0]["threads"] == "2"
    assert tasks[1].last_log_line() == "corrdis: the disk is full"


def test_the_script_is_an_array_that_requeues(tmp_path, make_task, commands):
    asked = {"partition": "gpu", "gres": "gpu:1", "time": "90", "mem-per-cpu": "4G"}
    cluster = slurm.executor(tmp_path / "my study", "a; b", 2, 2, asked)
    slurm.submit([make_task(name) for name in "abc"], cluster, threads=2)
    assert options(commands / "1.sh") >= {
        "--array=0-2%2",
        "--requeue",
        "--signal=USR2@120",
        "--time=90",
        "--partition=gpu",
        "--gres=gpu:1",
        "--mem-per-cpu=4G",
        "--cpus-per-task=2",
        "--job-name=corrdis-a--b",
    }
    assert f"submitit.core._submit '{tmp_path}/my study/slurm'" in (commands / "1.sh").read_text()


@pytest.mark.slow
def test_many_runs_become_several_arrays(tmp_path, commands):
    tasks = [Task(tmp_path / str(index), ()) for index in range(1002)]
    jobs = slurm.submit(tasks, slurm.executor(tmp_path, "s", 1, 256, {}), threads=1)
    assert [jobs[task].job_id for task in tasks[-3:]] == ["1_999", "2_0", "2_1"]


def test_only_runs_that_have_left_the_queue_are_submitted_again(tmp_path, make_task, commands):
    tasks = [make_task(name) for name in "abc"]
    cluster = slurm.executor(tmp_path, "s", 1, 256, {})
    slurm.submit(tasks, cluster, threads=1)
    (commands / "queue").unlink()
    with pytest.raises(CorrdisError, match="squeue"):
        slurm.submit(tasks, cluster, threads=1)
    assert not (commands / "2.sh").exists()

    (commands / "queue").write_text("1_0\n1_2\n")
    jobs = slurm.submit(tasks, cluster, threads=1)
    assert [jobs[task].job_id for task in tasks] == ["1_0", "2", "1_2"]
    assert slurm.watch(tasks[1:2], {tasks[1]: jobs[tasks[1]]}, seconds=0).failed == tasks[1:2]


def test_a_job_passes_sigterm_on_to_its_run(tmp_path, make_task, attempts, wait_for):
    task = make_task("a", "hold")
    slurm.submit([task], slurm.executor(tmp_path, "s", 1, 1, {}, cluster="local"), threads=1)
    wait_for(lambda: attempts(task))
    job = int(subprocess.check_output(["ps", "-o", "ppid=", "-p", str(attempts(task)[0]["pid"])]))
    os.kill(job, signal.SIGTERM)
    try:
        wait_for(task.checkpoint.exists)
    finally:
        os.kill(job, signal.SIGKILL)
    assert not task.finished()


def test_ctrl_c_cancels_the_jobs(tmp_path, make_task, commands):
    tasks = [make_task(name) for name in "ab"]
    jobs = slurm.submit(tasks, slurm.executor(tmp_path, "s", 1, 256, {}), threads=1)
    (commands / "squeue").write_text(f"#!/bin/sh\necho 1_0 1_1; kill -INT {os.getpid()}\n")
    assert slurm.watch(tasks, jobs, seconds=0).signal == signal.SIGINT
    assert (commands / "cancelled").read_text().split() == ["1_0", "1_1"]


def test_a_refusal_by_sbatch_gives_its_reason(tmp_path, make_task, commands):
    (commands / "sbatch").write_text("#!/bin/sh\necho 'invalid partition' >&2; exit 1\n")
    with pytest.raises(CorrdisError, match="invalid partition"):
        slurm.submit([make_task("a")], slurm.executor(tmp_path, "s", 1, 1, {}), threads=1)


@pytest.mark.parametrize(
    ("asked", "message"),
    [({}, "srun"), ({"time": "1:00:00"}, "time="), ({"array": "1"}, "array")],
)
def test_what_cannot_be_submitted_is_named(tmp_path, monkeypatch, asked, message):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(CorrdisError, match=message):
        slurm.executor(tmp_path, "s", 1, 1, asked)
