"""Predict one factor from some latents: fitted by scikit-learn, applied by NumPy alone."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from lightning_corrdis.arrays import Array, FloatArray
from lightning_corrdis.metrics.linear import quiet_fitting
from lightning_corrdis.streams import Stream

HIDDEN_UNITS = 100
MOST_TUNING_ROWS = 400
MOST_POINTS = 1_000


@dataclass(frozen=True, eq=False)
class Linear:
    """Least squares: x·w + b.

    >>> Linear.fit(np.array([[0.0], [1.0], [2.0]]), np.array([1, 3, 5]))(np.array([[4.0]])).round(6)
    array([9.])
    """

    name: ClassVar[str] = "linear"
    weights: FloatArray
    bias: FloatArray

    @classmethod
    def fit(cls, inputs: FloatArray, targets: FloatArray) -> "Linear":
        """Fit to inputs (rows, latents) and targets (rows)."""
        from sklearn.linear_model import LinearRegression

        model = LinearRegression().fit(inputs, targets)
        return cls(model.coef_, np.asarray(model.intercept_))

    def __call__(self, inputs: FloatArray) -> FloatArray:
        return inputs @ self.weights + self.bias


@dataclass(frozen=True, eq=False)
class Network:
    """A perceptron with one hidden layer. It predicts one of `values`, or without them a number."""

    name: ClassVar[str] = "mlp"
    hidden_weights: FloatArray
    hidden_bias: FloatArray
    weights: FloatArray
    bias: FloatArray
    values: FloatArray

    @classmethod
    def fit(cls, inputs: FloatArray, targets: FloatArray, continuous: bool, seed: int) -> "Network":
        """Fit a classifier, or a regressor to a continuous factor."""
        from sklearn.neural_network import MLPClassifier, MLPRegressor

        # A hundred labels are one step an epoch: at the default rate, training ends far too soon.
        model = (MLPRegressor if continuous else MLPClassifier)(
            hidden_layer_sizes=HIDDEN_UNITS,
            learning_rate_init=0.01,
            max_iter=500,
            random_state=seed % 2**32,
        )
        if continuous:
            values, offset, scale = np.empty(0), targets.mean(), targets.std()
            _fit_quietly(model, inputs, (targets - offset) / scale)
        else:
            (values, classes), offset, scale = np.unique(targets, return_inverse=True), 0, 1
            _fit_quietly(model, inputs, classes)
        weights, bias = model.coefs_[1] * scale, model.intercepts_[1] * scale + offset
        return cls(model.coefs_[0], model.intercepts_[0], weights, bias, values)

    def __call__(self, inputs: FloatArray) -> FloatArray:
        hidden = np.maximum(inputs @ self.hidden_weights + self.hidden_bias, 0)
        outputs = hidden @ self.weights + self.bias
        if not len(self.values):
            return outputs[:, 0]
        if len(self.values) == 2:
            return np.where(outputs[:, 0] > 0, self.values[1], self.values[0])
        return self.values[outputs.argmax(1)]


@dataclass(frozen=True, eq=False)
class Process:
    """The mean of a Gaussian process: b + Σ wᵢ exp(-|(x - pᵢ) / l|² / 2) over its points p."""

    name: ClassVar[str] = "gp"
    points: FloatArray
    length_scales: FloatArray
    weights: FloatArray
    bias: FloatArray

    @classmethod
    def fit(cls, inputs: FloatArray, targets: FloatArray, seed: int) -> "Process":
        """Fit constant x RBF + white noise to standardised inputs, in time linear in the rows."""
        offset, scale = targets.mean(), targets.std()
        normal = (targets - offset) / scale
        fitted = cls.smoothed(inputs, normal, *tuned_kernel(inputs, normal, seed), seed)[0]
        return replace(fitted, weights=fitted.weights * scale, bias=np.asarray(offset))

    @classmethod
    def smoothed(
        cls,
        inputs: FloatArray,
        targets: FloatArray,
        lengths: FloatArray,
        noise: float,
        seed: int,
        points: int | None = None,
    ) -> tuple["Process", FloatArray]:
        """The mean under a given kernel, and for each row the prediction made without that row.

        It is exact up to `points` rows, by default `MOST_POINTS`, and past that goes through so
        many points (Nyström's approximation). `targets` are centred, and may have several columns.
        """
        from sklearn.kernel_approximation import Nystroem

        count = min(len(inputs), points or MOST_POINTS)
        basis = Nystroem(gamma=0.5, n_components=count, random_state=seed % 2**32)
        features = basis.fit_transform(inputs / lengths)
        solving = features @ np.linalg.inv(features.T @ features + noise * np.eye(count))
        coefficients, leverage = solving.T @ targets, np.einsum("ij,ij->i", features, solving)
        left_out = targets - ((targets - features @ coefficients).T / (1 - leverage)).T
        weights, bias = basis.normalization_.T @ coefficients, np.zeros(targets.shape[1:])
        return cls(basis.components_ * lengths, lengths, weights, bias), left_out

    def __call__(self, inputs: FloatArray) -> FloatArray:
        rows, points = inputs / self.length_scales, self.points / self.length_scales
        exponent = rows @ points.T - (rows**2).sum(1)[:, None] / 2 - (points**2).sum(1) / 2
        return np.exp(np.minimum(exponent, 0)) @ self.weights + self.bias


Predictor = Linear | Network | Process


def tuned_kernel(
    inputs: FloatArray, targets: FloatArray, seed: int, firmness: float = 0
) -> tuple[FloatArray, float]:
    """The likeliest length scales and share of noise, on at most `MOST_TUNING_ROWS` rows.

    Inputs and targets are standardised. `firmness` is the precision of a Gaussian prior that holds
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
    tuned = _fit_quietly(model, inputs[some], targets[some]).kernel_
    noise = tuned.k2.noise_level / tuned.k1.k1.constant_value
    return np.atleast_1d(tuned.k1.k2.length_scale), noise


def _fit_quietly(model: Any, inputs: FloatArray, targets: Array) -> Any:
    """A length scale at its bound is an ignored latent, and the epochs are capped on purpose."""

    with quiet_fitting():
        return model.fit(inputs, targets)
