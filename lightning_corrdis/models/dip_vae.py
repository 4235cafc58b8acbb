"""DIP-VAE-I and DIP-VAE-II."""

from typing import Any, Literal

import torch
from torch import Tensor

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.models.vae import VAE, Latents, not_negative
from lightning_corrdis.nn.losses import covariance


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
        if variant not in ("i", "ii"):
            raise CorrdisError(f"unknown variant {variant!r}: choose i or ii")
        self.weight, self.variant = not_negative("weight", weight), variant

    def regularizer(self, latents: Latents) -> dict[str, Tensor]:
        matrix = covariance(latents.posterior.mean)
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
