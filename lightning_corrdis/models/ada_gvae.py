"""Ada-GVAE and Ada-ML-VAE, which learn from pairs of images that share some factors."""

import math
from typing import Any

import torch

from lightning_corrdis.models.regularizers import BetaVAE
from lightning_corrdis.nn.distributions import Gaussian


class AdaGVAE(BetaVAE):
    """A β-VAE that averages the latents which a pair seems to share (Locatello et al., 2020).

    A latent is shared where δ = KL(q1 ‖ q2) lies below (max δ + min δ) / 2.

    Args:
        beta: The weight of the KL divergence.
        symmetric: Take δ as the mean of both directions, as some other libraries do.
    """

    paired = True

    def __init__(self, beta: float = 1.0, symmetric: bool = False, **kwargs: Any) -> None:
        super().__init__(beta, **kwargs)
        self.symmetric = symmetric

    def aggregate(self, posterior: Gaussian) -> Gaussian:
        mean, logvar = (part.detach().split(1, dim=1) for part in posterior)
        first, second = map(Gaussian, mean, logvar)
        delta = (first.kl(second) + second.kl(first)) / 2 if self.symmetric else first.kl(second)
        shared = delta < (delta.amax(-1, keepdim=True) + delta.amin(-1, keepdim=True)) / 2
        average = self.average(posterior)
        return Gaussian(
            torch.where(shared, average.mean, posterior.mean),
            torch.where(shared, average.logvar, posterior.logvar),
        )

    def average(self, posterior: Gaussian) -> Gaussian:
        """The mean of both views' means and of their variances, as (pairs, 1, latents)."""
        logvar = posterior.logvar.logsumexp(1, keepdim=True) - math.log(2)
        return Gaussian(posterior.mean.mean(1, keepdim=True), logvar)


class AdaMLVAE(AdaGVAE):
    """Ada-GVAE with averages weighted by precision (Locatello et al., 2020)."""

    def average(self, posterior: Gaussian) -> Gaussian:
        """The variance 2·v1·v2 / (v1 + v2), and the mean weighted by 1 / v."""
        log_precision = -posterior.logvar
        mean = (log_precision.softmax(1) * posterior.mean).sum(1, keepdim=True)
        return Gaussian(mean, math.log(2) - log_precision.logsumexp(1, keepdim=True))
