"""What other devices, platforms and environments ask of us, as far as a CPU can show it."""

import configparser
import os
import pickle
import runpy
import shutil
import signal
import subprocess
import sys
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement
from torch.utils import backend_registration

from lightning_corrdis.callbacks import Checkpoints
from lightning_corrdis.errors import SharedError
from lightning_corrdis.models import few_labels, load_model
from lightning_corrdis.nn.modes import without_tf32
from lightning_corrdis.nn.ranks import RankGroup
from lightning_corrdis.study import launch

HERE = Path(__file__).parent


@pytest.mark.skipif(
    not hasattr(backend_registration, "_setup_privateuseone_for_python_backend"),
    reason="this torch cannot register a device from Python",
)
def test_the_gpu_tests_pass_on_a_stand_in():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "second_device", HERE / "test_gpu.py"]
    path = os.pathsep.join([str(HERE), *sys.path])
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True)
    assert not done.returncode and b" passed, 2 skipped" in done.stdout, done.stdout.decode()


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([4, 8, 16]))
def test_the_teacher_pools_as_torch_does(height, width, side):
    values = torch.rand(2, 3, height, width, generator=torch.Generator().manual_seed(0))
    ours = few_labels._pooled(few_labels._pooled(values, side), side)
    torch.testing.assert_close(ours, torch.nn.functional.adaptive_avg_pool2d(values, side))


EPOCHS = {"trainer.max_steps": -1, "trainer.max_epochs": 3, "trainer.limit_train_batches": 2}
ACCUMULATING = {"model": "VAE", "trainer.accumulate_grad_batches": 2}


@pytest.mark.parametrize(
    ("place", "call", "settings", "saved"),
    [
        ("divergence.diagnose", 1, {}, 4),
        ("divergence.diagnose", 1, EPOCHS, 6),
        ("Evaluator.on_train_epoch_end", 1, {}, 4),
        ("Evaluator.on_after_backward", 4, {}, 3),
        ("Evaluator.on_train_epoch_start", 2, EPOCHS, 0),
        ("Evaluator.on_after_backward", 4, ACCUMULATING, 0),
    ],
)
def test_an_error_saves_the_last_step_wherever_that_resumes_exactly(
    corrdis, tmp_path, monkeypatch, place, call, settings, saved
):
    failing = mock.Mock(side_effect=[*[None] * (call - 1), OSError("a disk has gone")])
    with monkeypatch.context() as patch, pytest.raises(OSError, match="disk"):
        patch.setattr(f"lightning_corrdis.callbacks.{place}", failing)
        corrdis.fit(tmp_path / "broken", settings=settings)
    assert corrdis.saved(tmp_path / "broken")["global_step"] == saved
    corrdis.again("fit", tmp_path / "broken")
    paths = corrdis.last(tmp_path / "broken"), corrdis.fit(tmp_path / "whole", settings=settings)
    torch.testing.assert_close(*(load_model(path).state_dict() for path in paths), rtol=0, atol=0)


@pytest.mark.parametrize(
    "error", [OSError("a full disk"), SystemExit(143)], ids=["error", "signal"]
)
def test_however_the_first_rank_fails_the_others_are_told(monkeypatch, error):
    ranks, sent = RankGroup(0, 1), []
    ranks.world, ranks.broadcast = 2, lambda value: sent.append(value) or value
    monkeypatch.setattr(torch.distributed, "gather_object", lambda *_, **__: sent.append("part"))
    with pytest.raises(type(error)):
        ranks.lead(mock.Mock(side_effect=error), lambda work: work(np.arange(4)))
    assert [type(message) for message in sent] == [np.ndarray, str, SharedError]


