"""Diagonal Gaussians, the posterior of a VAE."""

import math
from typing import NamedTuple

from torch import Tensor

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

    def sample(self, noise: Tensor) -> Tensor:
        """The reparameterised draw for standard normal `noise`."""
        return self.mean + (self.logvar / 2).exp() * noise

    def log_density(self, z: Tensor) -> Tensor:
        """log q(z), for each latent."""
        squares = (z - self.mean).square() * (-self.logvar).exp()
        return -(squares + self.logvar + math.log(2 * math.pi)) / 2

    def kl(self, other: "Gaussian | None" = None) -> Tensor:
        """KL(self ‖ other) for each latent; to the standard normal by default.

        >>> import torch
        >>> Gaussian(torch.tensor([2.0]), torch.tensor([0.0])).kl()
        tensor([2.])
        """
        if other is None:
            return (self.mean.square() + self.logvar.exp() - self.logvar - 1) / 2
        ratio = self.logvar - other.logvar
        squares = (self.mean - other.mean).square() * (-other.logvar).exp()
        return (squares + ratio.exp() - ratio - 1) / 2
