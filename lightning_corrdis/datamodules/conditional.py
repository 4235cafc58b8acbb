"""Examples (x, y) for the conditional VAE."""

import math
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from torch.utils.data import Dataset

from lightning_corrdis.arrays import IntArray
from lightning_corrdis.datamodules.examples import Arrays, Completion, Generation
from lightning_corrdis.datamodules.steps import StepDataModule
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors import splits
from lightning_corrdis.factors.joint import Kernel
from lightning_corrdis.io.pixels import Framing
from lightning_corrdis.io.tables import Declared
from lightning_corrdis.nn.batches import ConditionalBatch
from lightning_corrdis.nn.ranks import share
from lightning_corrdis.sources import Source, open_source
from lightning_corrdis.sources.parts import (
    Splitting,
    check_splitting,
    conditional_parts,
    require_enough_subjects,
)
from lightning_corrdis.sources.population import Rows, source_protocol
from lightning_corrdis.sources.resampling import Sigma, describe_resampling, joint_of, settled_sigma
from lightning_corrdis.streams import Stream

Task = Literal["completion", "generation", "arrays"]
MOST_VALIDATION_ROWS = 5_000


class ConditionalDataModule(StepDataModule):
    """Batches of (x, y), with rows held out to stop early on and others to test on.

    Args:
        source: digits (scikit-learn's), a folder of MNIST's IDX files, or any other source of
            images; for the task arrays, an npz or h5 file with x, y and optionally split.
        task: Complete masked images, generate images from factors, or predict a file's y.
        quadrants: For completion, how many are given: 1, 2 or 3.
        factors: For generation, the factors that are given; by default all.
        resolution: The side, or [height, width], of the images; by default 64, or the digits' own.
        pair: Two factors to correlate, or a list of such pairs.
        sigma: The kernel's width for that pair. auto is 0.2 for a benchmark, and takes your own
            data as they are.
        kernel: The paper's formula (gaussian), or what its code samples (band).
        labels: The table of labels for a folder of images.
        layout: The order of your image array's axes, where it is ambiguous.
        held_out: The share of test rows, where the source marks none.
        validation: The share of the other rows on which training stops early, where the source
            marks none.
        cache: The folder for downloads and resized images.
        split: With own, the data's own split is obeyed. With by_row, or if there is none, each
            row's name or content decides its part. by_position is for runs of the first release.
        framing: Whether images of other proportions are stretched, or cropped about the centre.
        encoding: That of your text tables, if it is not UTF-8.
        legacy_columns: Read columns as release 0.2 did. Its stored runs get this by themselves.
        subject: The column that says whose row each is, or none; by default one with a name such
            as patient_id. A split that is made here keeps each subject in one part.
        exact_labels: Whether your labels are known to have no errors.
        ignore: Columns of your own data to leave out.
        missing: Values that mean "no label" in your own data, as in [-1,unsure].
    """

    def __init__(
        self,
        source: str | Dataset = "digits",
        task: Task = "completion",
        quadrants: int = 1,
        factors: list[str] | None = None,
        resolution: int | list[int] | None = None,
        pair: list[str] | list[list[str]] | None = None,
        sigma: Sigma = "auto",
        kernel: Kernel = "gaussian",
        labels: str | None = None,
        layout: str | None = None,
        held_out: float = 0.2,
        validation: float = 0.1,
        cache: str | None = None,
        split: Splitting = "own",
        framing: Framing = "stretch",
        encoding: str | None = None,
        legacy_columns: bool = False,
        subject: str | None = None,
        exact_labels: bool = False,
        ignore: list[str] | None = None,
        missing: list[str | int | float] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if task not in get_args(Task):
            raise CorrdisError(f"unknown task {task!r}: choose completion, generation or arrays")
        check_splitting(split, held_out=held_out, validation=validation)
        self.task, self.held_out, self.validation, self.split = task, held_out, validation, split
        self.source: Source | Arrays
        self.examples: Completion | Generation | Arrays
        self._scored_on = "held-out rows"
        if task == "arrays":
            if pair:
                raise CorrdisError("arrays have no factors to correlate: leave out --data.pair")
            subject = subject or ("none" if legacy_columns or split == "by_position" else None)
            columns = Declared(prefix="--data.", subject=subject, ignore=ignore or ())
            self.source = self.examples = Arrays(Path(str(source)).expanduser(), columns)
            return
        images = open_source(
            source,
            resolution,
            cache=cache,
            labels=labels,
            layout=layout,
            framing=framing,
            encoding=encoding,
            subject=subject,
            exact_labels=exact_labels,
            ignore=ignore or (),
            missing=missing or (),
            pair=[name for names in (*(pair or ()), factors or ()) for name in np.ravel(names)],
            first_release=split == "by_position",
            legacy_columns=legacy_columns,
        )
        sigma = settled_sigma(sigma, source, labels)
        legacy = legacy_columns or split == "by_position"
        self.source, self.joint = images, joint_of(images, pair, sigma, kernel, legacy=legacy)
        completing = task == "completion"
        self.examples = Completion(images, quadrants) if completing else Generation(images, factors)

    @cached_property
    def splits(self) -> tuple[Rows, Rows, Rows]:
        """The training, validation and test rows: disjoint, and the same for every seed."""
        split = self.source.split
        if self.split == "by_position" and isinstance(self.source, Arrays):
            split = self.source.first_release_split()
        subjects, shares = self.source.subjects, (self.held_out, self.validation)
        parts = conditional_parts(self.source.identities, subjects, split, self.split, *shares)
        require_enough_subjects(self.source.name, subjects, all(map(len, parts)))
        if not all(map(len, parts)):
            raise CorrdisError(
                f"{self.source.name} gives {', '.join(str(len(part)) for part in parts)} rows for "
                "training, validation and test: add rows, or change held_out or validation"
            )
        training, validation, test = map(self._weighted, parts)
        return training, validation, test

    def _weighted(self, rows: IntArray) -> Rows:
        if isinstance(self.source, Arrays):
            return Rows(rows)
        return Rows.following(self.joint, self.source, rows)

    @property
    def notes(self) -> tuple[str, ...]:
        split = np.repeat(splits.PARTS, [*map(len, self.splits)])
        notes = *self.source.notes, splits.describe_split(split)
        if isinstance(self.source, Arrays):
            return notes
        return *describe_resampling(self.source, self.joint, self.splits[0]), *notes

    @property
    def protocol(self) -> dict[str, Any]:
        source = {"source": self.source.name}
        if not isinstance(self.source, Arrays):
            source = source_protocol(self.source, self.joint)
        own = {
            "task": self.task,
            "fingerprint": self.source.fingerprint,
            "split": dict(zip(splits.PART_NAMES, map(len, self.splits), strict=True)),
            "scored_on": self._scored_on,
            "test_rows": min(self.test_rows, len(self.splits[2])),
        }
        return source | super().protocol | own | self.examples.protocol

    def batches_in_epoch(self) -> int:
        return math.ceil(len(self.splits[0]) / self.batch_size)

    def batch(self, step: int, rank: int = 0, world: int = 1) -> ConditionalBatch:
        rows = self.splits[0].draw(self.batch_size, self.rng(step))
        return self.load(share(rows, rank, world))

    def load(self, rows: IntArray) -> ConditionalBatch:
        return self.examples.load(rows)

    def score_all_rows(self) -> None:
        rows = np.concatenate([part.numbers for part in self.splits])
        self.splits, self._scored_on = (self._weighted(rows),) * 3, "all rows"

    def validation_numbers(self) -> IntArray:
        return _fixed(self.splits[1], MOST_VALIDATION_ROWS)

    def test_numbers(self) -> IntArray:
        return _fixed(self.splits[2], self.test_rows)


def _fixed(rows: Rows, most: int) -> IntArray:
    if rows.weights is None:
        return rows.numbers[:most]
    return rows.draw(min(most, len(rows)), Stream.SHUFFLE.rng())
