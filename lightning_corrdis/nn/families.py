"""The families of distributions over a code, of which every learned prior and posterior is one."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import torch
import zuko
from torch import Tensor, nn
from torch.distributions import MultivariateNormal

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.nn.gaussians import Gaussian

FamilyName = Literal["gaussian", "mixture", "flow"]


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


class FullGaussian(nn.Module):
    """N(μ, LLᵀ), with a learned mean and Cholesky factor."""

    def __init__(self, latents: int) -> None:
        super().__init__()
        self.mean = nn.Parameter(torch.zeros(latents))
        self.factor = nn.Parameter(torch.zeros(latents, latents))
        """L below the diagonal, and its logarithm on it."""

    def forward(self, context: Tensor | None = None) -> MultivariateNormal:
        lower = self.factor.tril(-1) + self.factor.diagonal().exp().diag_embed()
        return MultivariateNormal(self.mean, scale_tril=lower, validate_args=False)


class Family(nn.Module):
    """From features (batch, width) to a distribution over the code for each row.

    Args:
        name: The family.
        latents: The size of the code.
        width: The number of features.
        components: The number of a mixture's Gaussians.
    """

    def __init__(self, name: FamilyName, latents: int, width: int, components: int = 5) -> None:
        super().__init__()
        if name not in get_args(FamilyName):
            raise CorrdisError(f"unknown family {name!r}: choose gaussian, mixture or flow")
        self.name, self.width = name, width
        if name == "mixture":
            self.mixture = gaussian_mixture(latents, width, components, hidden_features=())
        else:
            self.frame = nn.Linear(width, 2 * latents)
        if name == "flow":
            # Coupling layers, which are as quick to sample from as to evaluate.
            self.flow = spline_flow(latents, width, passes=2)

    def forward(self, features: Tensor) -> Code:
        if features.shape[1:] != (self.width,):
            raise CorrdisError(
                f"a prior or recognition network returned the shape {tuple(features.shape)}: "
                f"return {self.width} features for each row, the last size in hidden"
            )
        if self.name == "mixture":
            mixture = self.mixture(features)
            mean, scale = (p.transpose(0, 1) for p in (mixture.base.mean, mixture.base.stddev))
            return Mixture(Gaussian.bounded(mean, 2 * scale.log()), mixture.logits.log_softmax(1).T)
        frame = Gaussian.bounded(*self.frame(features).chunk(2, -1))
        return Flow(self.flow(features), frame) if self.name == "flow" else Diagonal(frame)


def sample(code: Code, noise: Tensor) -> Tensor:
    """Plain draws (samples, batch, latents): one component's for each sample and row."""
    z, log_weights = code.draw(noise)
    chosen = torch.multinomial(log_weights[:, 0].T.exp(), len(noise), replacement=True).T
    return z.take_along_dim(chosen[None, :, :, None], 0)[0]


def gaussian_mixture(latents: int, context: int, components: int, **options: Any) -> Any:
    """A mixture of diagonal Gaussians, given `context` features; with 0, a fixed one."""
    return zuko.mixtures.GMM(latents, context, components, covariance_type="diagonal", **options)


def spline_flow(latents: int, context: int, **options: Any) -> nn.Module:
    """A neural spline flow, given `context` features, that starts as the standard normal."""
    flow = zuko.flows.NSF(latents, context, transforms=2, **options)
    for transform in flow.transform.transforms:
        zero_output(transform)
    return flow


def zero_output(module: nn.Module) -> None:
    """Zero a network's last layer, which makes one of zuko's transforms the identity."""
    layers = [layer for layer in module.modules() if isinstance(layer, nn.Linear | zuko.nn.Linear)]
    for parameter in (layers[-1] if layers else module).parameters():
        nn.init.zeros_(parameter)
