"""Two remedies for a probe that takes a shortcut. Both learn from rows balanced over the groups."""

import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis.adaptation.base import CodeMap, TrainingSet, folds, spread, target_columns
from lightning_corrdis.adaptation.choosing import FOLDS, last_layer
from lightning_corrdis.adaptation.regression import winners
from lightning_corrdis.arrays import Array, FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.joint import cells
from lightning_corrdis.factors.labels import Groups, Labels
from lightning_corrdis.io.archives import Npz
from lightning_corrdis.metrics.last_layer import Rows, balancing
from lightning_corrdis.metrics.readout import WIDE
from lightning_corrdis.streams import Stream
from lightning_corrdis.text.phrases import short

_MOST_CLASSES, _RANGES, _ROWS_PER_CLASS = 20, 4, 4


@dataclass(frozen=True, eq=False)
class Reweighter(CodeMap):
    """A last layer for the first factor that does not lean on the second. `kind` is its recipe.

    It keeps the code, and adds the layer's scores: one for two classes or for a quantity, and
    otherwise one for each class. Another recipe for a last layer overrides `fit` alone.

    Attributes:
        centre: Is taken from the codes.
        weights: (latents, scores).
        bias: (scores).
        classes: The first factor's classes; none if it is a quantity.
        present: Those that the labelled rows had, by their place in `classes`.
        given: The classes as the user's own column had them, if that was in memory.
    """

    centre: FloatArray
    weights: FloatArray
    bias: FloatArray
    classes: tuple[str, ...]
    present: IntArray
    given: Array = field(default_factory=lambda: np.empty(0), kw_only=True)
    hint = "more labels in the rare groups, which --suggest looks for, or another encoder"
    balanced = True

    @classmethod
    def fit(cls, train: TrainingSet) -> Self:
        """Fit logistic regression by the recipe, or ridge with group weights to a quantity."""
        codes, labels = train.codes, train.labels
        centre, scale = codes.mean(0), spread(np.r_[codes, train.unlabelled])
        inputs, values, groups = (codes - centre) / scale, labels.values[:, 0], _groups(labels)
        if (classes := labels.classes[0]) is None:
            if train.kind not in ("reweight", "group_weights"):
                raise CorrdisError(
                    f"{train.kind} is for classes: for a quantity, use --map reweight"
                )
            from sklearn.linear_model import RidgeCV
            from sklearn.model_selection import PredefinedSplit

            ridge = RidgeCV(np.logspace(-4, 2, 13))
            if labels.subjects is not None:
                fold = folds(labels, 0 * groups, FOLDS, Stream.BALANCING.rng(train.seed, 1))
                ridge.set_params(cv=PredefinedSplit(fold), scoring="neg_mean_squared_error")
            ridge.fit(inputs, values, balancing(groups))
            layer, present = np.r_[ridge.coef_, ridge.intercept_][:, None], np.empty(0, int)
        else:
            present, truth = np.unique(values.astype(int), return_inverse=True)
            # A range of ordered classes is parted again, so that every subsample has every class.
            groups = np.where(groups < 0, -1, groups * len(present) + truth)
            rows = Rows(inputs, truth, groups, train.held_out, len(present), train.seed)
            layer = last_layer(train.kind, rows, labels)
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

    @classmethod
    def _read(cls, npz: Npz) -> Self:
        fitted = super()._read(npz)
        return replace(fitted, given=npz.read("given")) if "given" in npz else fitted

    @property
    def labels(self) -> Array:
        """The classes that it tells apart, as they were `given`, or else as pandas reads a file."""
        if len(self.given):
            return self.given[self.present]
        names = [self.classes[place] for place in self.present]
        with suppress(ValueError):
            values = [json.loads(name.lower()) for name in self.classes]
            if all(isinstance(value, int | float) for value in values):
                return np.array(values)[self.present]
        return np.array(names, object)

    def predict(self, codes: ArrayLike) -> Array:
        """For each row, its label, or the quantity."""
        scores = self.scores(codes)
        return self.labels[winners(scores)] if self.classes else scores[:, 0]

    def values(self, codes: ArrayLike) -> Array:
        """The same as `Labels` holds them: a class is its place in `classes`."""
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

        codes, labels, weights = train.codes, train.labels, balancing(_groups(train.labels))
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
    """Each row's combination of the two factors, from 0; -1 where it lacks a label."""
    groups = np.full(len(labels), -1)
    if len(known := labels[has := labels.has([0, 1])]):
        sides = [Groups.of(known, f, _MOST_CLASSES, _RANGES)(known.values[:, f]) for f in (0, 1)]
        groups[has] = cells(np.column_stack(sides))
    return groups
