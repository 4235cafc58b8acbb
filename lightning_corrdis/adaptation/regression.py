"""The paper's maps, and their predictors: fitted by scikit-learn, applied by NumPy alone."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from lightning_corrdis import metrics
from lightning_corrdis.adaptation.base import (
    CodeMap,
    TrainingSet,
    flattened,
    rebuilt,
    spread,
    targets,
)
from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.io.archives import Npz
from lightning_corrdis.metrics.linear import quiet_fitting
from lightning_corrdis.streams import Stream

MOST_INPUTS, MOST_TUNING_ROWS, MOST_POINTS = 32, 400, 1_000
FIRMNESS = 3.0
"""A prior that holds the length scales together. A hundred labels cannot settle twenty."""


@dataclass(frozen=True, eq=False)
class Linear:
    """Least squares: x·w + b."""

    name: ClassVar[str] = "linear"
    weights: FloatArray
    bias: FloatArray

    @classmethod
    def fit(cls, inputs: FloatArray, truth: FloatArray) -> Self:
        """Fit to inputs (rows, latents) and their values (rows)."""
        from sklearn.linear_model import LinearRegression

        model = LinearRegression().fit(inputs, truth)
        return cls(model.coef_, np.asarray(model.intercept_))

    def __call__(self, inputs: FloatArray) -> FloatArray:
        return inputs @ self.weights + self.bias


@dataclass(frozen=True, eq=False)
class MLP:
    """A perceptron with one hidden layer. It predicts one of `values`, or without them a number."""

    name: ClassVar[str] = "mlp"
    hidden_weights: FloatArray
    hidden_bias: FloatArray
    weights: FloatArray
    bias: FloatArray
    values: FloatArray

    @classmethod
    def fit(cls, inputs: FloatArray, truth: FloatArray, continuous: bool, seed: int) -> Self:
        """Fit a classifier, or a regressor to a continuous factor."""
        from sklearn.neural_network import MLPClassifier, MLPRegressor

        # A hundred labels are one step an epoch: at the default rate, training ends far too soon.
        model = (MLPRegressor if continuous else MLPClassifier)(
            hidden_layer_sizes=100, learning_rate_init=0.01, max_iter=500, random_state=seed % 2**32
        )
        offset, scale = (truth.mean(), truth.std()) if continuous else (0, 1)
        values, classes = np.unique([] if continuous else truth, return_inverse=True)
        with quiet_fitting():
            model.fit(inputs, (truth - offset) / scale if continuous else classes)
        weights, bias = model.coefs_[1] * scale, model.intercepts_[1] * scale + offset
        return cls(model.coefs_[0], model.intercepts_[0], weights, bias, values)

    def __call__(self, inputs: FloatArray) -> FloatArray:
        hidden = np.maximum(inputs @ self.hidden_weights + self.hidden_bias, 0)
        outputs = hidden @ self.weights + self.bias
        return self.values[winners(outputs)] if len(self.values) else outputs[:, 0]


def winners(logits: FloatArray) -> IntArray:
    """Each row's class, from a logit for each, or from the second's alone where there are two."""
    return logits.argmax(1) if logits.shape[1] > 1 else (logits[:, 0] > 0).astype(int)


@dataclass(frozen=True, eq=False)
class GaussianProcess:
    """The posterior mean: b + Σ wᵢ exp(-|(x - pᵢ) / l|² / 2) over the points p."""

    name: ClassVar[str] = "gp"
    points: FloatArray
    length_scales: FloatArray
    weights: FloatArray
    bias: FloatArray

    @classmethod
    def fit(cls, inputs: FloatArray, truth: FloatArray, seed: int) -> Self:
        """Fit constant x RBF + white noise to standardised inputs, in time linear in the rows."""
        offset, scale = truth.mean(), truth.std()
        normal = (truth - offset) / scale
        fitted = cls.smoothed(inputs, normal, *tuned_kernel(inputs, normal, seed), seed)[0]
        return replace(fitted, weights=fitted.weights * scale, bias=np.asarray(offset))

    @classmethod
    def smoothed(
        cls,
        inputs: FloatArray,
        truth: FloatArray,
        lengths: FloatArray,
        noise: float,
        seed: int,
        points: int = MOST_POINTS,
        folds: IntArray | None = None,
    ) -> tuple[Self, FloatArray]:
        """The mean under a given kernel, and for each row the prediction made without that row.

        It is exact up to `points` rows, and past that goes through so many points (Nyström's
        approximation). `truth` is centred, and may have several columns. With `folds`, each row's
        whole fold is left out.
        """
        from sklearn.kernel_approximation import Nystroem

        count = min(len(inputs), points)
        basis = Nystroem(gamma=0.5, n_components=count, random_state=seed % 2**32)
        features = basis.fit_transform(inputs / lengths)
        gram = features.T @ features + noise * np.eye(count)
        solving = features @ np.linalg.inv(gram)
        coefficients, leverage = solving.T @ truth, np.einsum("ij,ij->i", features, solving)
        left_out = truth - ((truth - features @ coefficients).T / (1 - leverage)).T
        for out in () if folds is None else np.unique(folds)[:, None] == folds:
            own, moments = features[out], features[~out].T @ truth[~out]
            left_out[out] = own @ np.linalg.solve(gram - own.T @ own, moments)
        weights, bias = basis.normalization_.T @ coefficients, np.zeros(truth.shape[1:])
        return cls(basis.components_ * lengths, lengths, weights, bias), left_out

    def __call__(self, inputs: FloatArray) -> FloatArray:
        rows, points = inputs / self.length_scales, self.points / self.length_scales
        exponent = rows @ points.T - (rows**2).sum(1)[:, None] / 2 - (points**2).sum(1) / 2
        return np.exp(np.minimum(exponent, 0)) @ self.weights + self.bias


def tuned_kernel(
    inputs: FloatArray, truth: FloatArray, seed: int, firmness: float = 0
) -> tuple[FloatArray, float]:
    """The likeliest length scales and share of noise, on at most `MOST_TUNING_ROWS` rows.

    Inputs and truth are standardised. `firmness` is the precision of a Gaussian prior that holds
    the logarithm of each length scale near where it starts.
    """
    from scipy.optimize import minimize
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

    def with_prior(loss: Any, start: FloatArray, bounds: FloatArray) -> tuple[FloatArray, float]:
        def total(theta: FloatArray) -> tuple[float, FloatArray]:
            (value, gradient), away = loss(theta), np.pad((theta - start)[1:-1], 1)
            return value + firmness * away @ away / 2, gradient + firmness * away

        found = minimize(total, start, jac=True, bounds=bounds, tol=1e-5)
        return found.x, found.fun

    # Rows lie about √width apart. From shorter scales the likelihood is flat, and stays there.
    shape = RBF(np.full(inputs.shape[1], np.sqrt(inputs.shape[1])), (1e-2, 1e3))
    kernel = ConstantKernel(1, (1e-2, 1e3)) * shape + WhiteKernel(0.1, (1e-5, 10))
    model = GaussianProcessRegressor(kernel, optimizer=with_prior if firmness else "fmin_l_bfgs_b")
    some = Stream.SHUFFLE.rng(seed).permutation(len(inputs))[:MOST_TUNING_ROWS]
    with quiet_fitting():  # A length scale at its bound is only an ignored latent.
        tuned = model.fit(inputs[some], truth[some]).kernel_
    noise = tuned.k2.noise_level / tuned.k1.k1.constant_value
    return np.atleast_1d(tuned.k1.k2.length_scale), noise


Predictor = Linear | MLP | GaussianProcess
_SIDES = ("first", "second")


@dataclass(frozen=True, eq=False)
class Map(CodeMap):
    """Fast adaptation (Träuble et al., 2021, §5): two latents are replaced by predictions.

    Attributes:
        latents: For each factor of the pair, the latent that its prediction replaces.
        inputs: The latents that the predictors read: those two, or for `gp` the most important.
        center: Is taken from the inputs.
        scale: Then divides them.
        predictors: One for each factor. Three or more classes without an order get the `MLP`.
        classes: For a factor that is text, the class that each predicted number stands for.
    """

    latents: tuple[int, ...]
    inputs: IntArray
    center: FloatArray
    scale: FloatArray
    predictors: tuple[Predictor, ...]
    classes: tuple[tuple[str, ...], ...]
    hint = "--map unmix, which keeps every latent and corrects each prediction for the other factor"
    file_format = 1

    @classmethod
    def fit(cls, train: TrainingSet) -> Self:
        codes, labels, seed = train.codes, train.labels, train.seed
        options: dict[str, Any] = {"backend": train.backend, "seed": seed, "warn_few_rows": False}
        trees = metrics.fit_trees(codes, labels.values, continuous=labels.continuous, **options)
        inputs = np.array(latents := metrics.pair_latents(trees.importance, (0, 1)))
        if train.kind == "gp":
            inputs = np.sort(np.argsort(-trees.importance.sum(1), kind="stable")[:MOST_INPUTS])
        center, scale = codes[:, inputs].mean(0), spread(codes[:, inputs])
        standard = (codes[:, inputs] - center) / scale
        numbers, classes = zip(*(targets(labels, factor) for factor in (0, 1)), strict=True)

        def predictor(factor: int) -> Predictor:
            if train.kind == "mlp" or len(classes[factor]) > 2:
                return MLP.fit(standard, numbers[factor], labels.continuous[factor], seed)
            if train.kind == "gp":
                return GaussianProcess.fit(standard, numbers[factor], seed)
            return Linear.fit(standard, numbers[factor])

        parts = latents, inputs, center, scale, (predictor(0), predictor(1)), classes
        return cls(train.kind, labels.names, train.code_names, *parts)

    @property
    def written(self) -> tuple[tuple[int, ...], ...]:
        return tuple((latent,) for latent in self.latents)

    def describe(self) -> str:
        places = zip(self.latents, self.pair, self.predictors, strict=True)
        return " and ".join(f"{self.code_names[i]} predicts {f} ({p.name})" for i, f, p in places)

    def _adapt(self, codes: FloatArray) -> FloatArray:
        adapted, inputs = codes.copy(), (codes[:, self.inputs] - self.center) / self.scale
        for latent, predict in zip(self.latents, self.predictors, strict=True):
            adapted[:, latent] = predict(inputs)
        return adapted

    def _arrays(self) -> dict[str, Any]:
        arrays = dict(vars(self))
        both = zip(_SIDES, arrays.pop("predictors"), arrays.pop("classes"), strict=True)
        for side, predictor, classes in both:
            arrays |= {side: predictor.name, f"{side}_classes": np.array(classes, str)}
            arrays |= flattened(predictor, f"{side}_")
        return arrays

    @classmethod
    def _read(cls, npz: Npz) -> Self:
        named = {predictor.name: predictor for predictor in (Linear, MLP, GaussianProcess)}
        predictors = tuple(rebuilt(named[npz.read(s).item()], npz, f"{s}_") for s in _SIDES)
        classes = tuple(tuple(npz.read(f"{side}_classes").tolist()) for side in _SIDES)
        latents = tuple(npz.read("latents").tolist())
        return rebuilt(cls, npz, latents=latents, predictors=predictors, classes=classes)
