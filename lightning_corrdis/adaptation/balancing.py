"""Two remedies for a probe that takes a shortcut. Both learn from rows balanced over the groups."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis.adaptation.base import CodeMap, TrainingSet, folds, spread, target_columns
from lightning_corrdis.adaptation.regression import winners
from lightning_corrdis.arrays import Array, FloatArray, IntArray
from lightning_corrdis.factors.labels import Groups, Labels, places_in_groups
from lightning_corrdis.metrics.linear import quiet_fitting
from lightning_corrdis.metrics.readout import WIDE
from lightning_corrdis.streams import Stream
from lightning_corrdis.text.phrases import short

SUBSAMPLES, FOLDS, MOST_IN_A_FIT = 20, 5, 4_000
PENALTIES = [(False, c) for c in (0.03, 0.003, 0.3, 3.0)] + [(True, c) for c in (1, 0.3, 0.1, 0.03)]
"""Whether a penalty is L1, and scikit-learn's C. Of equals, the earlier is taken."""
_MOST_CLASSES, _RANGES, _ROWS_PER_CLASS = 20, 4, 4


@dataclass(frozen=True, eq=False)
class Reweighter(CodeMap):
    """Deep feature reweighting (Kirichenko et al., 2023): a last layer fitted to balanced rows.

    It keeps the code, and adds the layer's scores: one for two classes or for a quantity, and
    otherwise one for each class. Another recipe for a last layer overrides `fit` alone.

    Attributes:
        centre: Is taken from the codes.
        weights: (latents, scores).
        bias: (scores).
        classes: The first factor's classes; none if it is a quantity.
        present: Those that the labelled rows had, by their place in `classes`.
    """

    centre: FloatArray
    weights: FloatArray
    bias: FloatArray
    classes: tuple[str, ...]
    present: IntArray
    hint = "more labels in the rare groups, which --suggest looks for, or another encoder"
    balanced = True

    @classmethod
    def fit(cls, train: TrainingSet) -> Self:
        """Average logistic regressions over balanced subsamples, or weight ridge for a quantity."""
        codes, labels = train.codes, train.labels
        centre, scale = codes.mean(0), spread(np.r_[codes, train.unlabelled])
        inputs, values, groups = (codes - centre) / scale, labels.values[:, 0], _groups(labels)
        if (classes := labels.classes[0]) is None:
            from sklearn.linear_model import RidgeCV
            from sklearn.model_selection import PredefinedSplit

            ridge = RidgeCV(np.logspace(-4, 2, 13))
            if labels.subjects is not None:
                fold = folds(labels, 0 * groups, FOLDS, Stream.BALANCING.rng(train.seed, 1))
                ridge.set_params(cv=PredefinedSplit(fold), scoring="neg_mean_squared_error")
            ridge.fit(inputs, values, _weights(groups))
            layer, present = np.r_[ridge.coef_, ridge.intercept_][:, None], np.empty(0, int)
        else:
            present, truth = np.unique(values.astype(int), return_inverse=True)
            rng, penalties = Stream.BALANCING.rng(train.seed), list(PENALTIES)
            if _fewest_subjects(labels, groups) >= FOLDS:  # With fewer, chance would choose.
                penalties.sort(key=lambda each: -_merit(inputs, truth, groups, each, train))
            for penalty in penalties:
                layer = _averaged(inputs, truth, groups, penalty, SUBSAMPLES, rng)
                if layer[:-1].any():  # On very few rows, an L1 penalty may leave no weight.
                    break
        parts = centre, layer[:-1] / scale[:, None], layer[-1], classes or (), present
        return cls(train.kind, labels.names, train.code_names, *parts)

    @property
    def written(self) -> tuple[tuple[int, ...], ...]:
        return tuple(range(len(self.code_names), len(self.code_names) + len(self.bias))), ()

    def describe(self) -> str:
        classes = tuple(self.classes[place] for place in self.present)
        threshold = ", parted at 0" * (len(classes) == 2)
        return self._clause(self.pair[0], self.written[0], classes) + threshold

    def scores(self, codes: ArrayLike) -> FloatArray:
        """The logits (rows, scores), or the predicted quantity (rows, 1)."""
        return self(codes)[:, len(self.code_names) :].copy()

    def predict(self, codes: ArrayLike) -> Array:
        """For each row, the place of its class in `classes`, or the quantity."""
        scores = self.scores(codes)
        return self.present[winners(scores)] if self.classes else scores[:, 0]

    def _adapt(self, codes: FloatArray) -> FloatArray:
        return np.hstack([codes, (codes - self.centre) @ self.weights + self.bias])


