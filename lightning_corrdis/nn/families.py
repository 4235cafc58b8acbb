"""Learned distributions over a code: a VAE's priors, and a CVAE's prior and posterior."""

from typing import Any, Literal, get_args

import torch
import zuko
from torch import Tensor, nn
from torch.distributions import Distribution, MultivariateNormal

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.nn.distributions import Code, Diagonal, Flow, Gaussian, Mixture

FamilyName = Literal["gaussian", "mixture", "flow"]
PriorName = Literal["standard", "gaussian", "mixture", "flow", "conditional"]
Prior = Gaussian | Distribution | None
"""Diagonal Gaussians, any distribution with a `log_prob`, or None for the standard normal."""

_PRIOR_COMPONENTS, _PRIOR_HIDDEN = 10, (64, 64)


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
    raise CorrdisError(f"unknown prior {name!r}: choose from {', '.join(get_args(PriorName))}")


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
        if name not in get_args(FamilyName):
            raise CorrdisError(f"unknown family {name!r}: choose gaussian, mixture or flow")
        self.name, self.width = name, width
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
        if features.shape[1:] != (self.width,):
            raise CorrdisError(
                f"a prior or recognition network returned the shape {tuple(features.shape)}: "
                f"return {self.width} features for each row, the last size in hidden"
            )
        features = features.float()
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
