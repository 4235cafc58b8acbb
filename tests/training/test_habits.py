"""The trainer's arguments that assume epochs, a dataset or stock plugins."""

import sys

import pandas as pd
import pytest
import torch
from pytorch_lightning import Trainer, seed_everything
from pytorch_lightning.callbacks import LambdaCallback
from pytorch_lightning.plugins.io import TorchCheckpointIO

from lightning_corrdis import CorrdisError, CorrelatedDataModule, callbacks, load_run, models
from lightning_corrdis.io.run_folders import holds_finished_run

pytestmark = pytest.mark.filterwarnings("ignore::lightning_corrdis.errors.CorrdisWarning")

QUIET = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
QUIET |= {"accelerator": "cpu", "limit_val_batches": 0, "enable_model_summary": False}


@pytest.fixture
def fit(corrdis, tmp_path):
    """Train in Python. Give the model, and the batches that it saw."""

    def train(kind=models.BetaVAE, watching=(), arguments=(), **options):
        seed_everything(0)
        data = CorrelatedDataModule(corrdis.source, resolution=8, batch_size=32)
        model, seen = kind(shape=data.shape, hidden=[8], **dict(arguments)), []
        note = LambdaCallback(on_train_batch_start=lambda _, __, batch, i: seen.append(batch))
        options |= {"callbacks": [note, *watching], "default_root_dir": tmp_path}
        Trainer(**QUIET | options).fit(model, datamodule=data)
        return model, seen

    return train


def test_an_epoch_draws_as_many_rows_as_there_are(corrdis, tmp_path, capsys):
    limits = {"trainer.max_steps": 1000, "trainer.max_epochs": 1, "evaluation.at_end": "true"}
    corrdis.fit(
        tmp_path, settings=limits | {"data.batch_size": 64, "evaluation.independent": "false"}
    )
    protocol = corrdis.record(tmp_path)["protocol"]
    assert protocol["steps"] == (steps := -(-protocol["split"]["training"] // 64))
    assert holds_finished_run(tmp_path)
    corrdis.again("fit", tmp_path)
    assert f"finished at step {steps}" in capsys.readouterr().out
    corrdis.again("fit", tmp_path, "--trainer.max_epochs", 2, "--evaluation.at_end", "false")
    assert corrdis.saved(tmp_path)["global_step"] == 2 * steps


def test_a_cycle_and_validations_fit_into_the_epochs(corrdis, tmp_path):
    settings = {"trainer.max_steps": 8000, "trainer.max_epochs": 5, "data.batch_size": 64}
    settings |= {"lr_scheduler": "lightning_corrdis.models.OneCycle"}
    watching = "[{class_path: ModelCheckpoint, init_args: {monitor: validation/loss, filename: b}}]"
    corrdis.fit(tmp_path, settings=settings | {"trainer.callbacks": watching})
    assert corrdis.saved(tmp_path)["optimizer_states"][0]["param_groups"][0]["lr"] < 1e-5
    assert (tmp_path / "checkpoints/b.ckpt").exists()


@pytest.mark.parametrize("stop", [3, 4])
def test_a_run_that_max_steps_stopped_still_gets_all_its_epochs(corrdis, tmp_path, stop):
    epochs = {"trainer.max_epochs": 3, "trainer.limit_train_batches": 3}
    corrdis.fit(tmp_path / "whole", settings=epochs | {"trainer.max_steps": 99})
    corrdis.fit(tmp_path / "parts", settings=epochs | {"trainer.max_steps": stop})
    corrdis.again("fit", tmp_path / "parts", "--trainer.max_steps", 99)
    whole, parts = (corrdis.saved(tmp_path / name) for name in ("whole", "parts"))
    assert whole["global_step"] == parts["global_step"] == 9
    torch.testing.assert_close(whole["state_dict"], parts["state_dict"], rtol=0, atol=0)


@pytest.mark.parametrize("count", [1, 2])
def test_overfitting_sees_the_same_batches(fit, count):
    seen = fit(overfit_batches=count, max_epochs=5)[1]
    assert len(seen) == 5 * count and len({b.images.numpy().tobytes() for b in seen}) == count


def test_accumulating_takes_the_step_of_the_joined_batches(fit):
    arguments = {"optimizer": torch.optim.SGD, "learning_rate": 1e-3}
    model, seen = fit(
        models.Autoencoder, arguments=arguments, accumulate_grad_batches=3, max_steps=2
    )
    assert len({batch.images.numpy().tobytes() for batch in seen}) == 6
    seed_everything(0)
    whole = models.Autoencoder(shape=(3, 8, 8), hidden=[8])
    optimizer = torch.optim.SGD(whole.parameters(), 1e-3)
    for parts in seen[:3], seen[3:]:
        optimizer.zero_grad()
        sum(whole((torch.cat([part.images for part in parts]),)).values()).backward()
        optimizer.step()
    torch.testing.assert_close(model.state_dict(), whole.state_dict())


def test_a_run_that_accumulates_logs_by_steps_and_resumes_exactly(corrdis, tmp_path):
    settings = {"model": "BetaVAE", "trainer.accumulate_grad_batches": 2, "trainer.max_steps": 6}
    settings |= {"trainer.log_every_n_steps": 2, "checkpoint.keep_every_n_steps": 2}
    corrdis.fit(tmp_path, settings=settings)
    whole, curves = corrdis.saved(tmp_path)["state_dict"], pd.read_csv(tmp_path / "curves.csv")
    assert list(curves.step) == [2, 4, 6]
    (tmp_path / "checkpoints/step-2.ckpt").replace(corrdis.last(tmp_path))
    corrdis.again("fit", tmp_path)
    torch.testing.assert_close(corrdis.saved(tmp_path)["state_dict"], whole, rtol=0, atol=0)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "curves.csv"), curves)


