"""What the labelled rows alone tell: which pair is correlated, and whether the codes hold it."""

import itertools

import numpy as np

from lightning_corrdis import metrics
from lightning_corrdis.adaptation.kinds import target_columns, targets
from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.core import Sample
from lightning_corrdis.factors.dependence import cramers_v, pearson_matrix
from lightning_corrdis.factors.joint import Pair
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.streams import Stream

HELD = 0.1
"""The share of the squared error that the codes must remove to be said to hold a factor."""
_MOST_ROWS = 1_000


def require_two_factors(names: tuple[str, ...]) -> None:
    """Refuse data in which no pair can be found."""
    if len(names) < 2:
        have = f"only {names[0]!r} has labels" if names else "these data have no labels"
        raise CorrdisError(f"{have}: adaptation needs labels of two factors, on about 100 rows")


def most_correlated(labels: Labels) -> Pair:
    """The pair with the largest Cramér's V, or |r| where both factors have an order."""
    values = np.stack([targets(labels, factor)[0] for factor in range(len(labels.names))], axis=1)
    classes = np.where(labels.continuous, metrics.discretize(values), labels.values)
    r = np.abs(pearson_matrix(values)) * np.outer(labels.ordered, labels.ordered)
    pairs = itertools.combinations(range(len(labels.names)), 2)
    return max(pairs, key=lambda pair: max(r[pair], cramers_v(*classes[:, pair].T)))


def held_shares(labelled: Sample, seed: int = 0) -> FloatArray:
    """For each factor of a pair, the share of error that the codes remove once the other is known.

    The errors are a forest's squared ones, out of bag, so no further rows are needed. A factor
    that the codes do not hold gets about 0, however well its partner predicts it.
    """
    from sklearn.ensemble import RandomForestRegressor

    rows = Stream.SHUFFLE.rng(seed).permutation(len(labelled.codes))[:_MOST_ROWS]
    codes, labels = labelled.codes[rows], labelled.labels[rows]
    columns = [target_columns(labels, factor) for factor in (0, 1)]

    def error(inputs: FloatArray, truth: FloatArray) -> float:
        forest = RandomForestRegressor(min_samples_leaf=2, oob_score=True, random_state=0)
        guess = forest.fit(inputs, truth.squeeze()).oob_prediction_
        return float(((guess.reshape(truth.shape) - truth) ** 2).sum(1).mean())

    shares = []
    for truth, partner in columns, columns[::-1]:
        baseline = min(error(partner, truth), truth.var(0).sum())
        remaining = error(np.hstack([partner, codes]), truth)
        shares.append(1 - remaining / baseline if baseline else 0.0)
    return np.array(shares)
