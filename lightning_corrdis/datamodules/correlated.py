"""Single images whose factors are correlated, with labels for a few of them if asked."""

import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import Dataset

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.datamodules.steps import StepDataModule
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.joint import Kernel
from lightning_corrdis.factors.space import find_factor
from lightning_corrdis.factors.splits import describe_split
from lightning_corrdis.io.pixels import Framing
from lightning_corrdis.io.tables import read_weights
from lightning_corrdis.nn.batches import Batch
from lightning_corrdis.nn.ranks import share
from lightning_corrdis.sources.base import GridSource, Source, in_batches, send
from lightning_corrdis.sources.opening import open_source
from lightning_corrdis.sources.parts import Splitting, check_splitting, hold_out, score_all
from lightning_corrdis.sources.population import Population
from lightning_corrdis.sources.resampling import Sigma, describe_resampling, joint_of, settled_sigma
from lightning_corrdis.streams import Stream

VALIDATION_ROWS = 2_000
FEWEST_LABELS = 10


class CorrelatedDataModule(StepDataModule):
    """Batches of images, drawn from a joint distribution of their factors.

    Args:
        source: A dataset's name, such as shapes3d_rendered or dsprites; a path; or a torch
            Dataset, by its class path. From Python, anything that `open_source` takes.
        pair: The two correlated factors, or a list of such pairs; null for none.
        sigma: The kernel's width: smaller is more correlated, and inf is independent; a list has
            one for each pair. With null the pair is scored, but the data are taken as they are.
            auto is 0.2 for a benchmark, and null for your own data.
        kernel: The paper's formula (gaussian), or what its code samples (band).
        invert: Correlate negatively.
        confounder: A factor that is correlated with every other one.
        table: The pair's weights, rows for its first factor, in the kernel's place: a list of
            rows, or a CSV or npy file.
        resolution: The side, or [height, width], in pixels, to which images are resized.
        observed: Factors whose labels go into the batches, for a conditional prior.
        labels: The table of labels for a folder of images.
        continuous: Factors of your own data to treat as continuous.
        discrete: Factors of your own data to treat as classes.
        layout: The order of your image array's axes, where it is ambiguous.
        held_out: The share of your own data that is kept out of training, if it has no split.
        cache: The folder for downloads and resized images.
        split: With own, the data's own split is obeyed. With by_row, or if there is none, each
            row's name or content decides its part. by_position is for runs of the first release.
        factors: The columns of your own data that are factors; by default all that can be.
        framing: Whether images of other proportions are stretched, or cropped about the centre.
        encoding: That of your text tables, if it is not UTF-8.
        labelled: How many training rows show the model their labels for the pair.
        legacy_columns: Read columns as release 0.2 did. Its stored runs get this by themselves.
        subject: The column that says whose row each is, or none; by default one with a name such
            as patient_id. A split that is made here keeps each subject in one part.
        exact_labels: Whether your labels are known to have no errors.
        ignore: Columns of your own data to leave out.
        missing: Values that mean "no label" in your own data, as in [-1,unsure].
    """

    paired = False

    def __init__(
        self,
        source: str | Dataset = "shapes3d_rendered",
        pair: list[str] | list[list[str]] | None = None,
        sigma: Sigma = "auto",
        kernel: Kernel = "gaussian",
        invert: bool = False,
        confounder: str | None = None,
        table: list[list[float]] | str | None = None,
        resolution: int | list[int] = 64,
        observed: list[str] | None = None,
        labels: str | None = None,
        continuous: list[str] | None = None,
        discrete: list[str] | None = None,
        layout: str | None = None,
        held_out: float = 0.2,
        cache: str | None = None,
        split: Splitting = "own",
        factors: list[str] | None = None,
        framing: Framing = "stretch",
        encoding: str | None = None,
        labelled: int | None = None,
        legacy_columns: bool = False,
        subject: str | None = None,
        exact_labels: bool = False,
        ignore: list[str] | None = None,
        missing: list[str | int | float] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_splitting(split, held_out=held_out)
        named = *(pair or ()), observed or (), confounder or ()
        self.source: Source = open_source(
            source,
            resolution,
            cache=cache,
            labels=labels,
            continuous=continuous or (),
            discrete=discrete or (),
            layout=layout,
            factors=factors or (),
            framing=framing,
            encoding=encoding,
            subject=subject,
            exact_labels=exact_labels,
            ignore=ignore or (),
            missing=missing or (),
            pair=[name for names in named for name in np.ravel(names)],
            first_release=split == "by_position",
            legacy_columns=legacy_columns,
        )
        space = self.source.space
        weights = read_weights(Path(table)) if isinstance(table, str | Path) else table
        self.joint = joint_of(
            self.source,
            pair,
            settled_sigma(sigma, source, labels),
            kernel,
            invert=invert,
            confounder=confounder,
            table=weights,
            legacy=legacy_columns or split == "by_position",
        )
        self._table = {} if weights is None else {"table": np.asarray(weights).tolist()}
        self.observed = [find_factor(name, space.names) for name in observed or ()]
        self.held_out, self.invert, self.split = held_out, invert, split
        self.labelled, self._with_labels = labelled, False
        if labelled is not None and (labelled < FEWEST_LABELS or not self.joint.pairs):
            raise CorrdisError(
                f"labelled is {labelled}: give {FEWEST_LABELS} or more, and name the factors to "
                "label with --data.pair [first,second]"
            )

    @cached_property
    def population(self) -> Population:
        """The rows that train and the rows that are scored."""
        if isinstance(self.source, GridSource):
            return Population(self.source, self.joint)
        parts = hold_out(self.source, self.held_out, self.split, self.chains())
        return Population(self.source, self.joint, parts)

    def chains(self) -> IntArray | None:
        """A number for each row, if rows without subjects must yet stay together in the split."""
        return None

    @cached_property
    def labelled_rows(self) -> "LabelledRows | None":
        """The rows whose labels the model learns from, if any."""
        return LabelledRows(self.population, self.labelled, self.seed) if self.labelled else None

    @property
    def notes(self) -> tuple[str, ...]:
        split = None if self.population.parts.all_scored else self.population.split
        resampling = describe_resampling(self.source, self.joint, self.population.training)
        return *resampling, *self.source.notes, *([] if split is None else [describe_split(split)])

    @property
    def shape(self) -> tuple[int, ...]:
        """(channels, height, width) of an image, or (features,) of a vector."""
        return self.source.shape

    @property
    def context_size(self) -> int:
        """The width of a batch's context: the observed factors, each one-hot."""
        return sum(self.source.space.sizes[factor] for factor in self.observed)

    @property
    def protocol(self) -> dict[str, Any]:
        observed = [self.source.space.names[factor] for factor in self.observed]
        own: dict[str, Any] = {"pairing": None, "observed": observed or None}
        own |= {"inverted": True} if self.invert else {}
        own |= {"labelled": self.labelled} if self.labelled else {}
        return self.population.protocol | super().protocol | own | self._table

    def setup(self, stage: str | None = None) -> None:
        super().setup(stage)
        if self.trainer:
            self._with_labels = getattr(self.trainer.lightning_module, "needs_labels", True)

    def batches_in_epoch(self) -> int:
        return math.ceil(len(self.population.training) / self.batch_size)

    def rows(self, step: int) -> IntArray:
        """The row numbers (batch) of a step's global batch."""
        return self.population.training.draw(self.batch_size, self.rng(step))

    def batch(self, step: int, rank: int = 0, world: int = 1) -> Batch:
        rows = self.rows(step)
        seeds = Stream.TRANSFORMS.rng(self.seed, step).integers(2**32, size=rows.shape)
        rows, seeds = share(rows, rank, world), share(seeds, rank, world)
        batch = self._batch_of(
            rows, self.source.transformed(rows.ravel(), seeds.ravel()), self._with_labels
        )
        if not (labelled := self.labelled_rows):
            return batch
        rng = Stream.LABELLED_BATCHES.rng(self.seed, step)
        drawn = share(rng.integers(len(labelled.numbers), size=len(rows) * world), rank, world)
        images = self.source.images(labelled.numbers[drawn])
        targets = send(labelled.targets[drawn], images.device)
        return batch._replace(labelled_images=images, labelled_targets=targets)

    def load(self, rows: IntArray) -> Batch:
        """The batch of any row numbers, in their shape. It has their labels."""
        return self._batch_of(rows, self.source.images(rows.ravel()), True)

    def _batch_of(self, rows: IntArray, images: Tensor, with_labels: bool) -> Batch:
        def shaped(values: Array) -> Tensor:
            return send(values.astype(np.float32), images.device).unflatten(0, rows.shape)

        context = labels = None
        if self.observed:
            factors = self.source.factors(rows.ravel())
            context = shaped(self.source.space.one_hot(factors, self.observed))
        if with_labels:
            labels = shaped(self.source.labels(rows.ravel()).values)
        return Batch(images.unflatten(0, rows.shape), context, labels)

    def score_all_rows(self) -> None:
        if not isinstance(self.source, GridSource):
            parts = score_all(self.source, self.split)
            self.population = Population(self.source, self.joint, parts)

    def validation_numbers(self) -> IntArray:
        rng = Stream.VALIDATION_ROWS.rng(self.seed)
        return self.population.sample(self.population.validation, VALIDATION_ROWS, rng)

    def test_numbers(self) -> IntArray:
        rng = Stream.TEST_ROWS.rng(self.seed)
        return self.population.sample(self.population.correlated[1], self.test_rows, rng)


class LabelledRows:
    """Distinct training rows with labels for every factor of the pairs, drawn once.

    They follow the training distribution, and a larger `count` only adds rows.

    Attributes:
        names: The factors.
        numbers: The rows, in the order of their drawing.
        mean: The labels' means (factors). Classes count from 0, in their order.
        scale: Their standard deviations.
        targets: The standardised labels (rows, factors).
    """

    def __init__(self, population: Population, count: int, seed: int) -> None:
        self._source = population.source
        pool, columns = population.training, population.joint.columns
        self.names = [self._source.space.names[column] for column in columns]
        values = self._source.labels(pool.numbers).values[:, columns]
        weights = np.ones(len(pool)) if pool.weights is None else pool.weights
        free = np.flatnonzero((weights > 0) & ~np.isnan(values).any(axis=1))
        if count > len(free):
            fewer = f", or give --data.labelled {len(free)}" if len(free) >= FEWEST_LABELS else ""
            raise CorrdisError(
                f"labelled is {count:,}, but {len(free):,} training rows have labels for "
                f"{' and '.join(self.names)}: label more of them{fewer}"
            )
        # Sorting exponential waiting times draws by weight, without replacement.
        waits = Stream.LABELLED_ROWS.rng(seed).exponential(size=len(pool))
        drawn = free[np.argsort(np.log(waits[free]) - np.log(weights[free]))[:count]]
        self.numbers, values = pool.numbers[drawn], values[drawn]
        if (constant := np.ptp(values, axis=0) == 0).any():
            raise CorrdisError(
                f"all {count:,} labelled rows have the same {self.names[constant.argmax()]}: "
                "raise --data.labelled"
            )
        self.mean, self.scale = values.mean(axis=0), values.std(axis=0)
        self.targets = ((values - self.mean) / self.scale).astype(np.float32)

    def images(self, most: int) -> Iterator[Tensor]:
        """The inputs of the first rows, in batches."""
        return map(self._source.images, in_batches(self.numbers[:most]))
