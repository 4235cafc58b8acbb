"""Datamodules whose training batch is a function of the seed and the step."""

import itertools
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningDataModule

from lightning_corrdis.arrays import IntArray
from lightning_corrdis.errors import CorrdisError, SharedError
from lightning_corrdis.streams import Stream

MOST_BATCH_SIZE = 65_536
_TEST_BATCH = 256


class StepDataModule(LightningDataModule):
    """An endless stream of batches, which can start at any step and be split over ranks.

    Args:
        batch_size: The global batch; each rank takes an equal part of it.
        seed: Seeds the batches and the models' noise; by default, `seed_everything`'s seed.
    """

    def __init__(self, batch_size: int = 64, seed: int | None = None) -> None:
        super().__init__()
        if not 1 <= batch_size <= MOST_BATCH_SIZE:
            raise CorrdisError(f"batch_size is {batch_size}: choose from 1 to {MOST_BATCH_SIZE:,}")
        self.batch_size = batch_size
        self.seed = int(os.environ.get("PL_GLOBAL_SEED", 0)) if seed is None else seed
        self.test_rows = 5_000
        """The most rows that `test_dataloader` gives."""

    def batch(self, step: int, rank: int = 0, world: int = 1) -> Any:
        """One rank's part of the batch of a step."""
        raise NotImplementedError

    @property
    def protocol(self) -> dict[str, Any]:
        """What these data are, for the record."""
        return {"batch_size": self.batch_size}

    @property
    def device(self) -> torch.device:
        """Where batches are wanted."""
        return self.trainer.strategy.root_device if self.trainer else torch.device("cpu")

    def rng(self, step: int) -> np.random.Generator:
        """The generator from which a step's global batch is drawn."""
        return Stream.BATCHES.rng(self.seed, step)

    def check_ranks(self, world: int) -> None:
        """Refuse a number of processes among which the batch cannot be shared equally."""
        if self.batch_size % world:
            raise SharedError(
                f"a batch of {self.batch_size} does not divide among {world} devices: "
                f"set --data.batch_size to a multiple of {world}"
            )

    def train_dataloader(self) -> "Steps":
        return Steps(self)


class Steps:
    """A datamodule's batches, from the step that its trainer has reached."""

    def __init__(self, datamodule: StepDataModule) -> None:
        self._data = datamodule

    def __iter__(self) -> Iterator[Any]:
        trainer = self._data.trainer
        start, rank, world = (
            (trainer.global_step, trainer.global_rank, trainer.world_size) if trainer else (0, 0, 1)
        )
        self._data.check_ranks(world)
        for step in itertools.count(start):
            yield self._data.batch(step, rank, world)


def pieces(rows: IntArray) -> list[IntArray]:
    """Held-out rows, in batches."""
    return np.split(rows, range(_TEST_BATCH, len(rows), _TEST_BATCH))
