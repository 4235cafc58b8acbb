"""AnnealedVAE."""

from typing import Any

from torch import Tensor

from lightning_corrdis.models.vae import VAE, Latents, not_negative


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
        self.c_max = not_negative("c_max", c_max)
        self.gamma = not_negative("gamma", gamma)
        self.anneal_steps = max(not_negative("anneal_steps", anneal_steps), 1)

    def regularizer(self, latents: Latents) -> dict[str, Tensor]:
        capacity = self.c_max * (latents.step / self.anneal_steps).clamp(max=1)
        return {"kl": self.gamma * (latents.kl - capacity).abs()}
