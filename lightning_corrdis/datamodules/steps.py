"""Datamodules whose training batch is a function of the seed and the step."""

import copy
import itertools
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from lightning_corrdis.arrays import IntArray
from lightning_corrdis.bases import LightningDataModule
from lightning_corrdis.errors import CorrdisError, SharedError
from lightning_corrdis.sources.base import GridSource, in_batches
from lightning_corrdis.streams import Stream, batch_number

MOST_BATCH_SIZE = 65_536
MOST_WORKERS = 256


class StepDataModule(LightningDataModule):
    """An endless stream of batches, which can start at any step and be split over ranks.

    Args:
        batch_size: The global batch; each rank takes an equal part of it.
        seed: Seeds the batches and the models' noise; by default, `seed_everything`'s seed.
        num_workers: Processes that read training batches ahead, for data on a slow disk. The
            batches are the same with any number.
    """

    source: Any
    """Where the rows come from."""

    def __init__(self, batch_size: int = 64, seed: int | None = None, num_workers: int = 0) -> None:
        super().__init__()
        if not 1 <= batch_size <= MOST_BATCH_SIZE:
            raise CorrdisError(f"batch_size is {batch_size}: choose from 1 to {MOST_BATCH_SIZE:,}")
        if not 0 <= num_workers <= MOST_WORKERS:
            raise CorrdisError(f"num_workers is {num_workers}: choose from 0 to {MOST_WORKERS}")
        self.batch_size, self.num_workers = batch_size, num_workers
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
    def notes(self) -> tuple[str, ...]:
        """Sentences on how the data were read and split."""
        raise NotImplementedError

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

    def batches_in_epoch(self) -> int:
        """How many batches draw as many rows as the training set has."""
        raise CorrdisError(
            f"the batches of a {type(self).__name__} are an endless stream: in place of max_epochs "
            "set max_steps, or give an epoch a number of batches with limit_train_batches"
        )

    def load(self, rows: IntArray) -> Any:
        """The batch of any row numbers."""
        raise NotImplementedError

    def validation_numbers(self) -> IntArray:
        """The rows that `validation_step` sees, on every rank."""
        raise NotImplementedError

    def test_numbers(self) -> IntArray:
        """The rows that `test_step` sees."""
        raise NotImplementedError

    def score_all_rows(self) -> None:
        """Keep no rows back from the scores, since the model has trained on other data."""
        raise NotImplementedError

    def prepare_data(self) -> None:
        self.source.prepare()

    def setup(self, stage: str | None = None) -> None:
        self.source.prepare()
        self.source.to(self.device)
        if (trainer := self.trainer) and stage == "fit":
            share = trainer.limit_train_batches
            if isinstance(share, float) and (0 < share < 1 or (trainer.max_epochs or -1) > 0):
                # A stream has no end, so Lightning must be told how long an epoch is.
                trainer.limit_train_batches = math.ceil(share * self.batches_in_epoch())

    def train_dataloader(self) -> Iterable[Any]:
        return WorkerLoader(self) if self.num_workers else Steps(self)

    def val_dataloader(self) -> Iterable[Any]:
        return RowBatches(self, self.validation_numbers())

    def test_dataloader(self) -> Iterable[Any]:
        return RowBatches(self, self.test_numbers())

    def predict_dataloader(self) -> Iterable[Any]:
        """Every row in order, or the test rows of a benchmark's grid."""
        is_grid = isinstance(self.source, GridSource)
        return RowBatches(self, self.test_numbers() if is_grid else np.arange(len(self.source)))

    def position(self) -> "Position":
        """Where the trainer stands in the stream."""
        trainer: Any = self.trainer
        if not trainer:
            return Position()
        self.check_ranks(trainer.world_size)
        repeated = int(trainer.limit_train_batches) if trainer.overfit_batches else 0
        ranks = trainer.global_rank, trainer.world_size
        return Position(trainer.global_step, ranks, trainer.accumulate_grad_batches, repeated)


class Position(NamedTuple):
    """The next step, (rank, number of ranks), a step's batches, and how many are overfitted."""

    step: int = 0
    ranks: tuple[int, int] = (0, 1)
    parts: int = 1
    repeated: int = 0

    def numbers(self) -> Iterator[int]:
        """The numbers of the batches to come."""
        for step in itertools.count(self.step):
            for part in range(self.parts):
                index = step * self.parts + part
                yield index % self.repeated if self.repeated else batch_number(step, part)


class Steps:
    """A datamodule's batches, from the step that its trainer has reached."""

    def __init__(self, datamodule: StepDataModule) -> None:
        self._data = datamodule

    def __iter__(self) -> Iterator[Any]:
        position = self._data.position()
        for number in position.numbers():
            yield self._data.batch(number, *position.ranks)


class WorkerLoader(DataLoader):
    """The batches of `Steps`, which worker processes take turns to read ahead."""

    def __init__(self, datamodule: StepDataModule) -> None:
        self._data, self._turns = datamodule, _Turns(datamodule)
        super().__init__(
            self._turns,
            batch_size=None,
            num_workers=datamodule.num_workers,
            pin_memory=datamodule.device.type == "cuda",
            generator=torch.Generator(),
        )

    def __iter__(self) -> Any:
        self._turns.position = self._data.position()
        return super().__iter__()


class _Turns(IterableDataset):
    """One worker's share of the steps, from a copy of the datamodule that stays on the CPU."""

    def __init__(self, datamodule: StepDataModule) -> None:
        self.position = Position()
        self._data = copy.copy(datamodule)
        self._data.trainer = None
        if datamodule.device.type != "cpu":
            copies: dict[int, Any] = {id(datamodule): self._data}
            for name, value in vars(self._data).items():
                with suppress(Exception):  # What cannot be copied, such as an open file, is shared.
                    vars(self._data)[name] = copy.deepcopy(value, more := dict(copies))
                    copies = more
            self._data.setup("fit")

    def __iter__(self) -> Iterator[Any]:
        worker = get_worker_info()
        assert worker is not None
        if hasattr(os, "setpgrp"):
            os.setpgrp()  # A signal to the run's group must not end a worker before the run saves.
        for number in itertools.islice(
            self.position.numbers(), worker.id, None, worker.num_workers
        ):
            yield self._data.batch(number, *self.position.ranks)


class RowBatches:
    """Given rows of a datamodule, in batches, as often as they are asked for."""

    def __init__(self, datamodule: StepDataModule, rows: IntArray) -> None:
        self._data, self._batches = datamodule, in_batches(rows)

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[Any]:
        return map(self._data.load, self._batches)
