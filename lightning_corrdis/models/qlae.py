"""The quantised-latent autoencoder."""

from typing import Any

import torch
from torch import Tensor, nn

from lightning_corrdis.models.autoencoder import Autoencoder
from lightning_corrdis.models.inputs import in_range
from lightning_corrdis.nn.batches import Latents
from lightning_corrdis.nn.losses import PAPER_PIXELS

MOST_LEVELS = 1_024


class QLAE(Autoencoder):
    """An autoencoder whose every latent takes one of a few learned values (Hsu et al., 2023).

    With z the encoder's output, q the nearest value and sg a stopped gradient, the decoder gets
    z + sg(q - z), and the loss adds w·(sg(z) - q)² and w·(z - sg(q))², as means over latents.

    Args:
        levels: How many values each latent has. They start evenly spaced from -0.5 to 0.5.
        weight: w, beside a reconstruction loss that is a mean over pixels, as its authors' is.
        weight_decay: AdamW's, for the networks' weights but not for biases or the values.
    """

    strength_argument = "weight_decay"
    latent_scale = 0.3

    def __init__(
        self, levels: int = 10, weight: float = 0.01, weight_decay: float = 0.1, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        in_range("levels", levels, 2, MOST_LEVELS)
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
        summed = self.shape[0] * (PAPER_PIXELS if len(self.shape) > 1 else 1)
        return {
            "quantisation": self.weight * summed * (encoded.detach() - nearest).square().mean(),
            "commitment": self.weight * summed * (encoded - nearest.detach()).square().mean(),
        }

    def parameter_groups(self) -> list[dict[str, Any]]:
        groups: dict[bool, list[nn.Parameter]] = {True: [], False: []}
        for parameter in self.parameters():
            groups[parameter.ndim > 1 and parameter is not self.codebook].append(parameter)
        decay = {"weight_decay": self.weight_decay, "decoupled_weight_decay": True}
        return [{"params": groups[True], **decay}, {"params": groups[False], "weight_decay": 0.0}]
