"""Choose a VAE's prior by name from the families, and measure the divergence to it."""

from typing import Literal, get_args

import torch
import zuko
from torch import Tensor, nn
from torch.distributions import Distribution, MultivariateNormal

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.nn.families import FullGaussian, gaussian_mixture, spline_flow, zero_output
from lightning_corrdis.nn.gaussians import Gaussian

PriorName = Literal["standard", "gaussian", "mixture", "flow", "conditional"]
Prior = Gaussian | Distribution | None
"""Diagonal Gaussians, any distribution with a `log_prob`, or None for the standard normal."""

_COMPONENTS = 10
_HIDDEN = (64, 64)


class GivenLabels(nn.Module):
    """A diagonal Gaussian for each combination of observed labels (Khemakhem et al., 2020)."""

    def __init__(self, latents: int, context_size: int) -> None:
        super().__init__()
        self.network = zuko.nn.MLP(context_size, 2 * latents, _HIDDEN)
        zero_output(self.network)

    def forward(self, context: Tensor) -> Gaussian:
        return Gaussian(*self.network(context).chunk(2, -1))


def build_prior(name: PriorName, latents: int, context_size: int) -> nn.Module | None:
    """The module that maps a context to the named prior. Each starts near the standard normal."""
    if name not in get_args(PriorName):
        raise CorrdisError(f"unknown prior {name!r}: choose from {', '.join(get_args(PriorName))}")
    if name == "gaussian":
        return FullGaussian(latents)
    if name == "mixture":
        mixture = gaussian_mixture(latents, 0, _COMPONENTS)
        logits, means, log_scales = mixture.phi
        nn.init.zeros_(logits)
        nn.init.normal_(means, std=0.3)
        nn.init.zeros_(log_scales)
        return mixture
    if name == "flow":
        return spline_flow(latents, 0, hidden_features=_HIDDEN)
    if name == "conditional" and not context_size:
        raise CorrdisError(
            "the conditional prior needs labels: name the factors that it sees, as in "
            "--data.observed [object_size,azimuth] (in Python, also pass context_size)"
        )
    return GivenLabels(latents, context_size) if name == "conditional" else None


def divergence(posterior: Gaussian, z: Tensor, prior: Prior) -> Tensor:
    """KL(posterior ‖ prior) of each row: exact for Gaussians, and otherwise -H(q) - log p(z).

    Args:
        posterior: (batch, latents).
        z: One draw from it.
        prior: One for all rows, or one for each.
    """
    if prior is None or isinstance(prior, Gaussian):
        return posterior.kl(prior).sum(-1)
    entropy = posterior.entropy().sum(-1)
    if not isinstance(prior, MultivariateNormal):
        return -entropy - prior.log_prob(z)
    identity = torch.eye(z.shape[-1], device=z.device)
    whitening = torch.linalg.solve_triangular(prior.scale_tril, identity, upper=False)
    spread = (whitening.square().sum(-2) * posterior.logvar.exp()).sum(-1) / 2
    return spread - entropy - prior.log_prob(posterior.mean)
