"""Choose the rows on which an encoder is scored, and encode each once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.encoding.loop import Represent, encode_rows
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.core import GROUPS, Backend, Evaluation, Group
from lightning_corrdis.evaluation.sample import Interventions, Sample, Unavailable
from lightning_corrdis.factors.joint import Kernel, PairNames, Widths
from lightning_corrdis.io.record import Record
from lightning_corrdis.sources import Source, open_source
from lightning_corrdis.sources.population import Population, Rows, UnavailableError
from lightning_corrdis.sources.resampling import joint_of
from lightning_corrdis.streams import Stream

MOST_ROWS = 1_000_000


class CodeBook:
    """Call it with row numbers to get their codes, which it remembers.

    Args:
        encode: From distinct row numbers to their codes.
        count: How many rows the source has.
    """

    def __init__(self, encode: Callable[[IntArray], FloatArray], count: int) -> None:
        self._encode = encode
        self._known = np.zeros(count, bool)
        self._codes = np.empty((count, 0), np.float32)

    def __call__(self, rows: IntArray) -> FloatArray:
        new = np.unique(rows[~self._known[rows]])
        if len(new):
            codes = self._encode(new)
            if not np.isfinite(codes).all():
                row = new[~np.isfinite(codes).all(axis=1)][0]
                raise CorrdisError(f"the code of row {row} is not finite: the encoder has diverged")
            if not self._codes.size:
                self._codes = np.empty((len(self._known), codes.shape[1]), codes.dtype)
            self._codes[new], self._known[new] = codes, True
        return self._codes[rows].astype(np.float64)


@dataclass(frozen=True)
class Plan:
    """How an encoder is scored. The defaults are the paper's.

    Attributes:
        train_rows: Rows for anything fitted or counted.
        test_rows: Rows for accuracies.
        trees: What builds the trees.
        independent: Whether to score on independent factors too.
        seed: Seeds the choice of rows and the metrics.
    """

    train_rows: int = 10_000
    test_rows: int = 5_000
    trees: Backend = "xgboost"
    independent: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        for name, rows in ("train_rows", self.train_rows), ("test_rows", self.test_rows):
            if not 2 <= rows <= MOST_ROWS:
                raise CorrdisError(f"{name} is {rows}: give a number from 2 to {MOST_ROWS:,}")

    def rows(self, population: Population, parts: tuple[Rows, Rows]) -> tuple[IntArray, IntArray]:
        """The row numbers to fit on and to test on."""
        rng = Stream.SCORED_ROWS.rng(self.seed)
        train = population.sample(parts[0], self.train_rows, rng)
        return train, population.sample(parts[1], self.test_rows, rng)

    def evaluate(
        self, codes: Callable[[IntArray], FloatArray], population: Population
    ) -> Evaluation:
        """The evaluation of an encoder, given as a `CodeBook`, on both distributions."""
        independent: Evaluation | Unavailable | None = Unavailable("they were not asked for")
        if self.independent:
            try:
                parts = population.independent
            except UnavailableError as reason:
                independent = Unavailable(str(reason))
            else:
                same = parts is population.correlated
                independent = None if same else self._on(parts, codes, population)
        return replace(self._on(population.correlated, codes, population), independent=independent)

    def _on(
        self,
        parts: tuple[Rows, Rows],
        codes: Callable[[IntArray], FloatArray],
        population: Population,
    ) -> Evaluation:
        source = population.source
        train, test = (Sample(codes(r), source.labels(r), r) for r in self.rows(population, parts))
        interventions: Interventions | Unavailable
        try:
            grid = population.rows_by_combination()
            labelled = population.labelled(parts[0], range(len(source.space)))
        except UnavailableError as reason:
            interventions = Unavailable(str(reason))
        else:
            interventions = Interventions(
                lambda count, rng: source.factors(labelled.draw(count, rng)),
                lambda factors: codes(grid[source.space.rows(factors)]),
                source.space.sizes,
            )
        pairs = population.joint.pairs
        return Evaluation(train, test, pairs, self.trees, self.seed, interventions, None)


def describe(record: Record, population: Population) -> None:
    """Put the training distribution's own figures in the place of a sample's."""
    record.protocol |= population.protocol
    record.add(population.scores)
    if record.factors:
        record.matrices["correlation"] = population.pearson


def score(
    represent: Represent,
    source: str | Source,
    pair: PairNames | None = None,
    sigma: Widths = None,
    kernel: Kernel = "gaussian",
    *,
    resolution: int = 64,
    batch_size: int = 256,
    groups: Sequence[Group] = GROUPS,
    plan: Plan | None = None,
) -> Record:
    """Score any function from images to codes on any source.

    Args:
        represent: From float images (batch, channels, side, side) in [0, 1] to codes.
        source: A source's name or path, or a `Source`.
        pair: The correlated factors, or a list of such pairs.
        sigma: The width of their correlation, or each pair's; `None` takes the data as they are.
        kernel: What `sigma` is the width of.
        resolution: The images' side, where `source` is a name or path.
        batch_size: The most images that `represent` gets at once.
        groups: The metrics to compute, by name or as your own; all built-in ones by default.
        plan: Sample sizes, trees and seed.
    """
    if not isinstance(source, Source):
        source = open_source(str(source), resolution)
    population = Population(source, joint_of(source, pair, sigma, kernel))
    source.prepare()
    codes = CodeBook(partial(encode_rows, represent, source, batch_size=batch_size), len(source))
    record = (plan or Plan()).evaluate(codes, population).record(groups)
    describe(record, population)
    return record