class Undeclared(models.BetaVAE):
    def regularizer(self, latents):
        return {"spread": latents.z.std()}


@pytest.mark.parametrize("kind", [models.BetaTCVAE, models.AnnealedVAE, models.DIPVAE, Undeclared])
def test_accumulating_is_refused_where_the_regularizer_looks_across_rows(fit, kind):
    with pytest.raises(CorrdisError, match=f"accumulate_grad_batches.*{kind.__name__}"):
        fit(kind, accumulate_grad_batches=2, max_steps=1)


def test_the_final_scores_are_of_the_averaged_weights_in_either_order(fit):
    averaging = pytest.importorskip("pytorch_lightning", "2.6").callbacks.EMAWeightAveraging
    found = []
    for order in (1, -1, 0):
        evaluator = callbacks.Evaluator(figures=False, independent=False)
        watching = [evaluator, averaging(decay=0.9)][::order] if order else [evaluator]
        fit(watching=watching, arguments={"learning_rate": 0.01}, max_steps=5)
        found.append(evaluator.latest.record.scores["validation/elbo"])
    assert found[0] == found[1] != found[2]


def test_a_users_checkpoint_io_saves_the_checkpoints(fit):
    class Noting(TorchCheckpointIO):
        def save_checkpoint(self, checkpoint, *_, **__):
            steps.append(checkpoint["global_step"])

    steps = []
    fit(watching=[callbacks.Checkpoints(2)], plugins=[Noting()], max_steps=3)
    assert steps == [0, 2, 3]


def test_a_run_opens_when_its_loggers_package_has_gone(corrdis, tmp_path, monkeypatch, capsys):
    text = "from pytorch_lightning.loggers import CSVLogger\nclass Mine(CSVLogger): pass"
    (tmp_path / "passing_logger.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    logger = {"trainer.logger": "passing_logger.Mine", "trainer.logger.save_dir": tmp_path / "logs"}
    corrdis.fit(run := tmp_path / "run", settings=logger)
    (tmp_path / "passing_logger.py").unlink()
    del sys.modules["passing_logger"]
    assert load_run(corrdis.last(run)).step == 4
    corrdis.again("validate", run, "--trainer.logger", "false")
    corrdis.again("fit", run, "--trainer.max_steps", 5)
    assert corrdis.saved(run)["global_step"] == 5
