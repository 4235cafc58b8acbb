"""What a user of LightningCLI already knows, through the real command."""

import csv
import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from pytorch_lightning.cli import LightningCLI
from torch.utils.data import DataLoader

from lightning_corrdis.commands import main
from lightning_corrdis.datamodules import CorrelatedDataModule
from lightning_corrdis.io.ownership import Output
from lightning_corrdis.io.run_folders import holds_finished_run
from lightning_corrdis.io.tables import read_codes
from lightning_corrdis.models import load_model
from lightning_corrdis.training.command_line import CorrdisCLI

pytestmark = pytest.mark.filterwarnings("ignore::lightning_corrdis.errors.CorrdisWarning")

EACH_STEP = {"trainer.log_every_n_steps": 1}
FACTOR_VAE = {"model": "FactorVAE", "model.discriminator_width": 16}


def stock(**classes):
    return json.dumps([{"class_path": name, "init_args": args} for name, args in classes.items()])


def curve(folder, key):
    with (folder / "curves.csv").open() as stream:
        return {int(row["step"]): float(row[key]) for row in csv.DictReader(stream) if row[key]}


def refusal(capsys, call, *arguments, **options):
    with pytest.raises(SystemExit, match="2"):
        call(*arguments, **options)
    return capsys.readouterr().err.splitlines()[-1]


@pytest.fixture(scope="module")
def quick(small_grid):
    return small_grid | {"evaluation.independent": "false"}


def test_an_optimizer_and_a_scheduler_move_both_groups_of_factor_vae(corrdis, tmp_path):
    settings = FACTOR_VAE | {"optimizer": "SGD", "optimizer.momentum": 0.5, "optimizer.lr": 2e-5}
    settings |= {"lr_scheduler": "ExponentialLR", "lr_scheduler.gamma": 0.5} | EACH_STEP
    corrdis.fit(tmp_path, settings=settings | {"trainer.callbacks+": "LearningRateMonitor"})
    groups = corrdis.saved(tmp_path)["optimizer_states"][0]["param_groups"]
    assert [group["lr"] for group in groups] == pytest.approx([2e-5 / 16, 1e-4 / 16])
    assert [group["momentum"] for group in groups] == [0.5, 0.5]
    assert curve(tmp_path, "lr-SGD/pg2") == pytest.approx({n: 1e-4 / 2**n for n in range(4)})
    assert load_model(corrdis.last(tmp_path)).protocol["learning_rate"] == 2e-5


@pytest.mark.parametrize(("flags", "rate"), [([], 0.02), (["--optimizer.lr", "1e-3"], 0.001)])
def test_the_models_rate_holds_unless_the_optimizer_is_given_one(capsys, flags, rate):
    given = ["-c", "quickstart", "--model.learning_rate", "0.02", "--optimizer", "AdamW", *flags]
    with pytest.raises(SystemExit, match="0"):
        main(["fit", *given, "--print_config"])
    printed = yaml.safe_load(capsys.readouterr().out)
    assert printed["model"]["init_args"]["learning_rate"] == rate
    assert "lr" not in printed["optimizer"]["init_args"]
    assert printed["trainer"]["max_steps"] == 4000


