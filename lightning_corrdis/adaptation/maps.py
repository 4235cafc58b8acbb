"""The map of fast adaptation: two latents replaced by predictions of two factors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis import metrics
from lightning_corrdis.adaptation.predictors import Linear, Network, Predictor, Process
from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.core import Backend
from lightning_corrdis.evaluation.wording import pair_latents
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.io.tables import CodesFile
from lightning_corrdis.io.tables.cells import is_number
from lightning_corrdis.metrics.checks import as_floats, as_sample

Kind = Literal["linear", "mlp", "gp"]
KINDS: tuple[Kind, ...] = get_args(Kind)
FEWEST_LABELS, MOST_LABELS = 10, 50_000
MOST_INPUTS = 32
_BLOCK = 2_048


@dataclass(frozen=True, eq=False)
class Map:
    """Call it on codes (rows, latents) to get the adapted codes. `fit_map` makes it.

    Attributes:
        kind: Which map was asked for.
        pair: The two factors.
        latents: For each of them, the latent that its prediction replaces.
        code_names: The name of every latent.
        inputs: The latents that the predictors read.
        center: Is taken from the inputs.
        scale: Then divides them.
        predictors: One for each factor.
        classes: For a factor that is text, the class that each predicted number stands for.
    """

    kind: Kind
    pair: tuple[str, ...]
    latents: tuple[int, ...]
    code_names: tuple[str, ...]
    inputs: IntArray
    center: FloatArray
    scale: FloatArray
    predictors: tuple[Predictor, ...]
    classes: tuple[tuple[str, ...], ...]

    def __call__(self, codes: ArrayLike) -> FloatArray:
        adapted = as_floats(codes, "codes").copy()
        if adapted.shape[1] != len(self.code_names):
            raise CorrdisError(
                f"these codes have {adapted.shape[1]} latents, but the map was fitted on "
                f"{len(self.code_names)}: give codes of the same encoder"
            )
        for start in range(0, len(adapted), _BLOCK):
            block = adapted[start : start + _BLOCK]
            inputs = (block[:, self.inputs] - self.center) / self.scale
            for latent, predict in zip(self.latents, self.predictors, strict=True):
                block[:, latent] = predict(inputs)
        return adapted

    def apply(self, file: CodesFile) -> CodesFile:
        """The same file with its codes adapted. The map's own columns may come in any order."""
        order = list(range(len(file.code_names)))
        if len(set(file.code_names)) == len(order) and {*file.code_names} == {*self.code_names}:
            order = [file.code_names.index(name) for name in self.code_names]
        return replace(file, codes=self(file.codes[:, order])[:, np.argsort(order)])


def fit_map(
    codes: ArrayLike,
    labels: Labels,
    kind: Kind = "linear",
    *,
    code_names: Sequence[str] = (),
    backend: Backend = "xgboost",
    seed: int = 0,
) -> Map:
    """Choose two latents and learn to predict a pair of factors (Träuble et al., 2021, §5).

    It sees the labelled rows and nothing else. A factor that has no order gets the classifier,
    whatever the kind.

    Args:
        codes: The labelled rows' codes (rows, latents).
        labels: Their labels of the two factors.
        kind: `linear` and `mlp` read the two latents, and `gp` reads them all, or the
            `MOST_INPUTS` most important.
        code_names: The latents' names, if not `z0`, `z1` and so on.
        backend: What builds the trees that choose the latents.
        seed: Seeds the trees and the predictors.
    """
    require_kind(kind)
    require_budget(len(labels))
    codes, values = as_sample(codes, labels.values)
    _require_signal(codes, labels)
    importance = metrics.fit_trees(
        codes, values, continuous=labels.continuous, backend=backend, seed=seed, warn_few_rows=False
    ).importance
    latents = pair_latents(importance, (0, 1))
    inputs = np.array(latents)
    if kind == "gp":
        inputs = np.sort(np.argsort(-importance.sum(1), kind="stable")[:MOST_INPUTS])
    center, spread = codes[:, inputs].mean(0), codes[:, inputs].std(0)
    scale = np.where(np.ptp(codes[:, inputs], axis=0) > 0, spread, 1.0)
    standard = (codes[:, inputs] - center) / scale

    def fit(factor: int) -> tuple[Predictor, tuple[str, ...]]:
        numbers, classes = targets(labels, factor)
        if kind == "mlp" or len(classes) > 2:
            return Network.fit(standard, numbers, labels.continuous[factor], seed), classes
        if kind == "gp":
            return Process.fit(standard, numbers, seed), classes
        return Linear.fit(standard, numbers), classes

    first, second = fit(0), fit(1)
    predictors, texts = (first[0], second[0]), (first[1], second[1])
    names = tuple(code_names or (f"z{latent}" for latent in range(codes.shape[1])))
    return Map(kind, labels.names, latents, names, inputs, center, scale, predictors, texts)


def targets(labels: Labels, factor: int) -> tuple[FloatArray, tuple[str, ...]]:
    """A factor's own numbers; for text, the positions among its classes here, and those classes.

    Class indices would not do: they depend on which classes the other rows have.
    """
    values, classes = labels.values[:, factor], labels.classes[factor]
    if classes is None:
        return values, ()
    present, position = np.unique(values.astype(np.int64), return_inverse=True)
    names = tuple(classes[index] for index in present)
    if labels.ordered[factor] and all(map(is_number, names)):
        return np.array(names, float)[position], ()
    return position.astype(np.float64), names


def require_kind(kind: str) -> None:
    """Refuse a map that does not exist."""
    if kind not in KINDS:
        raise CorrdisError(f"unknown map {kind!r}: choose from {', '.join(KINDS)}")


def require_budget(count: int) -> None:
    """Refuse a number of labels that no map can be fitted on."""
    if count < FEWEST_LABELS:
        raise CorrdisError(
            f"{count} labelled rows are too few to adapt on: "
            f"use at least {FEWEST_LABELS}, and 100 if you can"
        )
    if count > MOST_LABELS:
        raise CorrdisError(
            f"{count:,} labelled rows are past the limit of {MOST_LABELS:,}: ask for fewer labels"
        )


def _require_signal(codes: FloatArray, labels: Labels) -> None:
    if len(labels.names) != 2:
        raise CorrdisError(f"a map takes two factors, but got {len(labels.names)}: select a pair")
    if (varying := int((np.ptp(codes, axis=0) > 0).sum())) < 2:
        raise CorrdisError(
            f"two factors need two latents, but {varying} of these vary over the labelled rows: "
            "train a model with more active latents"
        )
    for name, values in zip(labels.names, labels.values.T, strict=True):
        if values.min() == values.max():
            raise CorrdisError(
                f"{name!r} has one value on all {len(values):,} labelled rows: label more rows"
            )
