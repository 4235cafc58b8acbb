"""Whether the code holds a factor: the trees' accuracy, against guesses made without the code."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.factors.dependence import pearson_matrix
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.io.record import Record

if TYPE_CHECKING:
    from lightning_corrdis.evaluation.core import Evaluation

LEARNED = 0.05
"""The share of a baseline's errors that the code must avoid to be said to hold a factor."""
STANDARD_ERRORS = 2
"""The code's lead over the baseline must also be so many times the test rows' noise."""


@dataclass(frozen=True)
class FactorAccuracy:
    """How well a factor is predicted on the test rows: accuracy, or R² if it is continuous.

    Attributes:
        codes: From the codes.
        chance: From nothing.
        baseline: From the true value of `partner`, or `chance` if no factor does better.
        partner: The other factor that predicts it best, if any beats chance.
        rows: How many distinct test rows have its label.
        near: Whether the predictions of ordered classes rise with the truth, even where they miss.
    """

    codes: float
    chance: float
    baseline: float
    partner: int | None
    rows: int
    near: bool = False

    @property
    def absent(self) -> bool:
        """Whether the codes do no better than chance."""
        return not (self.near or _beats(self.codes, self.chance, self.rows))

    @property
    def doubtful(self) -> bool:
        """Whether all that the codes say of the factor may come from its partner."""
        if self.partner is None:
            return self.absent
        return not _beats(self.codes, self.baseline, self.rows)


def holdings(evaluation: "Evaluation", record: Record) -> dict[int, FactorAccuracy]:
    """For each factor with an accuracy in `record`, on independent factors if there are any.

    A factor is left out where the test rows that are no copies of training rows show one value.
    """
    rows = evaluation.on_independent or evaluation
    prefix = "" if rows is evaluation else "independent/"
    keys = [f"{prefix}accuracy/{name}" for name in evaluation.names]
    if not record.scores.keys() & keys or not len((test := rows.fresh_test).codes):
        return {}
    accuracies = [record.scores.get(key, math.nan) for key in keys]
    if test is not rows.test:
        accuracies = rows.accuracy_on(test).tolist()
    found, counts = {}, np.isfinite(test.distinct.labels.values).sum(axis=0).tolist()
    for factor, (accuracy, count) in enumerate(zip(accuracies, counts, strict=True)):
        if math.isfinite(accuracy) and test.varies[factor] and rows.train.varies[factor]:
            guesses = rows.baselines[factor]
            chance, best = guesses[factor], int(np.nanargmax(guesses))
            partner = best if _beats(guesses[best], chance, count) else None
            baseline = chance if partner is None else guesses[best]
            found[factor] = FactorAccuracy(accuracy, float(chance), float(baseline), partner, count)
            if found[factor].absent and _comes_near(rows, factor):
                found[factor] = replace(found[factor], near=True)
    return found


def _comes_near(evaluation: "Evaluation", factor: int) -> bool:
    """Of many ordered classes, such as ages, even a good code seldom names the very one."""
    test = evaluation.fresh_test.distinct.labelled([factor])
    if not test.labels.ordered[0] or len(test.labels.classes[0] or ()) < 3:
        return False
    values = np.c_[evaluation.trees.predict(test.codes, factor), test.labels.values]
    r = pearson_matrix(values)[0, 1]
    return bool(r > max(math.sqrt(LEARNED), 2 * STANDARD_ERRORS / math.sqrt(len(values))))


def baselines(train: Labels, test: Labels) -> FloatArray:
    """The test accuracy (factor, other) from another's true value; chance on the diagonal."""
    matrix = np.full((len(train.names),) * 2, np.nan)
    for factor, other in np.ndindex(matrix.shape):
        parts = [part.values[:, [factor, other]] for part in (train, test)]
        parts = [part[np.isfinite(part).all(axis=1)] for part in parts]
        if not all(map(len, parts)):
            continue
        truth, known = [p[:, 0] for p in parts], [p[:, 1] * (factor != other) for p in parts]
        groups = _groups(*known) if train.continuous[other] else [k.astype(int) for k in known]
        if train.continuous[factor]:
            matrix[factor, other] = _explained(truth[0], truth[1], known, groups)
        else:
            matrix[factor, other] = _guessed(truth[0], truth[1], groups)
    return matrix


def _beats(score: float, baseline: float, rows: int) -> bool:
    share = min(max(baseline, 1 / rows), 1)
    noise = STANDARD_ERRORS * math.sqrt(share * (1 - share) / rows)
    # However few the rows, to halve the errors is enough.
    return score - baseline > max(LEARNED * (1 - baseline), min(noise, (1 - baseline) / 2))


def _groups(train: FloatArray, test: FloatArray) -> list[IntArray]:
    """Cut a continuous factor's training and test values at √rows quantiles."""
    edges = np.sort(train)[:: math.isqrt(len(train))][1:]
    return [np.digitize(train, edges), np.digitize(test, edges)]


def _guessed(train: FloatArray, test: FloatArray, groups: list[IntArray]) -> float:
    """The test accuracy of each group's commonest class."""
    votes = np.zeros((max(map(np.max, groups)) + 1, int(train.max()) + 1))
    np.add.at(votes, (groups[0], train.astype(int)), 1)
    # Overall shares settle ties, and groups that training lacks.
    commonest = (votes + votes.sum(axis=0) / (len(train) + 1)).argmax(axis=1)
    return float(np.mean(commonest[groups[1]] == test))


def _explained(
    train: FloatArray, test: FloatArray, known: list[FloatArray], groups: list[IntArray]
) -> float:
    """The test R² of a line through the `known` values, plus each group's mean residual."""
    centred = [part - known[0].mean() for part in known]
    slope = centred[0] @ (train - train.mean()) / (centred[0] @ centred[0] or 1)
    line = [train.mean() + slope * part for part in centred]
    rows = np.bincount(groups[0], minlength=groups[1].max() + 1)
    offsets = np.bincount(groups[0], train - line[0], len(rows)) / rows.clip(1)
    return float(1 - np.mean((line[1] + offsets[groups[1]] - test) ** 2) / (test.var() or 1))
