"""What only a GPU can show."""

import pytest
import torch

from lightning_corrdis.models import load_model
from lightning_corrdis.training.config import build, parse

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

GPU = {"trainer.accelerator": "gpu"}


def test_every_model_resumes_to_the_weights_of_an_unbroken_run(corrdis, case, tmp_path):
    config, settings = case
    corrdis.fit(tmp_path / "whole", config, settings | GPU)
    corrdis.fit(tmp_path / "parts", config, settings | GPU | {"trainer.max_steps": 2})
    corrdis.again("fit", tmp_path / "parts", "--trainer.max_steps", 4)
    states = (load_model(corrdis.last(tmp_path / name)).state_dict() for name in ("whole", "parts"))
    torch.testing.assert_close(*states, rtol=0, atol=5e-4)


@pytest.mark.parametrize("config", ["quickstart", "weak", "hfs"])
def test_a_step_never_waits_for_the_device(corrdis, tmp_path, config):
    parts = build(parse(corrdis.flags(tmp_path, config)))
    parts.data.setup()
    parts.data.source.to(torch.device("cuda"))
    model = parts.model.cuda()
    optimizer = model.configure_optimizers()
    try:
        for step, mode in enumerate(["default", "error"]):
            torch.cuda.set_sync_debug_mode(mode)
            loss = sum(model(parts.data.batch(step), torch.full((), step, device="cuda")).values())
            loss.backward()
            optimizer.step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.is_cuda and loss.isfinite()


def test_cuda_graphs_train_and_score_in_the_native_precision(corrdis, small_grid, tmp_path):
    settings = GPU | {
        "model.compile": "true",
        "trainer.precision": "null",
        "trainer.max_steps": 300,
    }
    corrdis.fit(tmp_path, settings=small_grid | settings)
    assert corrdis.record(tmp_path)["scores"]["dci/informativeness"] > 0.7


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus_train_the_model_of_one(corrdis, tmp_path):
    corrdis.fit(tmp_path / "one", settings=GPU)
    two = corrdis.flags(tmp_path / "two", settings=GPU | {"trainer.devices": 2})
    assert corrdis.start("fit", *two).wait(timeout=300) == 0
    states = (load_model(corrdis.last(tmp_path / name)).state_dict() for name in ("one", "two"))
    torch.testing.assert_close(*states, rtol=0, atol=2e-3)
