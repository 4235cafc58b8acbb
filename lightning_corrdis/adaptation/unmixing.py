"""Predict both factors, and take out of each prediction what it owes to the other factor."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lightning_corrdis.adaptation.base import (
    CodeMap,
    TrainingSet,
    folds,
    largest_correlation,
    target_columns,
    targets,
)
from lightning_corrdis.adaptation.regression import FIRMNESS, GaussianProcess, tuned_kernel
from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.metrics.readout import WIDE
from lightning_corrdis.streams import Stream

MOST_UNLABELLED, FEWEST_UNLABELLED = 5_000, 500
_COMPONENTS, _ROWS_PER_OUTPUT, _LEAST_SLOPE, _FOLDS = 32, 3, 0.05, 20
_NOISY_ROWS, _NOISE, _POINTS, _RIDGE = 10_000, 0.5, 600, 1e-3


@dataclass(frozen=True, eq=False)
class Features:
    """Call it on codes (rows, latents): the standardised latents, then their offsets.

    A VAE often keeps a small factor in how far a code lies from the surface that the large factors
    span, where a hundred labels cannot find it. A denoiser learns that surface from unlabelled
    codes (Vincent, 2011), and a code's offset is the noise that the denoiser sees in it.

    Attributes:
        centre: Is taken from the codes.
        projection: (latents, inputs): standardises each latent. Of a wide code it takes the
            principal components.
        denoiser: From the inputs to their offsets, of which there are none if the codes were few.
    """

    centre: FloatArray
    projection: FloatArray
    denoiser: GaussianProcess

    @classmethod
    def of(cls, codes: FloatArray, seed: int, denoise: bool = True) -> Self:
        """Learn them from at most `MOST_UNLABELLED` of these rows."""
        rng = Stream.SHUFFLE.rng(seed)
        codes = codes[rng.permutation(len(codes))[:MOST_UNLABELLED]]
        tame = codes.clip(*np.quantile(codes, [0.002, 0.998], axis=0, method="nearest"))
        centre, projection = tame.mean(0), _projection(tame)
        inputs = (tame - centre) @ projection
        lengths = np.full(inputs.shape[1], np.sqrt(inputs.shape[1]))
        if len(codes) < FEWEST_UNLABELLED or not denoise:
            nothing = GaussianProcess(inputs[:1], lengths, np.empty((1, 0)), np.empty(0))
            return cls(centre, projection, nothing)
        noise = rng.normal(0, _NOISE, (_NOISY_ROWS, len(lengths)))
        noisy = np.resize(inputs, noise.shape) + noise
        denoiser = GaussianProcess.smoothed(noisy, noise, lengths, _RIDGE, seed, _POINTS)[0]
        weights = denoiser.weights / denoiser(inputs).std(0)
        return cls(centre, projection, replace(denoiser, weights=weights))

    def __call__(self, codes: FloatArray) -> FloatArray:
        inputs = (codes - self.centre) @ self.projection
        return np.hstack([inputs, self.denoiser(inputs)])


def _projection(codes: FloatArray) -> FloatArray:
    varying = np.ptp(codes, axis=0) > 0
    if varying.sum() < WIDE:
        return np.eye(len(varying))[:, varying] / codes.std(0)[varying]
    from sklearn.utils.extmath import randomized_svd

    _, sizes, directions = randomized_svd(codes - codes.mean(0), _COMPONENTS, random_state=0)
    kept = sizes > 1e-6 * sizes[0]
    return directions[kept].T / sizes[kept] * np.sqrt(len(codes))


@dataclass(frozen=True, eq=False)
class Unmixer(CodeMap):
    """Keeps every latent, and adds one for each factor, or one for each class without an order.

    Attributes:
        features: What the process reads.
        process: From those to the new latents.
        first_classes: For a factor that is text, the classes that its latents stand for.
        second_classes: The same for the second factor.
    """

    features: Features
    process: GaussianProcess
    first_classes: tuple[str, ...]
    second_classes: tuple[str, ...]
    hint = "more labels, or if the model was trained here, corrdis fit with --data.labelled"

    @classmethod
    def fit(cls, train: TrainingSet) -> Self:
        # A row's copy would tell its label while it is left out.
        firsts = np.unique(np.c_[train.codes, train.labels.values], axis=0, return_index=True)[1]
        rows, seed = np.sort(firsts), train.seed
        codes, labels = train.codes[rows], train.labels[rows]
        first, second = (target_columns(labels, factor) for factor in (0, 1))
        truth = np.hstack([first, second])
        if len(truth) < (least := _ROWS_PER_OUTPUT * truth.shape[1]):
            raise CorrdisError(
                f"{len(truth):,} distinct labelled rows are too few to unmix {truth.shape[1]:,} "
                f"classes and quantities: label {least:,} or more"
            )
        order = Stream.SHUFFLE.rng(seed).permutation(len(train.unlabelled))
        others, helped = train.unlabelled[order[:MOST_UNLABELLED]], len(order) >= FEWEST_UNLABELLED
        features = Features.of(others if helped else np.r_[codes, others], seed, helped)
        inputs, centre, scale = features(codes), truth.mean(0), truth.std(0)
        standard = (truth - centre) / scale
        lengths, noise = tuned_kernel(inputs, standard, seed, FIRMNESS)
        dealt = folds(labels, 0 * rows, _FOLDS, Stream.SHUFFLE.rng(seed))
        process, left_out = GaussianProcess.smoothed(
            inputs, standard, lengths, noise, seed, folds=None if labels.subjects is None else dealt
        )
        predicted = process(features(others)) if helped else left_out
        matrix, bias = _unmixing(left_out, standard, predicted, first.shape[1], labels.exact)
        weights = process.weights @ matrix * scale
        process = replace(process, weights=weights, bias=bias * scale + centre)
        classes = (targets(labels, factor)[1] for factor in (0, 1))
        return cls(train.kind, labels.names, train.code_names, features, process, *classes)

    @property
    def written(self) -> tuple[tuple[int, ...], ...]:
        start, classes = len(self.code_names), len(self.first_classes)
        middle = start + (classes if classes > 2 else 1)
        return tuple(range(start, middle)), tuple(range(middle, start + len(self.process.bias)))

    def describe(self) -> str:
        both = zip(self.pair, self.written, (self.first_classes, self.second_classes), strict=True)
        return " and ".join(self._clause(*each) for each in both)

    def _adapt(self, codes: FloatArray) -> FloatArray:
        return np.hstack([codes, self.process(self.features(codes))])


def _unmixing(
    left_out: FloatArray, truth: FloatArray, predicted: FloatArray, first: int, exact: bool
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
        exact: Whether the labels are taken at their word. If not, as much of what the predictions
            miss counts as label error as can be, if the two labels err independently.
    """
    centred = left_out - left_out.mean(0)
    backward = np.linalg.lstsq(centred, truth, rcond=1e-6)[0]
    missed, one, other = truth - centred @ backward, slice(first), slice(first, None)
    spread, residual = np.cov(predicted.T), np.cov(missed.T)
    shared = 1 if exact else largest_correlation(missed[:, one], missed[:, other])
    residual[one, one] *= shared
    residual[other, other] *= shared
    together = backward.T @ spread
    slopes = np.linalg.pinv(together @ backward + residual, 1e-8) @ together
    matrix = np.eye(len(slopes))
    for own, partner in (one, other), (other, one):
        inverse = np.linalg.pinv(slopes[partner, partner], _LEAST_SLOPE)
        matrix[partner, own] = -inverse @ slopes[partner, own]
    # Unmixing shrinks what is left, so it is stretched back to the factor's own units.
    kept = np.diag(slopes @ matrix)
    matrix /= np.copysign(np.maximum(np.abs(kept), _LEAST_SLOPE), kept)
    middle = predicted.mean(0)
    return matrix, (middle - left_out.mean(0)) @ backward - middle @ matrix
