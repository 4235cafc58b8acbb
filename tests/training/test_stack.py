"""A run in a stack against the same run alone, which is the independent answer."""

import json
import os
import signal

import pandas as pd
import pytest
import torch

from lightning_corrdis.callbacks.checkpoints import Stopped
from lightning_corrdis.commands import main
from lightning_corrdis.training import stack

SMALL = {"model.hidden": "[16]", "trainer.max_steps": 8, "trainer.log_every_n_steps": 2}
CYCLE = {"model.lr_scheduler": "lightning_corrdis.models.OneCycle"}
KINDS = {
    "BetaTCVAE": ("quickstart", CYCLE, "beta"),
    "FactorVAE": ("quickstart", {"model": "FactorVAE", "model.discriminator_width": 8}, "gamma"),
    "convolutions": ("quickstart", {"model.hidden": "null"}, "beta"),
    "a user's": ("quickstart", {"model": "stacked_models.Busy"}, "weight"),
    "vectors": ("vectors", {"data.sigma": "null"}, "beta"),
    "rows by seed": (
        "quickstart",
        {"data.source": "stacked_models.Drawn", "data.pair": "null", "data.sigma": "null"},
        "beta",
    ),
    "AdaGVAE": ("weak", {}, "beta"),
    "AnnealedVAE": ("quickstart", {"model": "AnnealedVAE", "model.anneal_steps": 4}, "c_max"),
    "DIPVAE": ("quickstart", {"model": "DIPVAE"}, "weight"),
    "ConditionalMI": ("quickstart", {"model": "ConditionalMI"}, "gamma"),
    "HFSVAE": ("hfs", {}, "gamma"),
    "QLAE": ("qlae", {}, "weight"),
    "flow prior": ("hfs", {"model.prior": "flow"}, "gamma"),
    "a few labels": ("quickstart", {"data.labelled": 20}, "beta"),
    "SGD": (
        "quickstart",
        {"optimizer": "SGD", "optimizer.momentum": 0.9, "optimizer.lr": 1e-5},
        "beta",
    ),
}
QUICK = ("BetaTCVAE", "a user's")


@pytest.fixture
def together(corrdis, tmp_path):
    """Train runs in one stack, or go on with them. Give their folders."""

    def fit(*runs, config="quickstart"):
        folders = [tmp_path / f"stacked{index}" for index in range(len(runs))]
        commands = []
        for folder, settings in zip(folders, runs, strict=True):
            folder.mkdir(exist_ok=True)
            flags = corrdis.flags(folder, config, SMALL | settings)
            if corrdis.last(folder).exists():
                flags = ["--ckpt_path", str(corrdis.last(folder))]
            commands.append((flags, folder / "log.txt"))
        stack.fit_together(commands, "alone: ")
        return folders

    return fit


def last_line(folder):
    return (folder / "log.txt").read_text().splitlines()[-1]


def assert_same_run(corrdis, folder, alone):
    ours, theirs = corrdis.saved(folder), corrdis.saved(alone)
    assert "alone: " not in last_line(folder), last_line(folder)
    assert ours["global_step"] == theirs["global_step"] and ours["loops"] == theirs["loops"]
    assert ours["lr_schedulers"] == theirs["lr_schedulers"]
    # Adam turns the rounding of a gradient that should be zero into a step, so a few may differ.
    for name, weights in theirs["state_dict"].items():
        assert (ours["state_dict"][name].float() - weights.float()).abs().median() < 1e-5, name
    curves = (pd.read_csv(run / "curves.csv") for run in (folder, alone))
    pd.testing.assert_frame_equal(*curves, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[pytest.mark.slow] * (kind not in QUICK)) for kind in KINDS]
)
def test_a_stacked_run_is_the_run_that_it_would_be_alone(corrdis, together, tmp_path, capsys, kind):
    config, shared, strength = KINDS[kind]
    runs = [
        {"data.sigma": sigma} | shared | {"seed_everything": seed, f"model.{strength}": value}
        for seed, sigma, value in [(0, 0.2, 2), (0, 0.2, 0.5), (1, 0.7, 3)]
    ]
    folders = together(*runs, config=config)
    assert "Training a stack of 3" in capsys.readouterr().err, last_line(folders[0])
    for index in (1, 2):
        corrdis.fit(alone := tmp_path / f"alone{index}", config, SMALL | runs[index])
        assert_same_run(corrdis, folders[index], alone)


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["g++", "no-such-compiler"])
def test_a_stack_is_compiled_if_it_can_be(
    corrdis, together, tmp_path, capsys, monkeypatch, compiler
):
    monkeypatch.setattr(stack, "WORTH_COMPILING", 0)
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "compiled"))
    monkeypatch.setattr("torch._inductor.config.cpp.cxx", (compiler,))
    folders = together({}, {"model.beta": 2})
    assert ("not compiled" in capsys.readouterr().err) == (compiler != "g++")
    corrdis.fit(tmp_path / "alone", settings=SMALL | {"model.beta": 2})
    assert_same_run(corrdis, folders[1], tmp_path / "alone")


