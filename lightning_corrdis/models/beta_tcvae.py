"""β-TCVAE."""

from typing import Any

from torch import Tensor

from lightning_corrdis.models.vae import VAE, Latents, not_negative
from lightning_corrdis.nn.losses import total_correlation


class BetaTCVAE(VAE):
    """KL + (β - 1)·TC, with the minibatch estimate of total correlation (Chen et al., 2018).

    Args:
        beta: The weight of the total correlation; 1 is the plain VAE.
    """

    strength_argument = "beta"
    needs_standard_prior = "its penalty on total correlation pushes toward a factorised code"

    def __init__(self, beta: float = 4.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.beta = not_negative("beta", beta)

    def regularizer(self, latents: Latents) -> dict[str, Tensor]:
        estimate = total_correlation(latents.posterior, latents.z)
        return {"kl": latents.kl, "tc_penalty": (self.beta - 1) * estimate}