@pytest.mark.parametrize(
    "scheduler",
    [
        {"lr_scheduler": "CosineAnnealingLR", "lr_scheduler.T_max": 8},
        {
            "lr_scheduler": "pytorch_lightning.cli.ReduceLROnPlateau",
            "lr_scheduler.monitor": "validation/elbo",
            "lr_scheduler.patience": 0,
        },
    ],
)
def test_a_killed_run_with_validation_and_a_scheduler_resumes_exactly(
    corrdis, quick, tmp_path, scheduler
):
    settings = quick | scheduler | {"evaluation.at_end": "false", "trainer.max_steps": 8}
    settings |= {"trainer.val_check_interval": 2, "trainer.log_every_n_steps": 2}
    settings |= {"checkpoint.keep_every_n_steps": 4}
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    watching = stock(EarlyStopping={"monitor": "validation/elbo", "patience": 9})
    corrdis.fit(whole, settings=settings | {"trainer.callbacks": watching})
    shutil.copytree(whole, parts)
    (parts / "checkpoints/step-4.ckpt").replace(corrdis.last(parts))
    growing = Output(parts, "fit").growing(Path("curves.csv"))
    with growing, (parts / "curves.csv").open("a") as table:
        table.write("1")
    corrdis.again("fit", parts)
    first, second = corrdis.saved(whole), corrdis.saved(parts)
    torch.testing.assert_close(first["state_dict"], second["state_dict"], rtol=0, atol=0)
    for key in ("lr_schedulers", "callbacks", "global_step"):
        assert first[key] == second[key]
    assert first["optimizer_states"][0]["param_groups"][0]["lr"] < 1e-3
    assert (whole / "curves.csv").read_text() == (parts / "curves.csv").read_text()
    assert list(curve(parts, "validation/elbo")) == list(curve(parts, "train/loss")) == [2, 4, 6, 8]


def test_a_resumed_run_keeps_its_optimizer(corrdis, tmp_path, capsys):
    corrdis.fit(tmp_path, settings={"optimizer": "AdamW", "trainer.max_steps": 1})
    flags = ["--trainer.max_steps", 2, "--optimizer.weight_decay", 0.5]
    assert "--optimizer" in refusal(capsys, corrdis.again, "fit", tmp_path, *flags)
    corrdis.again("fit", tmp_path, "--trainer.max_steps", 2, "--optimizer.lr", 0.03)
    assert corrdis.saved(tmp_path)["optimizer_states"][0]["param_groups"][0]["lr"] == 0.03


