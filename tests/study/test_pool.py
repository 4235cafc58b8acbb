import os
import pickle
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.run_folders import occupy
from lightning_corrdis.study import launch
from lightning_corrdis.study.launch import Slot, run_locally, start

LAUNCHER = """
import pickle, sys
from lightning_corrdis.study.launch import Slot, run_locally
outcome = run_locally(pickle.loads(bytes.fromhex(sys.argv[1])), [Slot(1)] * 2)
sys.exit(128 + outcome.signal if outcome.signal else len(outcome.failed))
"""


@pytest.fixture
def launcher_of(tmp_path):
    """Start a launcher of two slots in a process group of its own, as a shell does."""
    started = []

    def begin(tasks):
        log = tmp_path / f"launcher{len(started)}.txt"
        with log.open("w") as file:
            command = [sys.executable, "-c", LAUNCHER, pickle.dumps(tasks).hex()]
            started.append(subprocess.Popen(command, stderr=file, process_group=0))
        return started[-1], log

    yield begin
    for process in started:
        process.terminate()
        process.wait()


def alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def test_a_failure_stops_nothing_and_is_the_only_run_tried_again(make_task, attempts, capsys):
    tasks = [make_task("a", "fail"), make_task("b"), make_task("c")]
    assert run_locally(tasks, [Slot(1)]).failed == tasks[:1]
    assert tasks[0].last_log_line() == "corrdis: the disk is full"
    assert "3/3" in capsys.readouterr().err

    (tasks[0].folder / "fail").unlink()
    assert run_locally(tasks, [Slot(1)]).failed == []
    assert [len(attempts(task)) for task in tasks] == [2, 1, 1]
    assert tasks[0].log.read_text().count("$ corrdis fit") == 2


def test_an_exit_of_zero_without_scores_is_a_failure(make_task):
    task = make_task("a", "forget")
    assert run_locally([task], [Slot(1)]).failed == [task]


@pytest.mark.parametrize("scores", ['{"protocol": {"steps": 5, "max_steps": 10}}', '{"proto', "[]"])
def test_scores_from_before_the_last_step_do_not_finish_a_run(make_task, attempts, scores):
    task = make_task("a")
    (task.folder / "scores.json").write_text(scores)
    task.checkpoint.parent.mkdir()
    task.checkpoint.touch()
    run_locally([task], [Slot(1)])
    assert [attempt["resumed"] for attempt in attempts(task)] == [True]


def test_each_run_gets_its_slots_threads_and_gpu_and_the_launchers_niceness(make_task, attempts):
    tasks = [make_task("a"), make_task("b")]
    run_locally(tasks, launch.slots(None, 3, ["4", "7"]))
    seen = [(a["threads"], a["gpu"], a["nice"]) for task in tasks for a in attempts(task)]
    assert seen == [("3", "4", os.nice(0)), ("3", "7", os.nice(0))]


def test_gpus_are_counted_among_the_visible_ones(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 3)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5,6")
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)  # As with too old a driver.
    assert launch.choose_gpus("all") == []
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    assert launch.choose_gpus("all") == ["2", "5", "6"]
    assert launch.choose_gpus("0, 2") == ["2", "6"]
    assert launch.choose_gpus("none") == []
    with pytest.raises(CorrdisError, match="3 GPUs"):
        launch.choose_gpus("3")


def test_a_stop_leaves_no_process_and_loses_no_run(make_task, attempts, launcher_of, wait_for):
    tasks = [make_task(name, "hold", flags=["--helper", "1"]) for name in "ab"] + [make_task("c")]
    launcher, _ = launcher_of(tasks)
    wait_for(lambda: attempts(tasks[0]) and attempts(tasks[1]))
    os.killpg(launcher.pid, signal.SIGTERM)
    assert launcher.wait() == 128 + signal.SIGTERM
    pids = [attempts(task)[0][key] for task in tasks[:2] for key in ("pid", "helper")]
    wait_for(lambda: not any(map(alive, pids)))
    assert not attempts(tasks[2])

    assert run_locally(tasks, [Slot(1)]).failed == []
    resumed = [[attempt["resumed"] for attempt in attempts(task)] for task in tasks]
    assert resumed == [[False, True], [False, True], [False]]


def test_a_second_ctrl_c_ends_a_run_that_will_not_stop(make_task, attempts, launcher_of, wait_for):
    task = make_task("a", "hold", flags=["--deaf", "1"])
    launcher, log = launcher_of([task])
    wait_for(lambda: attempts(task))
    launcher.send_signal(signal.SIGINT)
    wait_for(lambda: "Ctrl-C" in log.read_text())
    launcher.send_signal(signal.SIGINT)
    assert launcher.wait() == 130
    assert not alive(attempts(task)[0]["pid"])
    assert not task.finished()


def test_two_launchers_share_the_runs(make_task, attempts, launcher_of, wait_for):
    tasks = [make_task(str(index), "hold") for index in range(5)]
    launchers = [launcher_of(tasks)[0] for _ in range(2)]
    wait_for(lambda: sum(len(attempts(task)) for task in tasks) == 4)
    for task in tasks:
        (task.folder / "hold").unlink()
    assert [launcher.wait() for launcher in launchers] == [0, 0]
    assert [len(attempts(task)) for task in tasks] == [1] * 5


def test_the_run_of_a_killed_launcher_saves_and_stops(make_task, attempts, launcher_of, wait_for):
    paths = [str(Path(launch.__file__).parents[2]), *sys.path]
    task = make_task("a", "hold", flags=["--tied", os.pathsep.join(paths)])
    launcher, _ = launcher_of([task])
    wait_for(lambda: attempts(task))
    launcher.kill()
    wait_for(lambda: not alive(attempts(task)[0]["pid"]))
    assert task.checkpoint.exists() and not task.finished()
    assert run_locally([task], [Slot(1)]).failed == []


def test_a_run_that_is_still_saving_is_not_started(make_task):
    task = make_task("a")
    with occupy(task.folder):
        assert start([task], Slot(1)) is None
    assert run_locally([task], [Slot(1)]).failed == []


def test_a_diverged_run_is_named_and_not_tried_again(make_task, attempts, capsys):
    task = make_task("a", "diverge")
    for _ in range(2):
        assert run_locally([task], [Slot(1)]).failed == []
    assert len(attempts(task)) == 1
    assert capsys.readouterr().err.count("diverged a") == 1


def test_on_a_mac_each_run_takes_a_core_unless_its_gpu_is_asked_for(
    make_task, attempts, monkeypatch
):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: True)
    tasks = [make_task("a"), make_task("b"), replace(make_task("c"), accelerator="mps")]
    for task, choice in zip(tasks, ["all", "mps", "all"], strict=True):
        run_locally([task], launch.slots(None, 1, launch.choose_gpus(choice)))
    assert [attempts(task)[0]["accelerator"] for task in tasks] == ["cpu", "mps", "mps"]
    assert len(launch.slots(None, 1, launch.choose_gpus("mps"))) == 1


def test_a_launcher_needs_nothing_that_windows_lacks(make_task):
    windows = """
import filelock, joblib, os, signal, sys
sys.modules["fcntl"] = None
del os.killpg, signal.SIGHUP
"""
    tasks = pickle.dumps([make_task("a")]).hex()
    subprocess.run([sys.executable, "-c", windows + LAUNCHER, tasks], check=True)
