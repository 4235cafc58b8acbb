"""Distributions as plain tensors, and the learned priors and posteriors that give them.

`Gaussian` and `Bernoulli` work value by value. A `Code` is a distribution over whole vectors.
`torch.compile` and `vmap` can pass through all of them.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import torch
import zuko
from torch import Tensor, nn
from torch.distributions import Distribution, MultivariateNormal
from torch.nn.functional import softplus

from lightning_corrdis.errors import CorrdisError

LikelihoodName = Literal["bernoulli", "gaussian"]
FamilyName = Literal["gaussian", "mixture", "flow"]
PriorName = Literal["standard", "gaussian", "mixture", "flow", "conditional"]
_PRIOR_COMPONENTS, _PRIOR_HIDDEN = 10, (64, 64)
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
Prior = Gaussian | Distribution | None
"""Diagonal Gaussians, any distribution with a `log_prob`, or None for the standard normal."""


def sample_code(code: Code, noise: Tensor) -> Tensor:
    """Plain draws (samples, batch, latents): one component's for each sample and row."""
    z, log_weights = code.draw(noise)
    chosen = torch.multinomial(log_weights[:, 0].T.exp(), len(noise), replacement=True).T
    return z.take_along_dim(chosen[None, :, :, None], 0)[0]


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


class ConditionalGaussian(nn.Module):
    """A diagonal Gaussian for each combination of observed labels (Khemakhem et al., 2020)."""

    def __init__(self, latents: int, context_size: int) -> None:
        super().__init__()
        if not context_size:
            raise CorrdisError(
                "the conditional prior needs labels: name the factors that it sees, as in "
                "--data.observed [object_size,azimuth] (in Python, also pass context_size)"
            )
        self.context_size = context_size
        self.network = zuko.nn.MLP(context_size, 2 * latents, _PRIOR_HIDDEN)
        _zero_output(self.network)

    def forward(self, context: Tensor | None) -> Gaussian:
        if context is None or context.shape[-1] != self.context_size:
            raise CorrdisError(
                f"the conditional prior needs one-hot labels, {self.context_size} wide: give them "
                "as observed factors, as a batch's y, or as sample's context, or set context_size"
            )
        return Gaussian(*self.network(context).chunk(2, -1))


def build_prior(name: PriorName, latents: int, context_size: int) -> nn.Module | None:
    """The module that maps a context to a VAE's prior. Each starts near the standard normal."""
    match name:
        case "standard":
            return None
        case "gaussian":
            return FullGaussian(latents)
        case "mixture":
            mixture = zuko.mixtures.GMM(latents, 0, _PRIOR_COMPONENTS, covariance_type="diagonal")
            logits, means, log_scales = mixture.phi
            nn.init.zeros_(logits)
            nn.init.normal_(means, std=0.3)
            nn.init.zeros_(log_scales)
            return mixture
        case "flow":
            return _spline_flow(latents, 0, hidden_features=_PRIOR_HIDDEN)
        case "conditional":
            return ConditionalGaussian(latents, context_size)


def divergence(posterior: Gaussian, z: Tensor, prior: Prior) -> Tensor:
    """KL(posterior ‖ prior) of each row: exact for Gaussians, and else -H(q) - log p(z) at z."""
    if prior is None or isinstance(prior, Gaussian):
        return posterior.kl(prior).sum(-1)
    entropy = posterior.entropy().sum(-1)
    if not isinstance(prior, MultivariateNormal):
        return -entropy - prior.log_prob(z)
    identity = torch.eye(z.shape[-1], device=z.device)
    whitening = torch.linalg.solve_triangular(prior.scale_tril, identity, upper=False)
    spread = (whitening.square().sum(-2) * posterior.logvar.exp()).sum(-1) / 2
    return spread - entropy - prior.log_prob(posterior.mean)


class Family(nn.Module):
    """From features (batch, width) to a distribution over the code for each row, in fp32."""

    def __init__(self, name: FamilyName, latents: int, width: int, components: int = 5) -> None:
        super().__init__()
        self.name = name
        if name == "mixture":
            self.mixture = zuko.mixtures.GMM(
                latents, width, components, covariance_type="diagonal", hidden_features=()
            )
        else:
            self.frame = nn.Linear(width, 2 * latents)
        if name == "flow":
            # Coupling layers, which are as quick to sample from as to evaluate.
            self.flow = _spline_flow(latents, width, passes=2)

    def forward(self, features: Tensor) -> Code:
        features = features.flatten(1).float()
        with torch.autocast(features.device.type, enabled=False):
            if self.name != "mixture":
                frame = Gaussian.bounded(*self.frame(features).chunk(2, -1))
                return Flow(self.flow(features), frame) if self.name == "flow" else Diagonal(frame)
            mixture = self.mixture(features)
            mean, scale = (p.transpose(0, 1) for p in (mixture.base.mean, mixture.base.stddev))
            return Mixture(Gaussian.bounded(mean, 2 * scale.log()), mixture.logits.log_softmax(1).T)


def _spline_flow(latents: int, context: int, **options: Any) -> nn.Module:
    """A neural spline flow, given `context` features, that starts as the standard normal."""
    flow = zuko.flows.NSF(latents, context, transforms=2, **options)
    for transform in flow.transform.transforms:
        _zero_output(transform)
    return flow


def _zero_output(module: nn.Module) -> None:
    """Zero a network's last layer, which makes one of zuko's transforms the identity."""
    layers = [layer for layer in module.modules() if isinstance(layer, nn.Linear | zuko.nn.Linear)]
    for parameter in (layers[-1] if layers else module).parameters():
        nn.init.zeros_(parameter)
