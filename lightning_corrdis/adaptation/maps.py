"""Fit a map of any kind. The paper's replace two latents by predictions of two factors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis import metrics
from lightning_corrdis.adaptation.balancing import Eraser, Reweighter
from lightning_corrdis.adaptation.kinds import (
    KINDS,
    CodeMap,
    Kind,
    require_budget,
    require_kind,
    target_columns,
    targets,
)
from lightning_corrdis.adaptation.predictors import Linear, Network, Predictor, Process
from lightning_corrdis.adaptation.unmixing import Unmixer
from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.core import Backend
from lightning_corrdis.evaluation.wording import pair_latents
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.metrics.checks import as_floats, as_sample, require_columns

MOST_INPUTS = 32


@dataclass(frozen=True, eq=False)
class Map(CodeMap):
    """Fast adaptation (Träuble et al., 2021, §5): two latents are replaced by predictions.

    Attributes:
        latents: For each factor of the pair, the latent that its prediction replaces.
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

    @property
    def written(self) -> tuple[tuple[int, ...], ...]:
        return tuple((latent,) for latent in self.latents)

    def describe(self) -> str:
        places = zip(self.latents, self.pair, strict=True)
        return " and ".join(f"{self.code_names[i]} now predicts {name}" for i, name in places)

    def _adapt(self, codes: FloatArray) -> FloatArray:
        adapted, inputs = codes.copy(), (codes[:, self.inputs] - self.center) / self.scale
        for latent, predict in zip(self.latents, self.predictors, strict=True):
            adapted[:, latent] = predict(inputs)
        return adapted


def fit_map(
    codes: ArrayLike,
    labels: Labels,
    kind: Kind = "linear",
    *,
    code_names: Sequence[str] = (),
    backend: Backend = "xgboost",
    seed: int = 0,
    unlabelled: ArrayLike | None = None,
) -> CodeMap:
    """Learn a map from some labelled rows. No other label reaches it.

    Args:
        codes: The labelled rows' codes (rows, latents).
        labels: Their labels of the two factors. `reweight` and `erase` protect the first.
        kind: `linear` and `mlp` read the two latents that they replace, and `gp` reads them all,
            or the `MOST_INPUTS` most important. Under these three, a factor that has no order gets
            the classifier. `unmix` and `reweight` add latents, and `erase` moves them all.
        code_names: The latents' names, if not `z0`, `z1` and so on.
        backend: What builds the trees that choose the latents to replace.
        seed: Seeds the trees and the predictors.
        unlabelled: The codes of other rows of the data that the labelled ones were chosen from.
            `unmix` gains much from a few thousand, and `reweight` takes its scale from them.
    """
    require_kind(kind)
    require_budget(len(labels))
    codes, _ = as_sample(codes, labels.values)
    _require_signal(codes, labels)
    names = tuple(code_names or (f"z{latent}" for latent in range(codes.shape[1])))
    if kind in KINDS:
        return _overwriting(codes, labels, kind, names, backend, seed)
    _require_contrast(labels)
    if kind == "erase":
        return Eraser.fit(codes, labels, names)
    others = codes[:0]
    if unlabelled is not None and np.size(unlabelled):
        require_columns(others := as_floats(unlabelled, "codes"), len(names), "unlabelled codes")
    return (Unmixer if kind == "unmix" else Reweighter).fit(codes, labels, names, others, seed)


def _overwriting(
    codes: FloatArray,
    labels: Labels,
    kind: Kind,
    names: tuple[str, ...],
    backend: Backend,
    seed: int,
) -> Map:
    values = labels.values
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
    return Map(kind, labels.names, latents, names, inputs, center, scale, predictors, texts)


def _require_signal(codes: FloatArray, labels: Labels) -> None:
    if len(labels.names) != 2:
        raise CorrdisError(f"a map takes two factors, but got {len(labels.names)}: select a pair")
    if (varying := int((np.ptp(codes, axis=0) > 0).sum())) < 2:
        raise CorrdisError(
            f"two factors need two latents, but {varying} of these vary over the labelled rows: "
            "give a code with more active latents"
        )
    for name, values in zip(labels.names, labels.values.T, strict=True):
        if values.min() == values.max():
            raise CorrdisError(
                f"{name!r} has one value on all {len(values):,} labelled rows: label more rows"
            )


def _require_contrast(labels: Labels) -> None:
    columns = [target_columns(labels, factor) for factor in (0, 1)]
    first, second = ((own - own.mean(0)) / own.std(0) for own in columns)
    for own, other in (first, second), (second, first):
        if np.allclose(other @ np.linalg.lstsq(other, own)[0], own):
            raise CorrdisError(
                f"on the {len(labels):,} labelled rows, one of {labels.names[0]!r} and "
                f"{labels.names[1]!r} determines the other: label rows in which they disagree, "
                "which --suggest looks for"
            )
