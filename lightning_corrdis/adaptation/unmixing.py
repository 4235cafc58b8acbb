"""Predict both factors, and take out of each prediction what it owes to the other factor."""

from dataclasses import dataclass

import numpy as np

from lightning_corrdis.adaptation.features import FEWEST_UNLABELLED, MOST_UNLABELLED, Features
from lightning_corrdis.adaptation.kinds import CodeMap, Kind, target_columns, targets
from lightning_corrdis.adaptation.predictors import Process, tuned_kernel
from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.streams import Stream
from lightning_corrdis.text.phrases import short, some

FIRMNESS = 3.0
"""How firmly the length scales are held together. A hundred labels cannot settle twenty."""
_ROWS_PER_OUTPUT = 3
_LEAST_SLOPE = 0.05


@dataclass(frozen=True, eq=False)
class Unmixer(CodeMap):
    """Keeps every latent, and adds one for each factor, or one for each class without an order.

    Attributes:
        features: What the process reads.
        process: From those to the new latents.
        first_classes: For a factor that is text, the classes that its latents stand for.
        second_classes: The same for the second factor.
    """

    pair: tuple[str, ...]
    code_names: tuple[str, ...]
    features: Features
    process: Process
    first_classes: tuple[str, ...]
    second_classes: tuple[str, ...]
    kind: Kind = "unmix"

    @classmethod
    def fit(
        cls,
        codes: FloatArray,
        labels: Labels,
        names: tuple[str, ...],
        unlabelled: FloatArray,
        seed: int,
    ) -> "Unmixer":
        """Fit to labelled rows, helped by other rows of the data that they were chosen from."""
        # A row's copy would tell its label while it is left out.
        distinct = np.sort(np.unique(np.c_[codes, labels.values], axis=0, return_index=True)[1])
        codes, labels = codes[distinct], labels[distinct]
        first, second = (target_columns(labels, factor) for factor in (0, 1))
        truth = np.hstack([first, second])
        if len(truth) < (least := _ROWS_PER_OUTPUT * truth.shape[1]):
            raise CorrdisError(
                f"{len(truth):,} distinct labelled rows are too few to unmix {truth.shape[1]:,} "
                f"classes and quantities: label {least:,} or more"
            )
        unlabelled = unlabelled[Stream.SHUFFLE.rng(seed).permutation(len(unlabelled))]
        unlabelled, helped = unlabelled[:MOST_UNLABELLED], len(unlabelled) >= FEWEST_UNLABELLED
        features = Features.of(unlabelled if helped else np.r_[codes, unlabelled], seed, helped)
        inputs, centre, scale = features(codes), truth.mean(0), truth.std(0)
        standard = (truth - centre) / scale
        lengths, noise = tuned_kernel(inputs, standard, seed, FIRMNESS)
        process, left_out = Process.smoothed(inputs, standard, lengths, noise, seed)
        predicted = process(features(unlabelled)) if helped else left_out
        matrix, bias = _unmixing(left_out, standard, predicted, first.shape[1])
        weights = process.weights @ matrix * scale
        process = Process(process.points, lengths, weights, bias * scale + centre)
        first_classes, second_classes = (targets(labels, factor)[1] for factor in (0, 1))
        return cls(labels.names, names, features, process, first_classes, second_classes)

    @property
    def written(self) -> tuple[tuple[int, ...], ...]:
        start, classes = len(self.code_names), len(self.first_classes)
        middle = start + (classes if classes > 2 else 1)
        return tuple(range(start, middle)), tuple(range(middle, start + len(self.process.bias)))

    def describe(self) -> str:
        names, clauses = self.adapted_names, []
        both = self.first_classes, self.second_classes
        for factor, own, classes in zip(self.pair, self.written, both, strict=True):
            texts, factor = list(map(short, classes)), short(factor)
            if len(own) > 1:
                span = f"{names[own[0]]} to {names[own[-1]]}"
                clauses.append(f"the new latents {span} predict {factor} ({some(texts, 6)})")
            else:
                scale = f" (0 for {texts[0]}, 1 for {texts[1]})" if texts else ""
                clauses.append(f"the new latent {names[own[0]]} predicts {factor}{scale}")
        return ", and ".join(clauses)

    def _adapt(self, codes: FloatArray) -> FloatArray:
        return np.hstack([codes, self.process(self.features(codes))])


def _unmixing(
    left_out: FloatArray, truth: FloatArray, predicted: FloatArray, first: int
) -> tuple[FloatArray, FloatArray]:
    """The matrix and bias after which each prediction follows its own factor alone.

    That takes the predictions' slopes on the true factors. Rows that were chosen by their codes
    would bias those, but not the slopes the other way round. So these are measured, and Bayes'
    rule turns them, with the spread that the predictions have on all rows.

    Args:
        left_out: For each labelled row, the prediction that was made without it.
        truth: Those rows' factors, standardised.
        predicted: The predictions for a fair sample of all rows.
        first: How many of the columns are the first factor's.
    """
    centred = left_out - left_out.mean(0)
    backward = np.linalg.lstsq(centred, truth, rcond=1e-6)[0]
    spread, residual = np.cov(predicted.T), np.cov((truth - centred @ backward).T)
    together = backward.T @ spread
    slopes = np.linalg.pinv(together @ backward + residual, 1e-8) @ together
    one, other = slice(first), slice(first, None)
    matrix = np.eye(len(slopes))
    for own, partner in (one, other), (other, one):
        inverse = np.linalg.pinv(slopes[partner, partner], _LEAST_SLOPE)
        matrix[partner, own] = -inverse @ slopes[partner, own]
    # Unmixing shrinks what is left, so it is stretched back to the factor's own units.
    kept = np.diag(slopes @ matrix)
    matrix /= np.copysign(np.maximum(np.abs(kept), _LEAST_SLOPE), kept)
    middle = predicted.mean(0)
    return matrix, (middle - left_out.mean(0)) @ backward - middle @ matrix
