"""The published methods, each a small change to `VAE` or `Autoencoder`."""

import math
from typing import Any, Literal

import torch
from torch import Tensor, nn

from lightning_corrdis.models.autoencoder import Autoencoder
from lightning_corrdis.models.inputs import in_range, one_of
from lightning_corrdis.models.vae import VAE
from lightning_corrdis.nn import losses
from lightning_corrdis.nn.adversaries import Discriminator
from lightning_corrdis.nn.batches import Latents
from lightning_corrdis.nn.distributions import Gaussian


class BetaVAE(VAE):
    """β·KL (Higgins et al., 2017).

    Args:
        beta: The weight of the KL divergence; 1 is the plain VAE.
    """

    averages_rows = True
    strength_argument = "beta"

    def __init__(self, beta: float = 4.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.beta = in_range("beta", beta)

    def regularizer(self, latents: Latents) -> dict[str, Tensor]:
        return {"kl": self.beta * latents.kl}


class AnnealedVAE(VAE):
    """γ·|KL - C|, with a capacity C that rises linearly from 0 (Burgess et al., 2018).

    Args:
        c_max: The final capacity, in nats.
        gamma: The weight of the distance from the capacity.
        anneal_steps: The step at which the capacity reaches `c_max`.
    """

    strength_argument = "c_max"
    needs_standard_prior = "a prior could meet the capacity by moving away from the codes"

    def __init__(
        self, c_max: float = 25.0, gamma: float = 1000.0, anneal_steps: int = 100_000, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.c_max = in_range("c_max", c_max)
        self.gamma = in_range("gamma", gamma)
        self.anneal_steps = max(in_range("anneal_steps", anneal_steps), 1)

    def regularizer(self, latents: Latents) -> dict[str, Tensor]:
        capacity = self.c_max * (latents.step / self.anneal_steps).clamp(max=1)
        return {"kl": self.gamma * (latents.kl - capacity).abs()}


class BetaTCVAE(VAE):
    """KL + (β - 1)·TC, with the minibatch estimate of total correlation (Chen et al., 2018).

    Args:
        beta: The weight of the total correlation; 1 is the plain VAE.
    """

    strength_argument = "beta"
    needs_standard_prior = "its penalty on total correlation pushes toward a factorised code"

    def __init__(self, beta: float = 4.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.beta = in_range("beta", beta)

    def regularizer(self, latents: Latents) -> dict[str, Tensor]:
        estimate = losses.total_correlation(latents.posterior, latents.z)
        return {"kl": latents.kl, "tc_penalty": (self.beta - 1) * estimate}


class FactorVAE(VAE):
    """KL + γ·TC, with a discriminator's estimate of total correlation (Kim and Mnih, 2018).

    Args:
        gamma: The weight of the total correlation.
        discriminator_width: The size of its six hidden layers.
        discriminator_learning_rate: Its learning rate.
    """

    strength_argument = "gamma"
    needs_standard_prior = "its discriminator pushes toward a factorised code"

    def __init__(
        self,
        gamma: float = 30.0,
        discriminator_width: int = 1000,
        discriminator_learning_rate: float = 1e-4,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.gamma = in_range("gamma", gamma)
        self.discriminator = Discriminator(
            self.latents, discriminator_width, learning_rate=discriminator_learning_rate
        )

    def regularizer(self, latents: Latents) -> dict[str, Tensor]:
        estimate, loss = self.discriminator.contest(latents.z, losses.shuffle_columns(latents.z))
        return {"kl": latents.kl, "tc_penalty": self.gamma * estimate, "discriminator": loss}


class DIPVAE(VAE):
    """KL + λ·Σ off-diagonal² + λ_d·Σ (diagonal - 1)² of a covariance (Kumar et al., 2018).

    Args:
        weight: λ.
        variant: "i" takes the covariance of the means, with λ_d = 10λ. "ii" adds the mean
            variance to it, with λ_d = λ.
    """

    strength_argument = "weight"
    needs_standard_prior = "it pushes the code's covariance toward the identity"

    def __init__(
        self, weight: float = 10.0, variant: Literal["i", "ii"] = "i", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.weight = in_range("weight", weight)
        self.variant = one_of("variant", variant, Literal["i", "ii"])

    def regularizer(self, latents: Latents) -> dict[str, Tensor]:
        matrix = losses.covariance(latents.posterior.mean)
        diagonal, diagonal_weight = matrix.diagonal(), 10 * self.weight
        off_diagonal = matrix - torch.diag_embed(diagonal)
        if self.variant == "ii":
            diagonal = diagonal + latents.posterior.logvar.exp().mean(0)
            diagonal_weight = self.weight
        return {
            "kl": latents.kl,
            "off_diagonal": self.weight * off_diagonal.square().sum(),
            "diagonal": diagonal_weight * (diagonal - 1).square().sum(),
        }

    @property
    def protocol(self) -> dict[str, Any]:
        return super().protocol | {"method": f"{type(self).__name__}-{self.variant.upper()}"}


class HFSVAE(VAE):
    """β·KL + γ·Σ H(i, j), which asks only that the support factorise (Roth et al., 2023).

    Args:
        gamma: The weight of the Hausdorff distances between posterior means.
        beta: The weight of the KL divergence. With 0, nothing keeps the encoder from passing
            what it knows through the variances, which are neither penalised nor scored.
        latent_pairs: How many pairs of latents are drawn at each step.
    """

    strength_argument = "gamma"

    def __init__(
        self, gamma: float = 10.0, beta: float = 1.0, latent_pairs: int = 25, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        in_range("latents", self.latents, 2)
        self.gamma, self.beta = in_range("gamma", gamma), in_range("beta", beta)
        self.latent_pairs = in_range("latent_pairs", latent_pairs, 1)

    def regularizer(self, latents: Latents) -> dict[str, Tensor]:
        means = latents.posterior.mean
        pairs = torch.triu_indices(self.latents, self.latents, 1, device=means.device)
        drawn = torch.rand(pairs.shape[1], device=means.device).argsort()[: self.latent_pairs]
        support = losses.hausdorff_support(means, pairs[:, drawn])
        return {"kl": self.beta * latents.kl, "support": self.gamma * support}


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


class QLAE(Autoencoder):
    """An autoencoder whose every latent takes one of a few learned values (Hsu et al., 2023).

    With z the encoder's output, q the nearest value and sg a stopped gradient, the decoder gets
    z + sg(q - z), and the loss adds w·(sg(z) - q)² and w·(z - sg(q))², as means over latents.

    Args:
        levels: How many values each latent has. They start evenly spaced from -0.5 to 0.5.
        weight: w, beside a reconstruction loss that is a mean over pixels, as its authors' is.
        weight_decay: AdamW's, for the networks' weights but not for biases or the values.
    """

    averages_rows = True
    strength_argument = "weight_decay"
    latent_scale = 0.3

    def __init__(
        self, levels: int = 10, weight: float = 0.01, weight_decay: float = 0.1, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        in_range("levels", levels, 2, 1_024)
        self.codebook = nn.Parameter(torch.linspace(-0.5, 0.5, levels).repeat(self.latents, 1))
        self.weight = in_range("weight", weight)
        self.weight_decay = in_range("weight_decay", weight_decay)

    def nearest(self, encoded: Tensor) -> Tensor:
        """Each latent's nearest value (batch, latents). Only the codebook gets its gradient."""
        chosen = (encoded[..., None] - self.codebook).abs().argmin(-1)
        return self.codebook.T.gather(0, chosen)

    def bottleneck(self, encoded: Tensor) -> Tensor:
        # In this order no rounding error splits one value into several.
        return self.nearest(encoded).detach() + (encoded - encoded.detach())

    def regularizer(self, latents: Latents) -> dict[str, Tensor]:
        encoded = latents.posterior.mean
        nearest = self.nearest(encoded)
        # Our reconstruction loss is a sum over pixels, scaled to 64 px.
        summed = self.shape[0] * (losses.PAPER_PIXELS if len(self.shape) > 1 else 1)
        return {
            "quantisation": self.weight * summed * (encoded.detach() - nearest).square().mean(),
            "commitment": self.weight * summed * (encoded - nearest.detach()).square().mean(),
        }

    def parameter_groups(self) -> list[dict[str, Any]]:
        groups: dict[bool, list[nn.Parameter]] = {True: [], False: []}
        own, *adversaries = super().parameter_groups()
        for parameter in own["params"]:
            groups[parameter.ndim > 1 and parameter is not self.codebook].append(parameter)
        decay = {"weight_decay": self.weight_decay, "decoupled_weight_decay": True}
        return [
            {"params": groups[True], **decay},
            {"params": groups[False], "weight_decay": 0.0},
            *adversaries,
        ]
