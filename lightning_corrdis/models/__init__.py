"""The models: one short file for each method."""

from lightning_corrdis.models.ada_gvae import AdaGVAE, AdaMLVAE
from lightning_corrdis.models.annealed_vae import AnnealedVAE
from lightning_corrdis.models.autoencoder import Autoencoder
from lightning_corrdis.models.beta_tcvae import BetaTCVAE
from lightning_corrdis.models.beta_vae import BetaVAE
from lightning_corrdis.models.cvae import CVAE
from lightning_corrdis.models.dip_vae import DIPVAE
from lightning_corrdis.models.factor_vae import FactorVAE
from lightning_corrdis.models.hfs_vae import HFSVAE
from lightning_corrdis.models.latents import Latents
from lightning_corrdis.models.model import Model
from lightning_corrdis.models.qlae import QLAE
from lightning_corrdis.models.vae import VAE
from lightning_corrdis.nn.gaussians import Gaussian

load_model = Model.load_from_checkpoint

__all__ = [
    "CVAE",
    "DIPVAE",
    "HFSVAE",
    "QLAE",
    "VAE",
    "AdaGVAE",
    "AdaMLVAE",
    "AnnealedVAE",
    "Autoencoder",
    "BetaTCVAE",
    "BetaVAE",
    "FactorVAE",
    "Gaussian",
    "Latents",
    "Model",
    "load_model",
]
