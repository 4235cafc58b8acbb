"""FactorVAE."""

import itertools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, linear, softplus

from lightning_corrdis.models.vae import VAE, Latents, not_negative
from lightning_corrdis.nn.losses import shuffle_columns


class Discriminator(nn.Module):
    """Six dense layers that tell codes from codes whose columns were shuffled."""

    def __init__(self, latents: int, width: int) -> None:
        super().__init__()
        sizes = itertools.pairwise([latents, *[width] * 6, 2])
        self.layers = nn.ModuleList(itertools.starmap(nn.Linear, sizes))
        for name, parameter in self.named_parameters():
            (nn.init.zeros_ if name.endswith("bias") else nn.init.xavier_uniform_)(parameter)

    def forward(self, z: Tensor, frozen: bool = False) -> Tensor:
        """logit_joint - logit_shuffled (batch). Where `frozen`, no gradient reaches the weights."""
        for depth, layer in enumerate(self.layers):
            weight, bias = (p.detach() if frozen else p for p in layer.parameters())
            z = linear(leaky_relu(z, 0.2) if depth else z, weight, bias)
        return z[:, 0] - z[:, 1]


class FactorVAE(VAE):
    """KL + γ·TC, with a discriminator's estimate of total correlation (Kim and Mnih, 2018).

    One optimiser trains both networks. The VAE's term sees the discriminator frozen, and the
    discriminator's term sees the codes detached, so neither loss moves the other's network.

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
        self.gamma = not_negative("gamma", gamma)
        self.discriminator = Discriminator(self.latents, discriminator_width)
        self.discriminator_learning_rate = discriminator_learning_rate

    def regularizer(self, latents: Latents) -> dict[str, Tensor]:
        z = latents.z.detach()
        joint, shuffled = self.discriminator(torch.cat([z, shuffle_columns(z)])).chunk(2)
        return {
            "kl": latents.kl,
            "tc_penalty": self.gamma * self.discriminator(latents.z, frozen=True).mean(),
            "discriminator": (softplus(-joint).mean() + softplus(shuffled).mean()) / 2,
        }

    def parameter_groups(self) -> list[dict[str, Any]]:
        others = [p for name, p in self.named_parameters() if not name.startswith("discriminator.")]
        own = list(self.discriminator.parameters())
        return [
            {"params": others},
            {"params": own, "lr": self.discriminator_learning_rate, "betas": (0.5, 0.9)},
        ]
