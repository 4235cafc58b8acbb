"""The callbacks on a module and loaders that know nothing of this package."""

import json
import math
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import lightning
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader

from lightning_corrdis import ConditionalLeak, CorrdisError, CorrelatedDataModule, callbacks
from lightning_corrdis.errors import CorrdisWarning
from lightning_corrdis.evaluation.torchmetrics import DisentanglementScores
from lightning_corrdis.models import BetaVAE

SCRIPT = Path(__file__).with_name("watched.py")
user = SimpleNamespace(**runpy.run_path(str(SCRIPT)))
NAMES = ["a", "b"]
each_lightning = pytest.mark.parametrize("package", [pl, lightning.pytorch], ids=["pl", "L"])


def validate(loader, *watching, model=None):
    trainer = pl.Trainer(callbacks=list(watching), **user.QUIET)
    return trainer.validate(model or user.module(), loader, verbose=False)[0]


@each_lightning
def test_a_logger_early_stopping_and_a_checkpoint_follow_the_leak(package, tmp_path):
    leaks = [0.6, 0.3, 0.5, 0.8, 0.1]
    best = package.callbacks.ModelCheckpoint(tmp_path, monitor="leak/pair")
    stop = package.callbacks.EarlyStopping("leak/pair", patience=2)
    options = {"logger": package.loggers.CSVLogger(tmp_path), "enable_checkpointing": True}
    watching = [stop, best, callbacks.Leak(factor_names=NAMES, pair=NAMES)]
    trainer = package.Trainer(max_epochs=5, callbacks=watching, **user.QUIET | options)
    trainer.fit(
        user.module(package, leaks), user.loader(*user.rows(30)), user.loader(*user.rows(900))
    )
    curves = pd.read_csv(next(tmp_path.glob("**/metrics.csv"))).dropna(subset="leak/pair")
    assert list(curves["leak/pair"]) == pytest.approx(leaks[:4], abs=0.03)
    assert set(curves["verdict/separate"]) == {0} and "epoch=1" in best.best_model_path


def test_four_callbacks_encode_once_and_agree_with_the_torchmetric():
    codes, factors = user.rows(600, 0.4)
    kinds = callbacks.Leak, callbacks.Disentanglement, callbacks.Entanglement, callbacks.Fairness
    scores = validate(
        user.loader(codes, factors),
        *(kind(NAMES) for kind in kinds),
        model=(model := user.module()),
    )
    (metric := DisentanglementScores(NAMES, pairs=[NAMES])).update(codes, factors)
    wanted = {
        key: metric.compute()[key].item()
        for key in ("leak/pair", "mig", "entanglement/pair", "parity/pair")
    }
    assert {key: scores[key] for key in wanted} == pytest.approx(wanted, abs=1e-5)
    assert model.encoded == 600


CODES, FACTORS = user.rows(400, 0.5)
FORMS = {
    "a tensor for each": (lambda x, y: (x, y[0], y[1]), None),
    "factors by name": (lambda x, y: (x, {"b": y[1], "a": y[0], "c": 0}), None),
    "a dict": (lambda x, y: {"b": y[1], "image": x, "a": y[0]}, None),
    "with text": (lambda x, y: ("name", y, x), lambda module, batch: (module(batch[2]), batch[1])),
    "the batch alone": (lambda x, y: (y, x), lambda batch: batch[::-1]),
}


@pytest.mark.parametrize(("form", "encode"), FORMS.values(), ids=FORMS)
def test_any_form_of_batch_gives_the_same_leak(form, encode):
    loader = DataLoader([*map(form, CODES, FACTORS)], 64)
    found = validate(loader, callbacks.Leak(NAMES, encode=encode))
    assert found["leak/pair"] == pytest.approx(0.5, abs=0.03)


def test_represent_comes_before_forward():
    model = user.module()
    model.represent = lambda x: torch.stack([x[:, 0] - 0.5 * x[:, 1], x[:, 1]], 1)
    found = validate(user.loader(CODES, FACTORS), callbacks.Leak(NAMES), model=model)
    assert found["leak/pair"] < 0.05 and found["verdict/separate"] == 1


def test_a_long_sorted_loader_is_sampled_evenly():
    codes, factors = user.rows(20_000, 0.5)
    order = (factors @ torch.tensor([2, 1])).argsort()
    leak, model = callbacks.Leak(NAMES, most_rows=1000), user.module()
    found = validate(user.loader(codes[order], factors[order], size=512), leak, model=model)
    assert abs(model.encoded - 1000) < 10 and found["leak/pair"] == pytest.approx(0.5, abs=0.03)
    assert leak.record.scores["data/pearson_r"] == pytest.approx(0.6, abs=0.05)


def test_ranks_count_each_row_once(tmp_path):
    subprocess.run([sys.executable, SCRIPT, tmp_path], check=True, timeout=200)
    alone = []
    for most in (4000, 100, 4000):
        leak = callbacks.Leak(NAMES, most_rows=most)
        size = validate(user.loader(*user.rows(301, 0.5)), leak)["leak/pair"]
        rows = leak.record.protocol["train_rows"] + leak.record.protocol["test_rows"]
        alone.append([rows, pytest.approx(size, abs=1e-6)])
    assert json.loads((tmp_path / "0.json").read_text()) == alone and alone[0][0] == 301


