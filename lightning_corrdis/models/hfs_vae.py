"""Hausdorff factorised support."""

from typing import Any

import torch
from torch import Tensor

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.models.vae import VAE, Latents, not_negative
from lightning_corrdis.nn.losses import hausdorff_support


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
        if self.latents < 2 or latent_pairs < 1:
            raise CorrdisError(
                "HFS compares pairs of latents: give latents 2 and latent_pairs 1 or more"
            )
        self.gamma, self.beta = not_negative("gamma", gamma), not_negative("beta", beta)
        self.latent_pairs = latent_pairs

    def regularizer(self, latents: Latents) -> dict[str, Tensor]:
        means = latents.posterior.mean
        pairs = torch.triu_indices(self.latents, self.latents, 1, device=means.device)
        drawn = torch.rand(pairs.shape[1], device=means.device).argsort()[: self.latent_pairs]
        support = hausdorff_support(means, pairs[:, drawn])
        return {"kl": self.beta * latents.kl, "support": self.gamma * support}