@dataclass(frozen=True, eq=False)
class Eraser(CodeMap):
    """LEACE (Belrose et al., 2023): the least change after which no line tells the second factor.

    It maps x to x - (x - centre)·reading·effects.

    Attributes:
        centre: The balanced mean.
        reading: (latents, directions): measures the second factor.
        effects: (directions, latents): what that factor does to the code.
    """

    centre: FloatArray
    reading: FloatArray
    effects: FloatArray
    hint = "--map reweight, which keeps the code and fits a last layer to balanced rows"
    balanced = True

    @classmethod
    def fit(cls, train: TrainingSet) -> Self:
        """Fit with each group weighing the same, or it would erase the first factor too."""
        from sklearn.covariance import oas

        codes, labels, weights = train.codes, train.labels, _weights(_groups(train.labels))
        centre, root = weights @ codes, np.sqrt(weights)[:, None]
        # A wide code has too few rows for its covariance, so that is shrunk toward a sphere.
        wide = codes.shape[1] >= min(WIDE, len(codes) / 2)
        scale = np.full(len(centre), codes.std(0).mean()) if len(centre) >= WIDE else spread(codes)
        rows = root * (codes - centre) / scale
        covariance = oas(rows, assume_centered=True)[0] * len(rows) if wide else rows.T @ rows
        # Where a group has no rows, weights cannot part the factors. Regression does the rest.
        target = root * np.c_[target_columns(labels, 0), _classes(labels, 0), np.ones(len(codes))]
        other = _beyond(target, root * target_columns(labels, 1))
        covariance += 1e-9 * np.eye(len(centre))
        # Numbers may only name their classes, so a line through them need not be all they do.
        further = _beyond(np.c_[target, other], root * _classes(labels, 1))
        if further.size and not wide:
            further = _clear(further, other, rows, covariance, 1 / float(weights @ weights))
        _, sizes, effects = np.linalg.svd(np.c_[other, further].T @ rows, full_matrices=False)
        effects = effects[sizes > 1e-8 * sizes.max(initial=0)]
        reading = np.linalg.solve(covariance, effects.T)
        reading = reading @ np.linalg.inv(effects @ reading)
        parts = centre, reading / scale[:, None], effects * scale
        return cls(train.kind, labels.names, train.code_names, *parts)

    def describe(self) -> str:
        count = len(self.effects)
        return f"{short(self.pair[1])} is erased along {count} direction{'s' * (count != 1)}"

    def _adapt(self, codes: FloatArray) -> FloatArray:
        return codes - (codes - self.centre) @ self.reading @ self.effects


def _classes(labels: Labels, factor: int) -> FloatArray:
    """A column for each class of a factor, unless it is a quantity or has too few rows a class."""
    values = labels.values[:, factor]
    present = np.unique(values)
    if labels.continuous[factor] or len(present) > len(values) / _ROWS_PER_CLASS:
        return np.empty((len(values), 0))
    return (values[:, None] == present).astype(float)


def _beyond(known: FloatArray, columns: FloatArray) -> FloatArray:
    """Orthonormal columns that span what `columns` add to `known`."""
    if not columns.size:
        return columns
    left = columns - known @ np.linalg.lstsq(known, columns)[0]
    directions, sizes, _ = np.linalg.svd(left, full_matrices=False)
    return directions[:, sizes > 1e-8 * np.linalg.norm(columns)]


