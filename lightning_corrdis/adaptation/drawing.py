"""Draw the rows to label from a source, apart from the rows that an evaluation scores."""

from collections.abc import Callable

import numpy as np

from lightning_corrdis.adaptation.fits import Fit, on_factors
from lightning_corrdis.adaptation.kinds import Kind
from lightning_corrdis.adaptation.maps import fit_map
from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.core import Evaluation, Sample
from lightning_corrdis.factors.dependence import cells
from lightning_corrdis.sources.population import Population, Rows, UnavailableError
from lightning_corrdis.streams import Stream


def label_pool(population: Population, kind: Kind) -> tuple[Rows, str]:
    """What labels are drawn from, and its name: for `mlp` independent factors, if they can be had.

    These are the model's training rows, so none of them is held out for scoring.
    """
    training = population.training
    if kind != "mlp" or not population.joint.tables:
        return training, "the training distribution"
    try:
        population.independent  # noqa: B018
    except UnavailableError:
        return training, "the training distribution"
    cell = cells(population.source.factors(training.numbers)[:, population.joint.columns])
    return Rows(training.numbers, 1 / np.bincount(cell)[cell]), "independent factors"


def draw_labelled(pool: Rows, count: int, evaluation: Evaluation, seed: int) -> IntArray:
    """`count` distinct rows that `evaluation` does not score. A larger count only adds rows."""
    weights = np.ones(len(pool)) if pool.weights is None else pool.weights
    free = weights > 0
    for scored in evaluation, evaluation.independent:
        for sample in (scored.train, scored.test) if isinstance(scored, Evaluation) else ():
            free &= ~np.isin(pool.numbers, [] if sample.rows is None else sample.rows)
    if count > free.sum():
        raise CorrdisError(
            f"{count:,} labels were asked for, but only {free.sum():,} rows have them and are not "
            "scored: ask for fewer labels"
        )
    # Sorting exponential waiting times draws by weight, without replacement.
    waits = Stream.LABELLED_ROWS.rng(seed).exponential(size=len(pool))
    return pool.numbers[free][np.argsort(np.log(waits[free]) - np.log(weights[free]))[:count]]


def fit_on_source(
    before: Evaluation,
    codes: Callable[[IntArray], FloatArray],
    population: Population,
    kind: Kind,
    budget: int,
    seed: int,
) -> Fit:
    """Label `budget` rows of a source, and fit a map for the first pair of `before`."""
    pool, drawn_from = label_pool(population, kind)
    if not population.is_grid:
        known = np.isfinite(population.source.labels(pool.numbers).values[:, before.pairs[0]])
        weights = known.all(1) * (1.0 if pool.weights is None else pool.weights)
        pool = Rows(pool.numbers, weights)
    rows = draw_labelled(pool, budget, before, seed)
    labels = on_factors(population.source.labels(rows), before.pairs[0])
    labelled = Sample(codes(rows), labels, rows)
    fitted = fit_map(
        labelled.codes,
        labels,
        kind,
        backend=before.backend,
        seed=seed,
        unlabelled=before.train.codes,
    )
    return Fit(fitted, labelled, drawn_from)
