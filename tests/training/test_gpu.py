"""What takes a second device: a GPU, or the stand-in on which `test_devices.py` runs this file."""

import json
import sys
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch.utils.data import DataLoader, TensorDataset

from lightning_corrdis import callbacks
from lightning_corrdis.commands import main
from lightning_corrdis.encoding import encode
from lightning_corrdis.models import load_model
from lightning_corrdis.study import launch
from lightning_corrdis.training import trainers
from lightning_corrdis.training.stack import fit_together

STAND_IN = sys.modules.get("second_device")
DEVICE = STAND_IN.NAME if STAND_IN else "cuda"
THERE = {"trainer.accelerator": DEVICE}
ONLY_AS_TRAINED = {"evaluation.independent": "false"}

pytestmark = pytest.mark.skipif(not (STAND_IN or torch.cuda.is_available()), reason="needs a GPU")
only_cuda = pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")


@contextmanager
def never_waiting():
    if STAND_IN:
        STAND_IN.READS.clear()
        yield
        assert not +STAND_IN.READS, f"these waited for the device: {+STAND_IN.READS}"
        return
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


class Watch(Callback):
    """Allows no read from the start of one step to the start of another, and counts such spans."""

    def __init__(self, first, last):
        self.first, self.last, self.spans, self._span = first, last, 0, ExitStack()

    def on_train_batch_start(self, trainer, module, *_):
        assert module.device.type == DEVICE
        if trainer.global_step == self.first:
            self._span.enter_context(never_waiting())
        if trainer.global_step == self.last:
            self._span.close()
            self.spans += 1

    def on_exception(self, *_):
        self._span.close()


@pytest.fixture
def watch(monkeypatch):
    """It joins every trainer that the command builds, and watches the second and third steps."""

    def build(built, command, folder, first, usual=trainers.build_trainer):
        return usual(built, command, folder, [found, *first])

    found = Watch(1, 3)
    monkeypatch.setattr(trainers, "build_trainer", build)
    return found


def weights(corrdis, *folders):
    return [load_model(corrdis.last(folder)).state_dict() for folder in folders]


def assert_alike(first, second, exactly=STAND_IN):
    """Adam turns the rounding of a gradient near zero into a whole step, so a few may differ."""
    gaps = torch.cat([(first[name].float() - second[name].float()).flatten() for name in first])
    assert not gaps.any() if exactly else gaps.abs().median() < 1e-4


def test_a_read_is_noticed():
    values = torch.ones(3, device=DEVICE)
    for read in (
        torch.Tensor.tolist,
        torch.Tensor.nonzero,
        lambda v: v[0].item(),
        lambda v: v[v > 0],
    ):
        with (
            pytest.raises((AssertionError, RuntimeError), match=r"waited|synchroniz"),
            never_waiting(),
        ):
            read(values)
    with pytest.raises(RuntimeError, match="two devices"):
        values + torch.ones(3)


def test_every_model_trains_without_waiting(corrdis, model, watch, tmp_path):
    config, settings = model
    if config == "cvae":  # Its baseline is validated, and that stage ends first.
        settings = settings | {"model.baseline_steps": 1, "model.validate_every": 100}
        watch.first = 2
    corrdis.fit(tmp_path, config, settings | THERE)
    assert watch.spans == 1


@pytest.mark.parametrize("name", ["FactorVAE", "a few labels", "CVAE"])
def test_a_resumed_run_is_the_unbroken_one(corrdis, name, tmp_path):
    config, settings = corrdis.models[name]
    settings = settings | THERE | {"checkpoint.keep_every_n_steps": 3}
    whole, resumed = corrdis.fit(tmp_path / "whole", config, settings), tmp_path / "resumed"
    flags = "--ckpt_path", whole.with_stem("step-3"), "--trainer.default_root_dir", resumed
    main(["fit", *map(str, flags)])
    assert_alike(*weights(corrdis, tmp_path / "whole", resumed))


@pytest.mark.parametrize("config", ["quickstart", "dense"])
def test_rendered_images_are_drawn_there_without_waiting(corrdis, watch, tmp_path, config):
    source = "shapes3d_rendered" if config == "quickstart" else "dsprites_rendered"
    corrdis.fit(tmp_path, config, THERE | {"data.source": source})
    assert watch.spans == 1


def test_a_dataset_that_holds_an_open_file_is_read_by_workers(corrdis, watch, tmp_path):
    settings = {
        "data": "my_models.Locking",
        "data.source": "my_models.InHDF5",
        "data.pair": "null",
        "data.sigma": "null",
    }
    for workers in 0, 1:
        corrdis.fit(
            tmp_path / f"{workers}", settings=settings | THERE | {"data.num_workers": workers}
        )
    assert_alike(*weights(corrdis, tmp_path / "0", tmp_path / "1"))
    assert watch.spans == 2


