"""A user's module whose code is its input. As a script, it validates on two ranks."""

import json
import sys
from pathlib import Path

import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader, TensorDataset

from lightning_corrdis.callbacks import Leak

QUIET = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
QUIET |= {"enable_checkpointing": False, "logger": False}


def rows(count, leak=0.0):
    """Codes whose first latent is a + leak * b, and whose second is b. The factors agree in 80%."""
    generator = torch.Generator().manual_seed(count)
    a = torch.randint(2, (count,), generator=generator)
    b = torch.where(torch.rand(count, generator=generator) < 0.8, a, 1 - a)
    codes = torch.stack([a + leak * b, b], 1) + 0.05 * torch.randn(count, 2, generator=generator)
    return codes, torch.stack([a, b], 1)


def module(lightning=pl, leaks=(0.0,)):
    class Mine(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight, self.encoded = torch.nn.Parameter(torch.ones(())), 0

        def forward(self, x):
            self.encoded += len(x)
            return x + leaks[self.current_epoch % len(leaks)] * x[:, 1:] * torch.tensor([1, 0])

        def training_step(self, batch, batch_idx):
            return self.weight.square()

        def validation_step(self, batch, batch_idx, dataloader_idx=0):
            pass

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    return Mine()


def loader(*tensors, size=100):
    return DataLoader(TensorDataset(*tensors), size)


if __name__ == "__main__":
    found = []
    for dealt, most in (True, 4000), (True, 100), (False, 4000):
        leak = Leak(["a", "b"], most_rows=most)
        options = {"devices": 2, "strategy": "ddp", "use_distributed_sampler": dealt}
        trainer = pl.Trainer(callbacks=[leak], **options, **QUIET)
        (scores,) = trainer.validate(module(), loader(*rows(301, 0.5)), verbose=False)
        sizes = leak.record.protocol["train_rows"] + leak.record.protocol["test_rows"]
        found.append([sizes, scores["leak/pair"]])
    Path(sys.argv[1], f"{trainer.global_rank}.json").write_text(json.dumps(found))
