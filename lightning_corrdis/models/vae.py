"""The variational autoencoder that every method here modifies."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.models.model import Model
from lightning_corrdis.models.saving import class_path
from lightning_corrdis.nn import losses, networks
from lightning_corrdis.nn.batches import Batch
from lightning_corrdis.nn.losses import Gaussian
from lightning_corrdis.nn.priors import Prior, PriorName, build_prior, divergence
from lightning_corrdis.nn.ranks import gather, share

MOST_LATENTS = 4096


@dataclass(frozen=True)
class Latents:
    """What a regularizer sees: the whole global batch, in fp32, on any number of devices.

    Attributes:
        posterior: Its `mean` and `logvar` are (batch, latents).
        z: One draw (batch, latents) from it, the one that the decoder gets.
        kl: The KL divergence to the prior, summed over latents and averaged over the batch.
        step: The number of steps taken so far, as a scalar tensor.
    """

    posterior: Gaussian
    z: Tensor
    kl: Tensor
    step: Tensor


class VAE(Model):
    """Reconstruction plus KL (Kingma and Welling, 2014). Override `regularizer` for a new method.

    Args:
        shape: (channels, side, side) of the images. The command line takes it from the data.
        latents: The size of the code.
        encoder: From images to (batch, 2 * latents), means first, or to (means, log-variances).
        decoder: From (batch, latents) to logits in the shape of the images.
        prior: The standard normal; a learned gaussian (full covariance), mixture or flow; or a
            Gaussian that is conditional on the factors in `--data.observed`.
        context_size: The width of the observed labels. The command line takes it from the data.
    """

    paired = False
    """Whether the model needs pairs of images."""
    needs_standard_prior: str | None = None
    """Why the loss allows no other prior, if so."""

    def __init__(
        self,
        shape: tuple[int, int, int] = (3, 64, 64),
        latents: int = 10,
        encoder: nn.Module | None = None,
        decoder: nn.Module | None = None,
        prior: PriorName = "standard",
        context_size: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not 1 <= latents <= MOST_LATENTS:
            raise CorrdisError(f"latents is {latents}: give a number from 1 to {MOST_LATENTS}")
        self.shape, self.latents = tuple(shape), latents
        self.encoder = networks.Encoder(shape, latents) if encoder is None else encoder
        self.decoder = networks.Decoder(shape, latents) if decoder is None else decoder
        self.prior_name = prior if type(self).prior is VAE.prior else "custom"
        if self.needs_standard_prior and self.prior_name != "standard":
            raise CorrdisError(
                f"{type(self).__name__} cannot take a {self.prior_name} prior, because "
                f"{self.needs_standard_prior}: keep the standard prior, or use --model BetaVAE"
            )
        self.context_size = context_size
        self.learned_prior = build_prior(prior, latents, context_size)

    def regularizer(self, latents: Latents) -> dict[str, Tensor]:
        """The named scalar terms that are added to the reconstruction loss."""
        return {"kl": latents.kl}

    def aggregate(self, posterior: Gaussian) -> Gaussian:
        """Combine the posteriors (pairs, 2, latents) of paired images; by default, not at all."""
        return posterior

    def prior(self, context: Tensor | None) -> Prior:
        """p(z), or p(z | context) for the one-hot labels (batch, context_size) of observed factors.

        Return a `Gaussian`, a torch distribution over vectors, or None for the standard normal.
        """
        return None if self.learned_prior is None else self.learned_prior(context)

    def forward(self, batch: Batch, step: Tensor | int = 0) -> dict[str, Tensor]:
        """The terms of the loss. Only the networks run in reduced precision."""
        rank, world = self.ranks
        images = batch.images.flatten(0, -4)
        posterior = self.encode(images)
        with torch.autocast(images.device.type, enabled=False):
            if batch.images.ndim == 5:
                views = Gaussian(*(part.unflatten(0, (-1, 2)) for part in posterior))
                posterior = Gaussian(*(part.flatten(0, 1) for part in self.aggregate(views)))
            noise = torch.randn(len(images) * world, self.latents, device=images.device)
            z = posterior.sample(share(noise, rank, world))
            latents = self._gather(posterior, z, batch.context, step)
            terms = self.regularizer(latents)
        logits = self._logits(z, images)
        reconstruction = losses.reconstruction(logits, images) * losses.resolution_weight(images)
        return {"reconstruction": reconstruction, **terms}

    def _gather(
        self, posterior: Gaussian, z: Tensor, context: Tensor | None, step: Tensor | int
    ) -> Latents:
        mean, logvar, z = gather(torch.cat([*posterior, z], -1), *self.ranks).chunk(3, -1)
        if context is not None:
            context = gather(context.flatten(0, -2), *self.ranks)
        posterior = Gaussian(mean, logvar)
        kl = divergence(posterior, z, self.prior(context)).mean()
        return Latents(posterior, z, kl, torch.as_tensor(step, device=z.device))

    def encode(self, images: Tensor) -> Gaussian:
        """The posteriors (batch, latents) of images (batch, channels, side, side) in [0, 1]."""
        output = self.encoder(images)
        output = output if isinstance(output, Tensor) else torch.cat(tuple(output), -1)
        if output.shape != (len(images), 2 * self.latents):
            raise CorrdisError(
                f"the encoder returned the shape {tuple(output.shape)}: return {self.latents} "
                f"means and {self.latents} log-variances for each image, or set latents"
            )
        return Gaussian.bounded(*output.float().chunk(2, -1))

    def represent(self, images: Tensor) -> Tensor:
        """The codes that are scored: the posterior means."""
        return self.encode(images).mean

    def decode(self, z: Tensor) -> Tensor:
        """The mean images (batch, channels, side, side) in [0, 1] of codes (batch, latents)."""
        return self.decoder(z).float().sigmoid()

    def _logits(self, z: Tensor, images: Tensor) -> Tensor:
        logits = self.decoder(z).float()
        if logits.shape != images.shape:
            raise CorrdisError(
                f"the decoder returned the shape {tuple(logits.shape)} for images of shape "
                f"{tuple(images.shape)}: return one logit for each pixel"
            )
        return logits

    def measure(self, batch: Batch) -> dict[str, Tensor]:
        """The ELBO and its parts, in nats an image and with no weights."""
        posterior = self.encode(batch.images)
        z = posterior.sample(torch.randn_like(posterior.mean))
        reconstruction = losses.reconstruction(self._logits(z, batch.images), batch.images)
        prior = self.prior(batch.context)
        kl = divergence(posterior, z, prior)
        factorised = prior is None or isinstance(prior, Gaussian)
        parts = posterior.kl(prior).unbind(-1) if factorised else ()  # type: ignore[arg-type]
        each = {f"validation/kl_z{i}": part for i, part in enumerate(parts)}
        return each | {
            "validation/elbo": -reconstruction - kl,
            "validation/reconstruction": reconstruction.expand_as(kl),
            "validation/kl": kl,
        }

    @classmethod
    def arguments_for(cls, datamodule: Any) -> dict[str, Any]:
        if not hasattr(datamodule, "population"):
            raise CorrdisError(
                f"{cls.__name__} cannot train on a {type(datamodule).__name__}: "
                "use --data CorrelatedDataModule"
            )
        return {"shape": datamodule.shape, "context_size": datamodule.context_size}

    def check_data(self, datamodule: Any) -> None:
        if self.paired and not getattr(datamodule, "paired", True):
            raise CorrdisError(
                f"{type(self).__name__} learns from pairs of images, but the data are unpaired: "
                "add --data PairedDataModule, or start from --config weak"
            )
        shape = tuple(getattr(datamodule, "shape", self.shape))
        if shape != self.shape and isinstance(self.encoder, networks.Encoder):
            raise CorrdisError(
                f"the model takes images of shape {self.shape} and the data have {shape}: "
                "pass shape=datamodule.shape"
            )
        observed = getattr(datamodule, "context_size", self.context_size)
        if observed and self.prior_name not in ("conditional", "custom"):
            raise CorrdisError(
                f"the {self.prior_name} prior would ignore the observed factors: "
                "add --model.prior conditional, or leave out --data.observed"
            )
        if self.prior_name == "conditional" and observed != self.context_size:
            raise CorrdisError(
                f"the prior takes labels {self.context_size} wide and the data's are {observed}: "
                "give the data observed factors, and pass context_size=datamodule.context_size"
            )

    @property
    def protocol(self) -> dict[str, Any]:
        network = "paper" if self.shape[-1] == networks.PAPER_SIDE else f"{self.shape[-1]} px"
        own = type(self.encoder), type(self.decoder)
        if own != (networks.Encoder, networks.Decoder):
            network = ", ".join(map(class_path, own))
        return super().protocol | {
            "network": network,
            "latent_count": self.latents,
            "prior": self.prior_name,
        }


def not_negative(name: str, value: float) -> float:
    """A regularizer's weight, checked."""
    if not 0 <= value < float("inf"):
        raise CorrdisError(f"{name} is {value}: give a finite number, 0 or above")
    return value
