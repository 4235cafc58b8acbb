"""`compile=True` compiles the loss, once, and nothing else of the step."""

import pytest
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch import nn
from torch.utils.data import DataLoader

from lightning_corrdis.models import VAE
from lightning_corrdis.models import model as base

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pytorch_lightning")


class Wrapped(SingleDeviceStrategy):
    """Lightning then redirects `forward` to the step as under DDP, but needs no processes."""

    def setup(self, trainer):
        super().setup(trainer)
        self.model = Wrapper(self.model)


class Wrapper(nn.Module):
    def __init__(self, module):
        super().__init__()
        self.module = module

    def forward(self, *arguments):
        return self.module(*arguments)


@pytest.fixture
def graphs(monkeypatch):
    """The graphs that get compiled, by a backend that runs them as they are."""
    found, real = [], torch.compile

    def backend(graph, inputs):
        found.append(graph)
        return graph.forward

    monkeypatch.setattr(torch, "compile", lambda function, mode: real(function, backend=backend))
    torch.compiler.reset()
    yield found
    base._compiled_loss.cache_clear()


def trained(compile):
    torch.manual_seed(0)
    model = VAE(shape=(1, 8, 8), compile=compile)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = Trainer(
        accelerator="cpu", strategy=Wrapped(), max_steps=3, enable_checkpointing=False, **quiet
    )
    trainer.fit(model, DataLoader(torch.rand(12, 1, 8, 8), 4))
    return model.state_dict()


def test_a_wrapped_model_compiles_one_graph_and_learns_the_same(graphs):
    torch.testing.assert_close(trained(compile=True), trained(compile=False))
    assert len(graphs) == 1