def test_a_score_that_is_no_longer_defined_counts_as_no_gain_and_says_why():
    model = user.module()
    model.represent = lambda x: x * torch.tensor([1, model.current_epoch == 0])
    stop = pl.callbacks.EarlyStopping("leak/pair", patience=1)
    trainer = pl.Trainer(max_epochs=5, callbacks=[callbacks.Leak(NAMES), stop], **user.QUIET)
    with pytest.warns(CorrdisWarning, match="not held"):
        trainer.fit(model, user.loader(*user.rows(30)), user.loader(*user.rows(400)))
    assert trainer.current_epoch == 2 and math.isnan(trainer.callback_metrics["leak/a~b"])


@pytest.mark.parametrize(
    ("arguments", "tensors", "cause"),
    [
        ({}, (CODES, FACTORS), "factor_names"),
        ({"factor_names": ["a", "b", "c"]}, (CODES, FACTORS), "factor_names has 3"),
        ({"factor_names": NAMES}, (CODES,), "encode="),
        ({"factor_names": NAMES}, (CODES, CODES), "continuous="),
        ({"factor_names": NAMES, "pair": ["a", "c"]}, (CODES, FACTORS), "'c'"),
    ],
)
def test_a_mistake_is_named(arguments, tensors, cause):
    with pytest.raises(CorrdisError, match=cause):
        validate(user.loader(*tensors), callbacks.Leak(**arguments))


def test_a_fit_without_validation_is_refused():
    trainer = pl.Trainer(max_epochs=1, callbacks=[callbacks.Leak(NAMES)], **user.QUIET)
    with pytest.raises(CorrdisError, match="validation loader"):
        trainer.fit(user.module(), user.loader(CODES, FACTORS))


@each_lightning
def test_a_users_module_is_watched_on_our_data_without_arguments(package):
    data = CorrelatedDataModule(pair=["floor_color", "wall_color"], resolution=8)
    model, leak = user.module(package), callbacks.Leak(most_rows=500)
    model.represent = lambda images: images[:, :, [0, -1], 0]
    watching = [leak, callbacks.Leak(most_rows=500, prefix="again/")]
    package.Trainer(max_epochs=1, limit_train_batches=2, callbacks=watching, **user.QUIET).fit(
        model, data
    )
    assert leak.record.verdicts[0]["factors"] == ["floor_color", "wall_color"]


def test_our_model_is_watched_on_a_users_loader_and_names_its_trainer():
    pl.seed_everything(0)
    model = BetaVAE(shape=(2,), latents=2, hidden=[8])
    before = model.encoder.layers[0].weight.clone()
    with pytest.raises(CorrdisError, match="from pytorch_lightning import Trainer"):
        lightning.Trainer(**user.QUIET).fit(model, user.loader(CODES))
    trainer = pl.Trainer(max_epochs=1, callbacks=[callbacks.Leak(NAMES)], **user.QUIET)
    trainer.fit(model, user.loader(CODES, FACTORS), user.loader(CODES, FACTORS))
    assert not model.encoder.layers[0].weight.equal(before)
    assert {"validation/elbo", "probe_leak/a"} <= trainer.callback_metrics.keys()


@each_lightning
@pytest.mark.parametrize("hook", ["validation_step", "on_validation_epoch_end"])
def test_log_dict_takes_the_torchmetric_and_resets_it(package, hook):
    class Logging(type(user.module(package, [0.6, 0.2]))):
        def validation_step(self, batch, batch_idx):
            self.log("other", 1.0)
            self.leak.update(self(batch[0]), batch[1])
            if hook == "validation_step":
                self.log_dict(self.leak)

        def on_validation_epoch_end(self):
            if hook != "validation_step":
                self.log_dict(self.leak)

    model = Logging()
    model.leak = ConditionalLeak(NAMES)
    trainer = package.Trainer(max_epochs=2, **user.QUIET)
    trainer.fit(model, user.loader(*user.rows(30)), user.loader(*user.rows(900)))
    assert trainer.callback_metrics["leak/pair"] == pytest.approx(0.2, abs=0.03)


def test_the_keys_that_are_logged_are_those_that_are_computed():
    (metric := DisentanglementScores(NAMES, pairs=[NAMES])).update(CODES, FACTORS)
    assert dict(metric.items()).keys() == metric.compute().keys()


def test_two_loaders_and_a_test_keep_their_scores_apart():
    loaders = [user.loader(*user.rows(400, leak)) for leak in (0.2, 0.6)]
    with pytest.raises(CorrdisError, match="prefix"):
        validate(loaders, callbacks.Leak(NAMES), callbacks.Leak(NAMES, dataloader=1))
    watching = [callbacks.Leak(NAMES), callbacks.Leak(NAMES, dataloader=1, prefix="far/")]
    found = validate(loaders, *watching)
    assert [found["leak/pair"], found["far/leak/pair"]] == pytest.approx([0.2, 0.6], abs=0.03)
    model = user.module()
    model.test_step = lambda *_: None
    (found,) = pl.Trainer(callbacks=watching[:1], **user.QUIET).test(
        model, loaders[1], verbose=False
    )
    assert "leak/pair" not in found and found["test/leak/pair"] == pytest.approx(0.6, abs=0.03)


def test_codes_that_have_diverged_keep_no_earlier_score():
    trainer = pl.Trainer(max_epochs=2, callbacks=[callbacks.Leak(NAMES)], **user.QUIET)
    with pytest.warns(CorrdisWarning, match="not finite"):
        trainer.fit(
            user.module(leaks=[0, math.nan]), user.loader(CODES), user.loader(CODES, FACTORS)
        )
    assert all(trainer.callback_metrics[key].isnan() for key in ("leak/pair", "verdict/separate"))
