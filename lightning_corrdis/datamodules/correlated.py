"""Single images whose factors are correlated."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import Dataset

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.datamodules.labelled import LabelledRows, check_budget
from lightning_corrdis.datamodules.steps import StepDataModule, pieces
from lightning_corrdis.factors.joint import Joint, Kernel
from lightning_corrdis.factors.space import find_factor
from lightning_corrdis.io.resize import Framing
from lightning_corrdis.io.tables.weights import read_weights
from lightning_corrdis.nn.batches import AnyBatch, Batch, LabelledBatch
from lightning_corrdis.nn.ranks import share
from lightning_corrdis.sources import Source, open_source
from lightning_corrdis.sources.devices import send
from lightning_corrdis.sources.own.dataset import DatasetSource
from lightning_corrdis.sources.parts import Splitting
from lightning_corrdis.sources.population import Population
from lightning_corrdis.streams import Stream

VALIDATION_ROWS = 2_000


class CorrelatedDataModule(StepDataModule):
    """Batches of images, drawn from a joint distribution of their factors.

    Args:
        source: A dataset's name, such as shapes3d_rendered or dsprites; a path; or a torch
            Dataset, by its class path. From Python, anything that `open_source` takes.
        pair: The two correlated factors, or a list of such pairs; null for none.
        sigma: The kernel's width: smaller is more correlated, and inf is independent. With null
            the pair is scored, but the data are taken as they are.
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
    """

    paired = False

    def __init__(
        self,
        source: str | Dataset = "shapes3d_rendered",
        pair: list[str] | list[list[str]] | None = None,
        sigma: float | None = 0.2,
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
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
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
            first_release=split == "by_position",
        )
        space = self.source.space
        weights = read_weights(Path(table)) if isinstance(table, str | Path) else table
        self.joint = Joint.named(
            space, pair, sigma, kernel, invert=invert, confounder=confounder, table=weights
        )
        self.observed = [find_factor(name, space.names) for name in observed or ()]
        self.held_out, self.invert, self.split = held_out, invert, split
        self.labelled, self._with_labels = labelled, False
        if labelled is not None:
            check_budget(labelled, len(self.joint.columns))

    @cached_property
    def population(self) -> Population:
        """The rows that train and the rows that are scored."""
        return Population(self.source, self.joint, self.held_out, split=self.split)

    @cached_property
    def labelled_rows(self) -> LabelledRows | None:
        """The rows whose labels the model learns from, if any."""
        return LabelledRows(self.population, self.labelled, self.seed) if self.labelled else None

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences on how the data were read and split."""
        return self.population.notes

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
        return self.population.protocol | super().protocol | own

    def prepare_data(self) -> None:
        self.source.prepare()

    def setup(self, stage: str | None = None) -> None:
        self.source.prepare()
        self.source.to(self.device)
        if self.trainer:
            self._with_labels = getattr(self.trainer.lightning_module, "needs_labels", False)

    def rows(self, step: int) -> IntArray:
        """The row numbers (batch) of a step's global batch."""
        return self.population.training.draw(self.batch_size, self.rng(step))

    def batch(self, step: int, rank: int = 0, world: int = 1) -> AnyBatch:
        batch = self._part(step, rank, world)
        return (
            self.labelled_rows.added_to(batch, step, rank, world) if self.labelled_rows else batch
        )

    def _part(self, step: int, rank: int, world: int) -> Batch | LabelledBatch:
        rows = self.rows(step)
        if not isinstance(self.source, DatasetSource):
            return self.load(share(rows, rank, world))
        seeds = Stream.TRANSFORMS.rng(self.seed, step).integers(2**32, size=rows.shape)
        rows, seeds = share(rows, rank, world), share(seeds, rank, world)
        return self._batch_of(rows, self.source.transformed(rows.ravel(), seeds.ravel()))

    def load(self, rows: IntArray) -> Batch | LabelledBatch:
        """The batch of any row numbers, in their shape. It has labels if the model needs them."""
        return self._batch_of(rows, self.source.images(rows.ravel()))

    def _batch_of(self, rows: IntArray, images: Tensor) -> Batch | LabelledBatch:
        def shaped(values: Array) -> Tensor:
            return send(values.astype(np.float32), images.device).unflatten(0, rows.shape)

        context = None
        if self.observed:
            factors = self.source.factors(rows.ravel())
            context = shaped(self.source.space.one_hot(factors, self.observed))
        batch = Batch(images.unflatten(0, rows.shape), context)
        if not self._with_labels:
            return batch
        return LabelledBatch(*batch, shaped(self.source.labels(rows.ravel()).values))

    def score_all_rows(self) -> None:
        self.population.use_all_rows()

    def validation_numbers(self) -> IntArray:
        rng = Stream.VALIDATION_ROWS.rng(self.seed)
        return self.population.sample(self.population.validation, VALIDATION_ROWS, rng)

    def test_numbers(self) -> IntArray:
        """The rows that `test_step` sees."""
        rng = Stream.TEST_ROWS.rng(self.seed)
        return self.population.sample(self.population.correlated[1], self.test_rows, rng)

    def predict_numbers(self) -> IntArray:
        """Every row in order, or the test rows of a benchmark's grid."""
        return self.test_numbers() if self.population.is_grid else np.arange(len(self.source))

    def test_dataloader(self) -> Iterator[Batch | LabelledBatch]:
        return map(self.load, pieces(self.test_numbers()))
