"""Draw the rows to label from a source, apart from the rows that an evaluation scores."""

from collections.abc import Callable, Sequence

import numpy as np

from lightning_corrdis.adaptation.fits import Fit, on_factors
from lightning_corrdis.adaptation.kinds import Kind
from lightning_corrdis.adaptation.maps import fit_map
from lightning_corrdis.arrays import BoolArray, FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.core import Evaluation, Sample
from lightning_corrdis.factors.dependence import cells
from lightning_corrdis.sources.population import Population, Rows, UnavailableError
from lightning_corrdis.streams import Stream


def label_pool(population: Population, kind: Kind, pair: Sequence[int] = ()) -> tuple[Rows, str]:
    """What labels are drawn from, and its name: for `mlp` independent factors, if they can be had.

    These are the model's training rows, with the labels of `pair`.
    """
    training = labelled_training(population, list(pair))
    if kind != "mlp" or not population.joint.tables:
        return training, "the training distribution"
    try:
        population.independent  # noqa: B018
    except UnavailableError:
        return training, "the training distribution"
    cell = cells(population.source.factors(training.numbers)[:, population.joint.columns])
    return Rows(training.numbers, 1 / np.bincount(cell)[cell]), "independent factors"


def draw_labelled(pool: Rows, count: int, evaluation: Evaluation, seed: int) -> IntArray:
    """`count` distinct rows that are no test rows. A larger count only adds rows.

    Those that the scores are fitted on come last: under a user's split, there may be no others.
    """
    weights = np.ones(len(pool)) if pool.weights is None else pool.weights
    scored = [each for each in (evaluation, evaluation.on_independent) if each]

    def among(samples: list[Sample]) -> BoolArray:
        return np.isin(
            pool.numbers, np.concatenate([[], *(s.rows for s in samples if s.rows is not None)])
        )

    free = (weights > 0) & ~among([each.test for each in scored])
    if count > free.sum():
        raise CorrdisError(
            f"{count:,} labels were asked for, but only {free.sum():,} rows have them and are no "
            "test rows: ask for fewer labels"
        )
    # Sorting exponential waiting times draws by weight, without replacement.
    waits = Stream.LABELLED_ROWS.rng(seed).exponential(size=len(pool))
    fitted = among([each.train for each in scored])[free]
    order = np.lexsort((np.log(waits[free]) - np.log(weights[free]), fitted))
    return pool.numbers[free][order[:count]]


def labelled_training(population: Population, factors: Sequence[int]) -> Rows:
    """The model's training rows that have these labels."""
    try:
        return population.labelled_training(factors)
    except UnavailableError as reason:
        raise CorrdisError(
            f"{reason}: name others with --pair, or adapt the file that corrdis encode writes, "
            "whose validation rows can teach too"
        ) from None


def fit_on_source(
    before: Evaluation,
    codes: Callable[[IntArray], FloatArray],
    population: Population,
    kind: Kind,
    budget: int,
    seed: int,
) -> Fit:
    """Label `budget` rows of a source, and fit a map for the first pair of `before`."""
    pool, drawn_from = label_pool(population, kind, before.pairs[0])
    rows = draw_labelled(pool, budget, before, seed)
    labels = on_factors(population.source.labels(rows), before.pairs[0])
    assert before.train.rows is not None
    labelled = Sample(codes(rows), labels, rows)
    fitted = fit_map(
        labelled.codes,
        labels,
        kind,
        backend=before.backend,
        seed=seed,
        unlabelled=before.train.codes[~np.isin(before.train.rows, rows)],
    )
    return Fit(fitted, labelled, drawn_from)
