"""Distributions as plain tensors, which `torch.compile` and `vmap` can pass through.

`Gaussian` and `Bernoulli` work value by value. A `Code` is a distribution over whole vectors.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import torch
import zuko
from torch import Tensor
from torch.nn.functional import softplus

LikelihoodName = Literal["bernoulli", "gaussian"]
LIKELIHOODS = get_args(LikelihoodName)
_LOGVAR_RANGE = (-30.0, 20.0)
"""Wide enough for any trained model, and narrow enough that every loss stays finite in fp32."""


class Gaussian(NamedTuple):
    """Diagonal Gaussians (..., latents)."""

    mean: Tensor
    logvar: Tensor

    @staticmethod
    def bounded(mean: Tensor, logvar: Tensor) -> "Gaussian":
        """A network's output, with log-variances at which every loss stays finite."""
        return Gaussian(mean, logvar.clamp(*_LOGVAR_RANGE))

    def entropy(self) -> Tensor:
        """H(q), for each latent."""
        return (self.logvar + math.log(2 * math.pi * math.e)) / 2

    def sample(self, noise: Tensor | None = None) -> Tensor:
        """The reparameterised draw for standard normal `noise`; by default, for fresh noise."""
        noise = torch.randn_like(self.mean) if noise is None else noise
        return self.mean + (self.logvar / 2).exp() * noise

    def log_density(self, z: Tensor) -> Tensor:
        """log q(z), for each latent."""
        squares = (z - self.mean).square() * (-self.logvar).exp()
        return -(squares + self.logvar + math.log(2 * math.pi)) / 2

    def kl(self, other: "Gaussian | None" = None) -> Tensor:
        """KL(self ‖ other) for each latent; to the standard normal by default.

        >>> Gaussian(torch.tensor([2.0]), torch.tensor([0.0])).kl()
        tensor([2.])
        """
        if other is None:
            return (self.mean.square() + self.logvar.exp() - self.logvar - 1) / 2
        ratio = self.logvar - other.logvar
        squares = (self.mean - other.mean).square() * (-other.logvar).exp()
        return (squares + ratio.exp() - ratio - 1) / 2


class Bernoulli(NamedTuple):
    """For values in [0, 1]."""

    logits: Tensor

    @property
    def mean(self) -> Tensor:
        return self.logits.sigmoid()

    def sample(self) -> Tensor:
        return torch.bernoulli(self.mean)

    def log_density(self, y: Tensor) -> Tensor:
        return self.logits * y - softplus(self.logits)


@dataclass(frozen=True)
class Diagonal:
    """A diagonal Gaussian for each row of a batch."""

    gaussian: Gaussian

    def draw(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Reparameterised draws from each component, so that E[f] ≈ mean of Σ weight·f(z).

        Args:
            noise: Standard normal (samples, batch, latents).

        Returns:
            The draws (components, samples, batch, latents), and the components' log-weights
            (components, 1, batch).
        """
        return self.gaussian.sample(noise)[None], noise.new_zeros(1, 1, noise.shape[1])

    def log_prob(self, z: Tensor) -> Tensor:
        """The log-density (..., batch) of codes (..., batch, latents)."""
        return self.gaussian.log_density(z).sum(-1)


@dataclass(frozen=True)
class Mixture:
    """A mixture of diagonal Gaussians (components, batch, latents) for each row of a batch."""

    components: Gaussian
    log_weights: Tensor

    def draw(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        each = Gaussian(*(part[:, None] for part in self.components))
        return each.sample(noise), self.log_weights[:, None]

    def log_prob(self, z: Tensor) -> Tensor:
        each = self.components.log_density(z.unsqueeze(-3)).sum(-1)
        return (each + self.log_weights).logsumexp(-2)


@dataclass(frozen=True)
class Flow:
    """A flow that is then scaled and shifted, because its splines act on [-5, 5] only."""

    flow: zuko.distributions.NormalizingFlow
    frame: Gaussian

    def draw(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        return Diagonal(self.frame).draw(self.flow.transform.inv(noise))

    def log_prob(self, z: Tensor) -> Tensor:
        standard = (z - self.frame.mean) * (-self.frame.logvar / 2).exp()
        return self.flow.log_prob(standard) - self.frame.logvar.sum(-1) / 2


Code = Diagonal | Mixture | Flow


def sample_code(code: Code, noise: Tensor) -> Tensor:
    """Plain draws (samples, batch, latents): one component's for each sample and row."""
    z, log_weights = code.draw(noise)
    chosen = torch.multinomial(log_weights[:, 0].T.exp(), len(noise), replacement=True).T
    return z.take_along_dim(chosen[None, :, :, None], 0)[0]
