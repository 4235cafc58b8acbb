"""Score an autoencoder on the combinations of factors that it never trained on."""

from collections.abc import Callable

import numpy as np

from lightning_corrdis.arrays import BoolArray, FloatArray, IntArray
from lightning_corrdis.evaluation.core import Evaluation
from lightning_corrdis.evaluation.sample import Sample
from lightning_corrdis.factors.joint import Pair
from lightning_corrdis.io.record import Scores
from lightning_corrdis.sources.population import Population, UnavailableError
from lightning_corrdis.streams import Stream

UNSEEN = 1e-3
"""A combination is unseen where its probability is under this share of the likeliest one's."""
_MOST_RECONSTRUCTED = 1_024
_BATCH = 128


def unseen_cells(population: Population, pair: Pair) -> BoolArray:
    """Which of a pair's combinations (first factor, second factor) are unseen in training."""
    table = population.table(pair)
    return table < UNSEEN * table.max()


def unseen_rows(population: Population, count: int, seed: int) -> IntArray:
    """Up to `count` rows for scoring in which any pair has an unseen combination.

    Raises:
        UnavailableError: There are none.
    """
    if not population.joint.pairs:
        raise UnavailableError("no pair is named")
    masks = {pair: unseen_cells(population, pair) for pair in population.joint.pairs}
    if not any(mask.any() for mask in masks.values()):
        raise UnavailableError("nothing is unseen: every combination of the pair occurs")
    rows = population.correlated[1].numbers
    factors = population.source.factors(rows)
    labelled = (factors[:, [f for pair in masks for f in pair]] >= 0).all(axis=1)
    rows, factors = rows[labelled], factors[labelled]
    unseen = np.any([mask[factors[:, a], factors[:, b]] for (a, b), mask in masks.items()], axis=0)
    if not unseen.any():
        raise UnavailableError("the data hold no image of the unseen combinations")
    return Stream.UNSEEN_ROWS.rng(seed).permutation(rows[unseen])[:count]


def unseen_scores(
    evaluation: Evaluation,
    unseen: Sample,
    images: Callable[[IntArray], FloatArray],
    decode: Callable[[FloatArray], FloatArray],
) -> Scores:
    """Mean squared error, and the trees' accuracies, on seen and on unseen combinations.

    The baseline is the error on the unseen rows of always drawing the mean training image.
    """

    def batches(sample: Sample) -> list[tuple[IntArray, FloatArray]]:
        assert sample.rows is not None
        starts = range(0, min(len(sample.rows), _MOST_RECONSTRUCTED), _BATCH)
        return [(sample.rows[i : i + _BATCH], sample.codes[i : i + _BATCH]) for i in starts]

    def error(sample: Sample, draw: Callable[[FloatArray], FloatArray]) -> float:
        squares = [(images(rows) - draw(codes)) ** 2 for rows, codes in batches(sample)]
        return float(sum(s.sum(dtype=np.float64) for s in squares) / sum(s.size for s in squares))

    training = [rows for rows, _ in batches(evaluation.train)]
    mean_image = np.sum([images(r).sum(0) for r in training], axis=0) / sum(map(len, training))
    scores = {
        "ood/reconstruction_seen": error(evaluation.test, decode),
        "ood/reconstruction_unseen": error(unseen, decode),
        "ood/reconstruction_baseline": error(unseen, lambda _: mean_image),
    }
    beyond = evaluation.accuracy_on(unseen)
    for name, seen, other in zip(evaluation.names, evaluation.accuracy, beyond, strict=True):
        scores |= {f"ood/accuracy_seen/{name}": seen, f"ood/accuracy_unseen/{name}": other}
    return scores
