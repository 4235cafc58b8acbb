"""The models, and the bases from which a new method derives."""

from lightning_corrdis.models.autoencoder import Autoencoder
from lightning_corrdis.models.conditional_mi import ConditionalMI
from lightning_corrdis.models.cvae import CVAE
from lightning_corrdis.models.methods import (
    DIPVAE,
    HFSVAE,
    QLAE,
    AdaGVAE,
    AdaMLVAE,
    AnnealedVAE,
    BetaTCVAE,
    BetaVAE,
    FactorVAE,
)
from lightning_corrdis.models.model import Model
from lightning_corrdis.models.optimizing import OneCycle
from lightning_corrdis.models.vae import VAE
from lightning_corrdis.nn.adversaries import Adversary, Discriminator
from lightning_corrdis.nn.batches import Latents
from lightning_corrdis.nn.distributions import Gaussian

load_model = Model.load_from_checkpoint

__all__ = [
    "CVAE",
    "DIPVAE",
    "HFSVAE",
    "QLAE",
    "VAE",
    "AdaGVAE",
    "AdaMLVAE",
    "Adversary",
    "AnnealedVAE",
    "Autoencoder",
    "BetaTCVAE",
    "BetaVAE",
    "ConditionalMI",
    "Discriminator",
    "FactorVAE",
    "Gaussian",
    "Latents",
    "Model",
    "OneCycle",
    "load_model",
]
