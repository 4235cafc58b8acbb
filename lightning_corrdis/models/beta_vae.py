"""β-VAE."""

from typing import Any

from torch import Tensor

from lightning_corrdis.models.vae import VAE, Latents, not_negative


class BetaVAE(VAE):
    """β·KL (Higgins et al., 2017).

    Args:
        beta: The weight of the KL divergence; 1 is the plain VAE.
    """

    strength_argument = "beta"

    def __init__(self, beta: float = 4.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.beta = not_negative("beta", beta)

    def regularizer(self, latents: Latents) -> dict[str, Tensor]:
        return {"kl": self.beta * latents.kl}