def test_a_drawn_seed_is_recorded_and_last_finds_the_run(corrdis, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    seeds = []
    for name, steps in ("a", 1), ("b", 1), ("b", 2):
        monkeypatch.delenv("PL_GLOBAL_SEED", raising=False)
        folder = tmp_path / "runs" / name
        settings = {"seed_everything": "true", "ckpt_path": "last", "trainer.max_steps": steps}
        corrdis.fit(folder, settings=settings)
        seeds.append(yaml.safe_load((folder / "config.yaml").read_text())["seed_everything"])
    assert seeds[0] != seeds[1] == seeds[2] and type(seeds[0]) is int
    assert capsys.readouterr().err.count("Resuming") == 1
    other = ["fit", "--ckpt_path", "last", "--data.sigma", "0.7"]
    assert "--trainer.default_root_dir" in refusal(capsys, main, other)
    main(["fit", "--ckpt_path", "last", "--trainer.max_steps", "3"])
    assert [corrdis.saved(tmp_path / "runs" / name)["global_step"] for name in "ab"] == [1, 3]


def test_a_run_that_time_ends_is_scored_and_finished(corrdis, quick, tmp_path, capsys):
    limit = {"trainer.max_steps": -1, "trainer.max_time": "{milliseconds: 200}"}
    corrdis.fit(tmp_path, settings=quick | limit)
    steps = corrdis.saved(tmp_path)["global_step"]
    assert corrdis.record(tmp_path)["protocol"]["steps"] == steps > 0
    assert holds_finished_run(tmp_path)
    corrdis.again("fit", tmp_path)
    assert f"finished at step {steps}" in capsys.readouterr().out
    more = ["--trainer.max_time", "01:00:00:00", "--trainer.max_steps", steps + 1]
    corrdis.again("fit", tmp_path, *more, "--evaluation.at_end", "false")
    assert corrdis.saved(tmp_path)["global_step"] == steps + 1


def test_stock_callbacks_stop_on_the_elbo_and_keep_the_best(corrdis, quick, tmp_path, capsys):
    watch = {"monitor": "validation/elbo", "mode": "max"}
    chosen = stock(
        EarlyStopping=watch | {"patience": 2, "min_delta": 1000},
        ModelCheckpoint=watch | {"mode": "min", "save_last": True},
        TQDMProgressBar={},
    )
    settings = {"trainer.callbacks": chosen, "trainer.enable_progress_bar": "true"}
    corrdis.fit(tmp_path, settings=quick | settings | {"trainer.max_steps": 20})
    elbo = curve(tmp_path, "validation/elbo")
    assert list(elbo) == [2, 4, 6]  # With no interval given, a tenth of the steps.
    assert "Validation" in capsys.readouterr().out and holds_finished_run(tmp_path)
    chosen = min(elbo, key=elbo.get)
    kept = {path.name for path in (tmp_path / "checkpoints").iterdir()}
    assert kept == {"last.ckpt", f"epoch=0-step={chosen}.ckpt"}

    main(["validate", "--ckpt_path", "best", "--trainer.default_root_dir", str(tmp_path)])
    printed = dict(line.split() for line in capsys.readouterr().out.splitlines() if "/elbo" in line)
    assert float(printed["validation/elbo"]) == pytest.approx(elbo[chosen], abs=1e-3)
    best = load_model(tmp_path / "checkpoints" / f"epoch=0-step={chosen}.ckpt")
    assert best.provenance["steps"] == chosen

    scores = corrdis.record(tmp_path)["scores"]
    (tmp_path / "scores.json").unlink()
    corrdis.again("fit", tmp_path)
    assert corrdis.record(tmp_path)["scores"] == scores and holds_finished_run(tmp_path)


def test_a_checkpoint_follows_a_score_of_the_evaluation(corrdis, quick, tmp_path, capsys):
    chosen = stock(ModelCheckpoint={"monitor": "mig", "save_top_k": -1, "filename": "{step}"})
    settings = quick | {"trainer.callbacks": chosen}
    assert "--evaluation.every_n_steps" in refusal(capsys, corrdis.fit, tmp_path, settings=settings)
    corrdis.fit(tmp_path, settings=settings | {"evaluation.every_n_steps": 2})
    (state,) = corrdis.saved(tmp_path)["callbacks"].values()
    watched = [float(score) for score in state["best_k_models"].values()]
    assert watched == pytest.approx(list(curve(tmp_path, "mig").values()))
    assert len(set(watched)) == 2


def test_an_undefined_score_counts_as_no_gain(corrdis, quick, tmp_path):
    chosen = stock(EarlyStopping={"monitor": "leak/pair", "patience": 1})
    settings = {"data.pair": "null", "evaluation.every_n_steps": 1, "evaluation.at_end": "false"}
    corrdis.fit(tmp_path, settings=quick | settings | {"trainer.callbacks": chosen})
    assert corrdis.saved(tmp_path)["global_step"] == 2


@pytest.mark.parametrize("name", ["EarlyStopping", "ModelCheckpoint"])
def test_a_misspelt_monitor_is_named(corrdis, quick, tmp_path, capsys, name):
    settings = quick | {"trainer.callbacks": stock(**{name: {"monitor": "validation/elbow"}})}
    line = refusal(capsys, corrdis.fit, tmp_path, settings=settings)
    assert "validation/elbow" in line and "validation/kl" in line


def test_another_logger_takes_the_place_of_wandb(corrdis, tmp_path):
    logger = {"trainer.logger": "CSVLogger", "trainer.logger.save_dir": tmp_path / "logs"}
    corrdis.fit(tmp_path / "a", settings=logger | EACH_STEP | {"evaluation.figures": "true"})
    assert not (tmp_path / "a/wandb").exists() and (tmp_path / "a/figures/loss_curves.png").exists()
    (table,) = tmp_path.glob("logs/**/metrics.csv")
    theirs = [float(row["train/loss"]) for row in csv.DictReader(table.read_text().splitlines())]
    assert curve(tmp_path / "a", "train/loss") == pytest.approx(dict(enumerate(theirs, 1)))


def test_workers_give_the_same_batches_across_a_restart(corrdis, quick, tmp_path):
    data = CorrelatedDataModule(quick["data.source"], resolution=8, num_workers=1)
    assert isinstance(data.train_dataloader(), DataLoader)
    settings = quick | {"evaluation.at_end": "false"}
    corrdis.fit(tmp_path / "a", settings=settings)
    corrdis.fit(tmp_path / "b", settings=settings | {"data.num_workers": 2, "trainer.max_steps": 1})
    corrdis.again("fit", tmp_path / "b", "--trainer.max_steps", 4)
    first, second = (corrdis.saved(tmp_path / name)["state_dict"] for name in "ab")
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_audit_finds_the_runs_scores_in_the_codes_of_predict(corrdis, quick, tmp_path):
    cli = CorrdisCLI(["fit", *corrdis.flags(tmp_path, settings=quick)])
    assert isinstance(cli, LightningCLI)
    corrdis.again("predict", tmp_path)
    file = read_codes(tmp_path / "codes.npz")
    images = cli.datamodule.source.images(np.array(file.ids, int))
    np.testing.assert_allclose(file.codes, cli.model.represent(images).detach(), atol=1e-5)
    main(["audit", str(tmp_path / "codes.npz"), "--pair", "a", "b", "--out", str(tmp_path / "x")])
    run, audit = (corrdis.record(folder)["scores"] for folder in (tmp_path, tmp_path / "x"))
    for key in ("mig", "accuracy/a", "entanglement/pair"):
        assert math.isclose(run[key], audit[key], abs_tol=0.01)


def test_a_warm_up_starts_below_the_rate_and_ends_at_it(corrdis, tmp_path):
    settings = {"lr_scheduler": "LinearLR", "lr_scheduler.start_factor": 0.25} | EACH_STEP
    settings |= {"lr_scheduler.total_iters": 3, "trainer.callbacks+": "LearningRateMonitor"}
    corrdis.fit(tmp_path, settings=settings)
    assert list(curve(tmp_path, "lr-Adam").values()) == pytest.approx([2.5e-4, 5e-4, 7.5e-4, 1e-3])


def test_the_rate_that_a_finder_chooses_is_used_and_recorded(corrdis, tmp_path):
    finder = stock(LearningRateFinder={"num_training_steps": 20, "max_lr": 0.01})
    corrdis.fit(tmp_path, settings={"trainer.callbacks": finder})
    used = corrdis.saved(tmp_path)["optimizer_states"][0]["param_groups"][0]["lr"]
    model = load_model(corrdis.last(tmp_path))
    assert (model.protocol | model.provenance)["learning_rate"] == used != 1e-3


def test_fit_scores_the_averaged_weights_that_it_saves(corrdis, quick, tmp_path):
    pytest.importorskip("pytorch_lightning", "2.6")
    averaging = stock(EMAWeightAveraging={"decay": 0.9})
    corrdis.fit(tmp_path, settings=quick | {"trainer.callbacks": averaging})
    in_fit = corrdis.record(tmp_path)["scores"]["validation/elbo"]
    corrdis.again("test", tmp_path)
    assert corrdis.record(tmp_path)["scores"]["validation/elbo"] == pytest.approx(in_fit)


def test_the_best_checkpoint_is_scored_wherever_it_was_put(corrdis, quick, tmp_path):
    best = stock(ModelCheckpoint={"monitor": "validation/loss", "dirpath": str(tmp_path / "b")})
    settings = quick | {"trainer.callbacks": best, "evaluation.at_end": "false"}
    corrdis.fit(run := tmp_path / "run", settings=settings)
    main(["test", "--ckpt_path", "best", "--trainer.default_root_dir", str(run)])
    assert len(list(run.rglob("scores.json"))) == 1


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (
            {"trainer.callbacks": stock(GradientAccumulationScheduler={"scheduling": {0: 2}})},
            "--data.batch_size",
        ),
        (
            {
                "lr_scheduler": "OneCycleLR",
                "lr_scheduler.max_lr": 0.01,
                "lr_scheduler.total_steps": 2,
            },
            "--init_from",
        ),
        ({"trainer.logger": "MLFlowLogger"}, "pip install"),
    ],
)
def test_what_cannot_work_is_refused_in_a_line(corrdis, tmp_path, capsys, settings, cause):
    assert cause in refusal(capsys, corrdis.fit, tmp_path, settings=settings)