def _clear(
    contrasts: FloatArray, line: FloatArray, rows: FloatArray, covariance: FloatArray, count: float
) -> FloatArray:
    """Those sums of the contrasts that move a code beyond chance, where the line does not.

    A narrow code has no dimensions to spare for the others. `count` is the effective rows.
    """
    white = np.linalg.solve(np.linalg.cholesky(covariance), rows.T)
    moved, erased = white @ contrasts, white @ line
    _, sizes, sums = np.linalg.svd(moved - erased @ np.linalg.pinv(erased) @ moved)
    by_chance = (np.sqrt(moved.shape).sum() + 1) / np.sqrt(count)
    return contrasts @ sums[: np.count_nonzero(sizes > by_chance)].T


def _groups(labels: Labels) -> IntArray:
    """Each row's combination of the two factors, numbered from 0 without a gap."""
    sides = [Groups.of(labels, f, _MOST_CLASSES, _RANGES)(labels.values[:, f]) for f in (0, 1)]
    return np.unique(sides[0] * (sides[1].max() + 1) + sides[1], return_inverse=True)[1]


def _fewest_subjects(labels: Labels, groups: IntArray) -> int:
    """In any group. Where no subjects are named, each row is one."""
    subjects = np.arange(len(labels)) if labels.subjects is None else labels.subjects
    return min(len(np.unique(subjects[groups == group])) for group in range(groups.max() + 1))


def _weights(groups: IntArray) -> FloatArray:
    counts = np.bincount(groups)
    return 1 / (counts[groups] * len(counts))


def _places(groups: IntArray, rng: np.random.Generator) -> IntArray:
    """Each row's place in a shuffle of its own group."""
    return places_in_groups(groups, rng.random(len(groups)))


def _averaged(
    inputs: FloatArray,
    truth: IntArray,
    groups: IntArray,
    penalty: tuple[bool, float],
    subsamples: int,
    rng: np.random.Generator,
) -> FloatArray:
    """The mean weights, with the bias as their last row, over subsamples of equal groups."""
    # A range of ordered classes is parted again, so that every subsample has every class.
    _, groups, counts = np.unique(
        groups * (truth.max() + 1) + truth, return_inverse=True, return_counts=True
    )
    size = min(counts.min(), max(MOST_IN_A_FIT // len(counts), 1))
    chosen = [_places(groups, rng) < size for _ in range(subsamples if size < counts.max() else 1)]
    return np.mean([_logistic(inputs[rows], truth[rows], *penalty) for rows in chosen], axis=0)


def _merit(
    inputs: FloatArray,
    truth: IntArray,
    groups: IntArray,
    penalty: tuple[bool, float],
    train: TrainingSet,
) -> float:
    """The worst group's accuracy plus the balanced one, on subjects left out in turn."""
    rng = Stream.BALANCING.rng(train.seed, 1)
    dealt, right = folds(train.labels, groups, FOLDS, rng), np.zeros(len(truth))
    repeats = 1 if np.bincount(groups).min() * groups.max() > 200 else 3
    for fold in range(FOLDS):
        seen = dealt != fold
        classes, own = np.unique(truth[seen], return_inverse=True)
        if len(classes) > 1:
            layer = _averaged(inputs[seen], own, groups[seen], penalty, repeats, rng)
            right[~seen] = classes[winners(inputs[~seen] @ layer[:-1] + layer[-1])] == truth[~seen]
    accuracy = np.bincount(groups, right) / np.bincount(groups)
    return float(accuracy.min() + accuracy.mean())


def _logistic(inputs: FloatArray, truth: IntArray, sparse: bool, c: float) -> FloatArray:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=c, class_weight="balanced", random_state=0)
    tasks = [truth]
    if sparse:
        # scikit-learn 1.8 renamed the choice of penalty. liblinear takes one class at a time.
        l1: dict[str, Any] = (
            {"penalty": "l1"} if model.get_params().get("penalty") == "l2" else {"l1_ratio": 1}
        )
        model.set_params(solver="liblinear", **l1)
        tasks = [truth == k for k in range(truth.max() + 1)] if truth.max() > 1 else tasks
    # liblinear penalises the bias, which does no harm to centred rows.
    centre, columns = inputs.mean(0), []
    for task in tasks:
        with quiet_fitting():
            model.fit(inputs - centre, task)
        columns.append(np.vstack([model.coef_.T, model.intercept_ - model.coef_ @ centre]))
    return np.hstack(columns)
