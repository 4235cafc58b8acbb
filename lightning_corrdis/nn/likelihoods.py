"""Likelihoods of an observation, value by value, given what a network outputs."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn.functional import softplus

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.nn.gaussians import Gaussian
from lightning_corrdis.nn.modes import is_mapped

LikelihoodName = Literal["bernoulli", "gaussian"]


class Bernoulli:
    """For values in [0, 1], from outputs (..., 1, values): the logits."""

    outputs = 1

    def log_density(self, output: Tensor, y: Tensor) -> Tensor:
        return output[..., 0, :] * y - softplus(output[..., 0, :])

    def mean(self, output: Tensor) -> Tensor:
        return self.mean_of(output[..., 0, :])

    def sample(self, output: Tensor) -> Tensor:
        return torch.bernoulli(self.mean(output))

    def loss(self, logits: Tensor, y: Tensor) -> Tensor:
        """-log p(y), summed over values and averaged over rows, from logits in the shape of y."""
        if torch.compiler.is_compiling() or is_mapped(logits, y):
            return (softplus(logits) - logits * y).sum() / len(y)
        return _CrossEntropy.apply(logits, y) / len(y)

    def mean_of(self, logits: Tensor) -> Tensor:
        """The mean, from logits in the shape of y."""
        return logits.sigmoid()

    @property
    def protocol(self) -> dict[str, Any]:
        """Nothing, because a record that names no likelihood has this one."""
        return {}


class _CrossEntropy(torch.autograd.Function):
    """Summed binary cross-entropy of logits, in half as many passes over the pixels as torch's."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor) -> Tensor:
        ctx.save_for_backward(logits, targets)
        return softplus(logits).addcmul_(logits, targets, value=-1).sum()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None]:
        logits, targets = ctx.saved_tensors
        for_targets = -gradient * logits if ctx.needs_input_grad[1] else None
        return (logits.sigmoid() - targets).mul_(gradient), for_targets


class Normal:
    """For any real values, from outputs (..., 2, values): the means, then the log-variances."""

    outputs = 2

    def log_density(self, output: Tensor, y: Tensor) -> Tensor:
        return self._gaussian(output).log_density(y)

    def mean(self, output: Tensor) -> Tensor:
        return output[..., 0, :]

    def sample(self, output: Tensor) -> Tensor:
        return self._gaussian(output).sample(torch.randn_like(self.mean(output)))

    def _gaussian(self, output: Tensor) -> Gaussian:
        # A value that never varies would drive its variance to 0, and its density without bound.
        return Gaussian(output[..., 0, :], output[..., 1, :].clamp(-14, 14))


@dataclass(frozen=True)
class FixedNormal:
    """For any real values, from their means, with one standard deviation that is given."""

    std: float

    def loss(self, means: Tensor, y: Tensor) -> Tensor:
        """-log p(y), summed over values and averaged over rows."""
        logvar = means.new_full((), 2 * math.log(self.std))
        return -Gaussian(means, logvar).log_density(y).sum() / len(y)

    def mean_of(self, means: Tensor) -> Tensor:
        return means

    @property
    def protocol(self) -> dict[str, Any]:
        return {"likelihood": "gaussian", "noise_std": self.std}


LIKELIHOODS: dict[str, Bernoulli | Normal] = {"bernoulli": Bernoulli(), "gaussian": Normal()}


def find_likelihood(name: str) -> Bernoulli | Normal:
    """The likelihood of that name."""
    if name not in LIKELIHOODS:
        raise CorrdisError(f"unknown likelihood {name!r}: choose bernoulli or gaussian")
    return LIKELIHOODS[name]


def reconstruction_likelihood(name: str, noise_std: float, images: bool) -> Bernoulli | FixedNormal:
    """An autoencoder's likelihood. What is no image is not bounded, and so always Gaussian."""
    if not 0 < noise_std < math.inf:
        raise CorrdisError(f"noise_std is {noise_std}: give a number above 0")
    named = find_likelihood(name)
    return named if isinstance(named, Bernoulli) and images else FixedNormal(noise_std)
