"""Examples (x, y) for the conditional VAE."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from lightning_corrdis.arrays import IntArray
from lightning_corrdis.datamodules.examples import Arrays, Completion, Generation
from lightning_corrdis.datamodules.steps import StepDataModule, pieces
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.joint import Joint, Kernel
from lightning_corrdis.nn.batches import ConditionalBatch
from lightning_corrdis.nn.ranks import share
from lightning_corrdis.sources import Source, open_source
from lightning_corrdis.sources.official.digits import Digits, holds_idx
from lightning_corrdis.sources.population import MOST_HELD_OUT, Population, Rows
from lightning_corrdis.streams import Stream

Task = Literal["completion", "generation", "arrays"]
MOST_VALIDATION_ROWS = 5_000


class ConditionalDataModule(StepDataModule):
    """Batches of (x, y), with rows held out to stop early on and others to test on.

    Args:
        source: digits (scikit-learn's), a folder of MNIST's IDX files, or any other source of
            images; for the task arrays, an npz or h5 file with x, y and optionally is_test.
        task: Complete masked images, generate images from factors, or predict a file's y.
        quadrants: For completion, how many are given: 1, 2 or 3.
        factors: For generation, the factors that are given; by default all.
        resolution: The side to which images are resized; by default 64, or the digits' own.
        pair: Two factors to correlate, or a list of such pairs.
        sigma: The kernel's width for that pair.
        kernel: The paper's formula (gaussian), or what its code samples (band).
        labels: The table of labels for a folder of images.
        layout: The order of your image array's axes, where it is ambiguous.
        held_out: The share of test rows, where the source marks none.
        validation: The share of the other rows on which training stops early.
        cache: The folder for downloads and resized images.
    """

    def __init__(
        self,
        source: str = "digits",
        task: Task = "completion",
        quadrants: int = 1,
        factors: list[str] | None = None,
        resolution: int | None = None,
        pair: list[str] | list[list[str]] | None = None,
        sigma: float | None = 0.2,
        kernel: Kernel = "gaussian",
        labels: str | None = None,
        layout: str | None = None,
        held_out: float = 0.2,
        validation: float = 0.1,
        cache: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if task not in get_args(Task):
            raise CorrdisError(f"unknown task {task!r}: choose completion, generation or arrays")
        if not (0 < held_out < 1 and 0 < validation < 1):
            raise CorrdisError("held_out and validation are shares of the rows: try 0.2 and 0.1")
        self.task, self.held_out, self.validation = task, held_out, validation
        self.source: Source | Arrays
        self.examples: Completion | Generation | Arrays
        self._population: Population | None = None
        if task == "arrays":
            if pair:
                raise CorrdisError("arrays have no factors to correlate: leave out --data.pair")
            self.source = self.examples = Arrays(Path(source).expanduser())
            return
        images = _open(str(source), resolution, labels=labels, layout=layout, cache=cache)
        self.source = images
        self._population = Population(images, Joint.named(images.space, pair, sigma, kernel))
        completing = task == "completion"
        self.examples = Completion(images, quadrants) if completing else Generation(images, factors)

    @cached_property
    def splits(self) -> tuple[Rows, Rows, Rows]:
        """The training, validation and test rows: disjoint, and the same for every seed."""
        order = Stream.SHUFFLE.rng().permutation(len(self.source))
        if (marked := getattr(self.source, "is_test", None)) is not None:
            test, rest = order[marked[order]], order[~marked[order]]
        else:
            test, rest = np.split(order, [min(round(self.held_out * len(order)), MOST_HELD_OUT)])
        count = min(round(self.validation * len(rest)), MOST_VALIDATION_ROWS)
        parts = rest[count:], rest[:count], test
        if not all(map(len, parts)):
            raise CorrdisError(
                f"{self.source.name} gives {', '.join(str(len(part)) for part in parts)} rows for "
                "training, validation and test: add rows, or change held_out or validation"
            )
        train, validation, held = map(
            self._population.weighted if self._population else Rows, parts
        )
        return train, validation, held

    @property
    def protocol(self) -> dict[str, Any]:
        source = self._population.protocol if self._population else {"source": self.source.name}
        own = {
            "task": self.task,
            "scored_on": "held-out rows",
            "test_rows": min(self.test_rows, len(self.splits[2])),
        }
        return source | super().protocol | own | self.examples.protocol

    def prepare_data(self) -> None:
        self.source.prepare()

    def setup(self, stage: str | None = None) -> None:
        self.source.prepare()
        self.source.to(self.device)

    def batch(self, step: int, rank: int = 0, world: int = 1) -> ConditionalBatch:
        rows = self.splits[0].draw(self.batch_size, self.rng(step))
        return self.examples.load(share(rows, rank, world))

    def validation_batches(self) -> Iterator[ConditionalBatch]:
        """The rows on which the model stops early."""
        return map(self.examples.load, pieces(_fixed(self.splits[1], MOST_VALIDATION_ROWS)))

    def test_numbers(self) -> IntArray:
        """The rows that are scored."""
        return _fixed(self.splits[2], self.test_rows)

    def test_dataloader(self) -> Iterator[ConditionalBatch]:
        return map(self.examples.load, pieces(self.test_numbers()))


def _fixed(rows: Rows, most: int) -> IntArray:
    if rows.weights is None:
        return rows.numbers[:most]
    return rows.draw(min(most, len(rows)), Stream.SHUFFLE.rng())


def _open(source: str, resolution: int | None, **options: Any) -> Source:
    if source.casefold() == "digits":
        return Digits.bundled(resolution)
    if holds_idx(folder := Path(source).expanduser()):
        return Digits.from_idx(folder, resolution)
    if source == "mnist" and not folder.exists():
        raise CorrdisError(
            "there is no folder mnist: give --data.source the one with its IDX files"
        )
    return open_source(source, 64 if resolution is None else resolution, **options)
