"""The share of an epoch that the callbacks take, for a small convolutional classifier.

    python benchmarks/callbacks.py

It trains on 50,000 sprites of 32 px, and validates on 10,000. The callbacks' hooks are timed
within the same epoch, so the ratio is from one run.
"""

import time

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from lightning_corrdis import callbacks
from lightning_corrdis.sources import open_source

NAMES = ["shape", "scale"]


class Classifier(pl.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        layers = nn.Conv2d(1, 32, 3, 2, 1), nn.Conv2d(32, 64, 3, 2, 1), nn.Conv2d(64, 64, 3, 2, 1)
        rectified = (part for layer in layers for part in (layer, nn.ReLU()))
        self.represent = nn.Sequential(*rectified, nn.Flatten(), nn.Linear(1024, 64))
        self.head = nn.Linear(64, 3)

    def training_step(self, batch: list[Tensor], index: int) -> Tensor:
        return nn.functional.cross_entropy(self.head(self.represent(batch[0])), batch[1][:, 0])

    validation_step = training_step

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters())


def loader(count: int) -> DataLoader:
    source = open_source("dsprites_rendered", 32)
    rows = np.random.default_rng(count).integers(len(source), size=count)
    images = torch.cat([*map(source.images, np.array_split(rows, 200))])
    return DataLoader(TensorDataset(images, torch.from_numpy(source.factors(rows)[:, :2])), 128)


def main() -> None:
    kinds = callbacks.Leak, callbacks.Disentanglement, callbacks.Entanglement, callbacks.Fairness
    watching, spent = [kind(NAMES) for kind in kinds], dict.fromkeys(kinds, 0.0)
    for callback in watching:
        for name in "on_validation_batch_end", "on_validation_epoch_end":

            def timed(*arguments: object, hook=getattr(callback, name)) -> None:  # noqa: ANN001, B008
                start = time.perf_counter()
                hook(*arguments)
                spent[type(hook.__self__)] += time.perf_counter() - start

            setattr(callback, name, timed)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    model, data = Classifier(), (loader(50_000), loader(10_000))
    pl.Trainer(callbacks=watching, **quiet).validate(model, data[1], verbose=False)  # Imports.
    spent.update(dict.fromkeys(kinds, 0.0))
    start = time.perf_counter()
    pl.Trainer(max_epochs=1, callbacks=watching, **quiet).fit(model, *data)
    epoch = time.perf_counter() - start - sum(spent.values())
    print(f"An epoch takes {epoch:.1f} s. Each callback adds to those before it (target 5%):")
    for kind, seconds in spent.items():
        print(f"{kind.__name__:<16}{seconds:6.2f} s{seconds / epoch:7.1%}")


if __name__ == "__main__":
    main()
