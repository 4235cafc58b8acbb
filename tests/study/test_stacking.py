"""Which runs share a stack, and how a launcher takes over from one."""

import json
import sys
from pathlib import Path

import pytest

from lightning_corrdis.study import grid, launch, slurm
from lightning_corrdis.study.launch import Slot, run_locally
from lightning_corrdis.study.stacking import in_stacks

AXES = {"seed_everything": [0, 1], "data.sigma": [0.2, 0.4], "model.beta": [2, 4, 8]}
# It finishes its first run, and gives up the others.
WORKER = f"""
import json, pathlib, sys
first, *others = (pathlib.Path(json.loads(run)[0]) for run in sys.argv[1:])
scores = {{"format": 1, "protocol": {{"steps": 1, "max_steps": 1}}, "scores": {{}}}}
first.with_name("scores.json").write_text(json.dumps(scores))
for log in others:
    log.write_text("{launch.ALONE}it is odd")
"""


@pytest.fixture
def stacks(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "training")

    def plan(most=24, slots=1, on_gpu=False, axes=AXES, **settings):
        study = {"config": "dense", "set": settings, "axes": axes}
        (tmp_path / "study.yaml").write_text(json.dumps(study))
        runs = {r.task(tmp_path): r for r in grid.plan(grid.read_study(tmp_path / "study.yaml"))}
        found = launch.stacks(in_stacks(runs, most, slots, on_gpu))
        return [[runs[task].settings for task in stack] for stack in found]

    return plan


def test_stacks_fill_the_slots_and_keep_the_runs_of_one_stream_together(stacks):
    assert [*map(len, stacks())] == [12]
    assert [*map(len, stacks(slots=2))] == [6, 6]
    assert [*map(len, stacks(most=1))] == [1] * 12
    for stack in stacks(most=3):
        assert [run["model.beta"] for run in stack] == [2, 4, 8]
        assert len({(run["seed_everything"], run["data.sigma"]) for run in stack}) == 1


@pytest.mark.parametrize("key", ["model.learning_rate", "data.batch_size", "trainer.max_steps"])
def test_runs_of_another_shape_get_another_stack(stacks, key):
    found = stacks(axes={key: [4, 8], "seed_everything": [0, 1]})
    assert [[run[key] for run in stack] for stack in found] == [[4, 4], [8, 8]]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model.hidden": None}, "convolutions"),
        ({"model": "stacked_models.Hooked"}, "Hooked has its own on_after_backward"),
        ({"data": "stacked_models.Augmenting"}, "its own on_after_batch_transfer"),
        ({"trainer.logger": "CSVLogger", "trainer.logger.save_dir": "logs"}, "trainer.logger"),
        ({"trainer.gradient_clip_val": 1}, "trainer.gradient_clip_val"),
        ({"optimizer": "torch.optim.Adafactor"}, "Adafactor"),
    ],
)
def test_a_line_says_why_runs_train_alone(stacks, capsys, settings, cause):
    assert [*map(len, stacks(axes={"seed_everything": [0, 1]}, **settings))] == [1, 1]
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("2 runs train alone: ") and cause in line


def test_schedules_of_the_rate_get_a_stack_each(stacks):
    axes = {"model.lr_scheduler.gamma": [1, 0.5], "seed_everything": [0, 1]}
    found = stacks(
        axes=axes,
        lr_scheduler=None,
        **{"model.lr_scheduler": "torch.optim.lr_scheduler.ExponentialLR"},
    )
    assert [*map(len, found)] == [2, 2]


def test_convolutions_stack_on_a_gpu(stacks):
    assert [*map(len, stacks(on_gpu=True, **{"model.hidden": None}))] == [12]


@pytest.fixture
def stack(make_task, monkeypatch):
    monkeypatch.setattr(launch, "_WORKER", (sys.executable, "-S", "-c", WORKER))
    tasks = [make_task(name) for name in "abc"]
    return [launch.Task(t.folder, (), command=t.command, stack="a") for t in tasks]


def test_runs_that_a_stack_gives_up_train_alone(stack, attempts, capsys):
    assert run_locally(stack, [Slot(1)] * 2).failed == []
    assert [len(attempts(task)) for task in stack] == [0, 1, 1]
    assert capsys.readouterr().err.count("2 runs train alone: it is odd") == 1


def test_a_stack_that_crashes_loses_no_run(stack, attempts, capsys, monkeypatch):
    monkeypatch.setattr(launch, "_WORKER", (sys.executable, "-S", "-c", "raise MemoryError"))
    assert run_locally(stack, [Slot(1)]).failed == []
    assert all(task.finished() for task in stack)
    assert f"3 runs train alone: the stack failed, as {stack[0].log}" in capsys.readouterr().err


def test_a_slurm_job_trains_a_stack_and_then_what_that_gave_up(stack, attempts, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    slurm.Job(stack, threads=1)()
    assert [len(attempts(task)) for task in stack] == [0, 1, 1]