def test_a_run_that_diverges_keeps_its_last_good_step_and_harms_no_other(
    corrdis, together, tmp_path
):
    shared = {"model": "stacked_models.Exploding", "checkpoint.every_n_steps": 2}
    bad, good = together(shared | {"model.at": 2}, shared)
    assert "no longer finite" in last_line(bad) and corrdis.saved(bad)["global_step"] == 2
    corrdis.fit(tmp_path / "alone", settings=SMALL | shared)
    assert_same_run(corrdis, good, tmp_path / "alone")
    with pytest.raises(SystemExit, match="3"):
        corrdis.again("fit", bad)
    assert "'kl' is nan at step 3" in corrdis.record(bad)["protocol"]["diverged"]


def test_a_stopped_stack_resumes_together_or_each_run_by_itself(
    corrdis, together, tmp_path, monkeypatch
):
    def signalling(self, *arguments, train=stack.Stack.training_step):
        if self.global_step == 3:
            os.kill(os.getpid(), signal.SIGTERM)
        return train(self, *arguments)

    runs = [CYCLE | {"seed_everything": seed, "model.hidden": "null"} for seed in range(3)]
    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(stack.Stack, "training_step", signalling)
        together(*runs)
    last = tmp_path / "stacked2"
    assert (
        0
        < corrdis.saved(last)["global_step"]
        == corrdis.saved(last)["corrdis"]["provenance"]["steps"]
        < 6
    )
    corrdis.again("fit", last)
    for index, folder in [(1, together(*runs[:2])[1]), (2, last)]:
        corrdis.fit(alone := tmp_path / f"alone{index}", settings=SMALL | runs[index])
        for name, weights in corrdis.saved(alone)["state_dict"].items():
            torch.testing.assert_close(
                corrdis.saved(folder)["state_dict"][name], weights, atol=2e-5, rtol=0
            )


def test_each_run_is_scored_on_the_way_and_has_one_wandb_run(corrdis, together):
    scored = {"evaluation.every_n_steps": 4, "evaluation.at_end": "true", "trainer.logger": "true"}
    for seed, folder in enumerate(together(scored, scored | {"seed_everything": 1})):
        curves = pd.read_csv(folder / "curves.csv", index_col="step")
        assert list(curves["train/loss"].dropna().index) == [2, 4, 6, 8]
        assert list(curves["mig"].dropna().index) == [4]
        protocol = corrdis.record(folder)["protocol"]
        assert (protocol["steps"], protocol["seed"]) == (8, seed)
        (offline,) = folder.glob("wandb/offline-run-*")
        assert offline.name.endswith(corrdis.saved(folder)["corrdis"]["wandb_id"])


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("Branching", "reads a tensor's value"),
        ("Listing", "by tolist"),
        ("Assigning", "by data"),
        ("Helped", "changes self.schedule"),
        ("Unsaved", "changes self.count"),
        ("Clocked", "the trainer's global_step"),
        ("Counting", "changes self.calls"),
        ("Drawing", "changes self.rng"),
    ],
)
def test_what_a_trace_would_freeze_is_left_to_train_alone(corrdis, together, model, cause):
    (folder,) = together({"model": f"stacked_models.{model}"})
    assert cause in last_line(folder) and corrdis.saved(folder)["global_step"] == 0


@pytest.mark.draws
def test_a_study_trains_a_stack_and_shows_its_leaks(corrdis, tmp_path, monkeypatch, capsys):
    settings = {"data.source": str(corrdis.source), "data.resolution": 8, "model.hidden": [16]}
    settings |= {"trainer.max_steps": 100, "trainer.logger": False, "evaluation.figures": False}
    settings |= {"evaluation.independent": False}
    study = {"config": "quickstart", "set": settings, "axes": {"data.sigma": [0.7, 5]}}
    (tmp_path / "study.yaml").write_text(json.dumps(study))
    monkeypatch.chdir(tmp_path)
    main(["study", "study.yaml", "--out", "out", "--jobs", "1"])
    printed = capsys.readouterr().out
    logs = "".join(log.read_text() for log in tmp_path.glob("out/runs/*/log.txt"))
    assert logs.count("Training a stack of 2") == 1 and logs.count("$ corrdis fit") == 2
    assert "2 of 2 runs are finished" in printed
    for path in tmp_path.glob("out/runs/*/scores.json"):
        assert f"{json.loads(path.read_text())['scores']['leak/pair']:.2f}" in printed
    assert (tmp_path / "out/figures/leak_by_sigma.png").stat().st_size > 10_000