@pytest.mark.parametrize(
    ("setting", "value", "cause"),
    [
        *(("precision", f"{bits}-true", "convert the weights") for bits in ("bf16", 16, 64)),
        ("strategy", "ddp_spawn", "spawns or forks"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(
    corrdis, tmp_path, capsys, setting, value, cause
):
    with pytest.raises(SystemExit):
        corrdis.fit(tmp_path / "run", settings={f"trainer.{setting}": value})
    assert cause in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_a_users_trainer_can_send_the_checkpoints_callback_to_its_ranks():
    assert pickle.loads(pickle.dumps(Checkpoints(7))).every_n_steps == 7


def test_validation_may_come_at_a_share_of_an_epoch(corrdis, tmp_path):
    settings = {"trainer.limit_train_batches": 4, "trainer.val_check_interval": 0.5}
    corrdis.fit(tmp_path, settings=settings)
    curves = pd.read_csv(tmp_path / "curves.csv").dropna(subset="validation/loss")
    assert curves.step.tolist() == [2, 4]


def flags():
    """Each of torch's flags for TF32, or what it raises."""
    found = {}
    old = "cudnn.allow_tf32", "cuda.matmul.allow_tf32"
    for name in *old, "cudnn.conv.fp32_precision", "cuda.matmul.fp32_precision":
        try:
            found[name] = attrgetter(name)(torch.backends)
        except (RuntimeError, AttributeError, AssertionError) as error:
            found[name] = type(error)
    return found


@pytest.mark.parametrize("choice", [None, "old", "new"])
def test_tf32_is_off_by_old_flags_and_new_and_then_as_the_user_had_it(choice):
    if choice == "new" and not hasattr(torch.backends.cudnn, "conv"):
        pytest.skip("this torch has only the old flags")
    with without_tf32():  # So that the test leaves them as they were.
        if choice == "old":
            torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = True
        elif choice == "new":
            torch.backends.cuda.matmul.fp32_precision = "tf32"
        before = flags()
        with without_tf32():
            inside = flags()
            with torch.backends.cudnn.flags():  # It reads the old flags.
                pass
        assert flags() == before
    assert [*inside.values()][:2] == [False, False] and "tf32" not in inside.values()


def test_on_windows_a_run_is_asked_to_stop_and_not_killed(monkeypatch):
    sent = []
    monkeypatch.setattr(signal, "CTRL_BREAK_EVENT", 1, raising=False)
    process = SimpleNamespace(send_signal=sent.append, poll=lambda: 0)
    launch._stop([SimpleNamespace(process=process, close=list)], [])
    assert sent == [1]


def test_installing_asks_for_no_package_that_would_replace_a_users():
    (setup := configparser.ConfigParser()).read(HERE.parents[1] / "setup.cfg")
    lines = setup["options"]["install_requires"].strip().splitlines()
    asked = {each.name: each.specifier for each in map(Requirement, lines)}
    assert "2.6.0" in asked["torch"] and "2.5.4" in asked["pytorch-lightning"]
    assert "xgboost" in asked and not asked.keys() & {"xgboost-cpu", "lightning", "torchvision"}


def test_without_a_gpu_the_check_does_nothing(tmp_path):
    shutil.copy(HERE.parents[1] / "Makefile", tmp_path)
    command = [shutil.which("make"), "gpu-check"]
    said = subprocess.check_output(command, cwd=tmp_path, env={"PATH": str(tmp_path)}, text=True)
    assert "no NVIDIA GPU" in said and len([*tmp_path.iterdir()]) == 1


def test_the_check_tabulates_results_failures_and_parts_that_overrun(tmp_path, monkeypatch):
    script = runpy.run_path(str(HERE.parents[1] / "benchmarks/gpu_check.py"))
    assert sum(part.seconds for part in script["parts"](2)) < 580
    codes = {"fine": "print('3 passed')", "bad": "exit(1)", "slow": "import time; time.sleep(60)"}
    parts = [
        script["Part"](name, ["-c", code], 0.1 if name == "slow" else 60, bool)
        for name, code in codes.items()
    ]
    script["main"].__globals__["parts"] = lambda cards: parts
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Card")
    monkeypatch.setattr(sys, "argv", ["", "--out", str(tmp_path / "table.md")])
    with pytest.raises(SystemExit, match="True"):
        script["main"]()
    head, _, *rows = (tmp_path / "table.md").read_text().splitlines()
    assert "2 x Card" in head
    assert [row.split("|")[3].split()[0] for row in rows] == ["3", "FAILED:", "STOPPED"]
