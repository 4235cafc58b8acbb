"""Single images whose factors are correlated."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from lightning_corrdis.arrays import IntArray
from lightning_corrdis.datamodules.steps import StepDataModule, pieces
from lightning_corrdis.factors.joint import Joint, Kernel
from lightning_corrdis.factors.space import find_factor
from lightning_corrdis.io.tables.weights import read_weights
from lightning_corrdis.nn.batches import Batch
from lightning_corrdis.nn.ranks import share
from lightning_corrdis.sources import open_source
from lightning_corrdis.sources.devices import send
from lightning_corrdis.sources.population import Population
from lightning_corrdis.streams import Stream


class CorrelatedDataModule(StepDataModule):
    """Batches of images, drawn from a joint distribution of their factors.

    Args:
        source: A dataset's name, such as shapes3d_rendered or dsprites, or a path.
        pair: The two correlated factors, or a list of such pairs; null for none.
        sigma: The kernel's width: smaller is more correlated, and inf is independent. With null
            the pair is scored, but the data are taken as they are.
        kernel: The paper's formula (gaussian), or what its code samples (band).
        invert: Correlate negatively.
        confounder: A factor that is correlated with every other one.
        table: The pair's weights, rows for its first factor, in the kernel's place: a list of
            rows, or a CSV or npy file.
        resolution: The side, in pixels, to which images are resized.
        observed: Factors whose labels go into the batches, for a conditional prior.
        labels: The table of labels for a folder of images.
        continuous: Factors of your own data to treat as continuous.
        discrete: Factors of your own data to treat as classes.
        layout: The order of your image array's axes, where it is ambiguous.
        held_out: The share of your own data that is kept out of training, for the scores.
        cache: The folder for downloads and resized images.
    """

    paired = False

    def __init__(
        self,
        source: str = "shapes3d_rendered",
        pair: list[str] | list[list[str]] | None = None,
        sigma: float | None = 0.2,
        kernel: Kernel = "gaussian",
        invert: bool = False,
        confounder: str | None = None,
        table: list[list[float]] | str | None = None,
        resolution: int = 64,
        observed: list[str] | None = None,
        labels: str | None = None,
        continuous: list[str] | None = None,
        discrete: list[str] | None = None,
        layout: str | None = None,
        held_out: float = 0.2,
        cache: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.source = open_source(
            str(source),
            resolution,
            cache=cache,
            labels=labels,
            continuous=continuous or (),
            discrete=discrete or (),
            layout=layout,
        )
        space = self.source.space
        weights = read_weights(Path(table)) if isinstance(table, str | Path) else table
        self.joint = Joint.named(
            space, pair, sigma, kernel, invert=invert, confounder=confounder, table=weights
        )
        self.observed = [find_factor(name, space.names) for name in observed or ()]
        self.held_out, self.invert = held_out, invert

    @cached_property
    def population(self) -> Population:
        """The rows that train and the rows that are scored."""
        return Population(self.source, self.joint, self.held_out)

    @property
    def shape(self) -> tuple[int, int, int]:
        """(channels, side, side) of an image."""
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
        return self.population.protocol | super().protocol | own

    def prepare_data(self) -> None:
        self.source.prepare()

    def setup(self, stage: str | None = None) -> None:
        self.source.prepare()
        self.source.to(self.device)

    def rows(self, step: int) -> IntArray:
        """The row numbers (batch) of a step's global batch."""
        return self.population.training.draw(self.batch_size, self.rng(step))

    def batch(self, step: int, rank: int = 0, world: int = 1) -> Batch:
        return self.load(share(self.rows(step), rank, world))

    def load(self, rows: IntArray) -> Batch:
        """The batch of any row numbers, in their shape."""
        images = self.source.images(rows.ravel()).unflatten(0, rows.shape)
        if not self.observed:
            return Batch(images)
        hot = self.source.space.one_hot(self.source.factors(rows.ravel()), self.observed)
        return Batch(images, send(hot.reshape(*rows.shape, -1), images.device).float())

    def test_dataloader(self) -> Iterator[Batch]:
        rng = Stream.TEST_ROWS.rng(self.seed)
        rows = self.population.sample(self.population.correlated[1], self.test_rows, rng)
        return map(self.load, pieces(rows))
