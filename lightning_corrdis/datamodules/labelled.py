"""The few training rows whose labels a model may learn from."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor

from lightning_corrdis.datamodules.steps import pieces
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.nn.batches import AnyBatch, GuidedBatch
from lightning_corrdis.nn.ranks import share
from lightning_corrdis.sources.devices import send
from lightning_corrdis.sources.population import Population
from lightning_corrdis.streams import Stream

FEWEST_LABELS = 10


def check_budget(count: int, factors: int) -> None:
    """Refuse a number of labelled rows, or of named factors, that nothing can be learned from."""
    if not factors:
        raise CorrdisError("labelled needs the factors to label: add --data.pair [first,second]")
    if count < FEWEST_LABELS:
        raise CorrdisError(f"labelled is {count}: give {FEWEST_LABELS} or more, or null for none")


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
        self._source, self._seed = population.source, seed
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
        return map(self._source.images, pieces(self.numbers[:most]))

    def added_to(self, batch: AnyBatch, step: int, rank: int, world: int) -> GuidedBatch:
        """One rank's part of a step's batch, with as many labelled rows beside it."""
        rng = Stream.LABELLED_BATCHES.rng(self._seed, step)
        drawn = share(rng.integers(len(self.numbers), size=len(batch.images) * world), rank, world)
        examples = self._source.images(self.numbers[drawn])
        targets = send(self.targets[drawn], examples.device)
        return GuidedBatch(batch.images, batch.context, batch.labels, examples, targets)