def test_it_scores_and_draws_there_and_its_codes_are_those_of_the_cpu(
    corrdis, small_grid, tmp_path
):
    run, found = tmp_path / "run", {}
    checkpoint = corrdis.fit(run, settings=small_grid | THERE | ONLY_AS_TRAINED)
    in_fit = corrdis.record(run)["scores"]["validation/elbo"]
    corrdis.again("test", run, "--evaluation.figures", "true")
    assert corrdis.record(run)["scores"]["validation/elbo"] == pytest.approx(in_fit, rel=1e-3)
    assert (run / "figures/traversals.png").exists()
    for device in DEVICE, "cpu":
        predicted = tmp_path / f"{device}.npz"
        corrdis.again("predict", run, "--trainer.accelerator", device, "--out", predicted)
        encoded = encode(checkpoint, small_grid["data.source"], tmp_path / "all.npz", device=device)
        assert encoded.made_by["device"] == device
        found[device] = [torch.from_numpy(np.load(file)["codes"]) for file in (predicted, encoded)]
    torch.testing.assert_close(found[DEVICE], found["cpu"], rtol=0, atol=1e-4)


class Mixing(LightningModule):
    """Its first code is a + b / 2, so the leak is a half."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.tensor([[1, 0], [0.5, 1]]))

    def forward(self, x):
        return x @ self.weight

    def training_step(self, batch, index):
        return 0 * self(batch[0]).sum()

    def validation_step(self, batch, index):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


def test_the_callbacks_score_a_users_module_there():
    torch.manual_seed(0)
    factors = torch.randint(3, (600, 2))
    rows = DataLoader(TensorDataset(factors + 0.05 * torch.randn(600, 2), factors), 200)
    kinds = callbacks.Leak, callbacks.Disentanglement, callbacks.Entanglement, callbacks.Fairness
    watching = [*(kind(factor_names=["a", "b"], pair=["a", "b"]) for kind in kinds), Watch(0, 2)]
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = Trainer(accelerator=DEVICE, devices=1, max_epochs=1, callbacks=watching, **quiet)
    trainer.fit(Mixing(), rows, rows)
    assert float(trainer.callback_metrics["leak/pair"]) == pytest.approx(0.5, abs=0.03)


def test_a_study_trains_a_stack_there_as_its_runs_would_alone(
    corrdis, small_grid, tmp_path, monkeypatch, capsys
):
    def in_this_process(tasks, places):
        assert len({task.stack for task in tasks} - {None}) == 1
        for task in tasks:
            task.folder.mkdir(parents=True, exist_ok=True)
        fit_together([(task.next_arguments(DEVICE), task.log) for task in tasks], launch.ALONE)
        return launch.Outcome()

    def watched(*arguments, callbacks, **options):
        return Trainer(*arguments, callbacks=[watch, *callbacks], **options)

    watch = Watch(1, 3)
    monkeypatch.setattr(launch, "run_locally", in_this_process)
    monkeypatch.setattr("lightning_corrdis.training.stack.Trainer", watched)
    settings = THERE | {"model.hidden": "[16]", "trainer.max_steps": 8}
    settings |= small_grid | ONLY_AS_TRAINED | {"trainer.log_every_n_steps": 5}
    words = corrdis.flags(tmp_path, settings=settings)
    flags = {key[2:]: value for key, value in zip(words[::2], words[1::2], strict=True)}
    study = {"config": flags.pop("config"), "set": flags, "axes": {"model.beta": [2, 6]}}
    del flags["trainer.default_root_dir"]
    (tmp_path / "study.yaml").write_text(json.dumps(study))
    main(["study", str(tmp_path / "study.yaml"), "--out", str(tmp_path / "study"), "--jobs", "1"])
    assert "Training a stack of 2" in capsys.readouterr().err and watch.spans == 1
    corrdis.fit(
        tmp_path / "alone", settings=settings | {"model.beta": 6, "evaluation.at_end": "false"}
    )
    runs = {load_model(corrdis.last(run)).beta: run for run in (tmp_path / "study/runs").iterdir()}
    assert_alike(*weights(corrdis, runs[6], tmp_path / "alone"), exactly=False)


@only_cuda
def test_cuda_graphs_train_and_score_in_the_native_precision(corrdis, small_grid, tmp_path):
    settings = {"model.compile": "true", "trainer.precision": "null", "trainer.max_steps": 300}
    corrdis.fit(tmp_path, settings=small_grid | THERE | settings)
    assert corrdis.record(tmp_path)["scores"]["dci/informativeness"] > 0.7


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus_train_and_score_the_model_of_one(corrdis, small_grid, tmp_path):
    settings = small_grid | THERE
    corrdis.fit(tmp_path / "one", settings=settings | {"trainer.devices": 1})
    two = corrdis.flags(tmp_path / "two", settings=settings | {"trainer.devices": 2})
    process = corrdis.start("fit", *two)
    _, errors = process.communicate(timeout=70)
    assert process.returncode == 0 and corrdis.record(tmp_path / "two")["scores"], errors
    assert_alike(*weights(corrdis, tmp_path / "one", tmp_path / "two"))
