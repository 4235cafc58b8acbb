"""The variational autoencoder that every method here modifies."""

from typing import Any

import torch
from torch import Tensor, nn

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.models.autoencoder import Autoencoder
from lightning_corrdis.models.inputs import in_range, one_of
from lightning_corrdis.nn.batches import Batch, Latents
from lightning_corrdis.nn.distributions import Gaussian, Prior, PriorName, build_prior, divergence
from lightning_corrdis.nn.ranks import share


class VAE(Autoencoder):
    """Reconstruction plus KL (Kingma and Welling, 2014). Override `regularizer` for a new method.

    Args:
        shape: (channels, height, width) of the images, or (features,) of vectors, which are
            standardised. The command line takes it from the data.
        latents: The size of the code.
        encoder: From images to (batch, 2 * latents), means first, or to (means, log-variances).
        decoder: From (batch, latents) to the input's shape: logits, or a Gaussian's means.
        prior: The standard normal; a learned gaussian (full covariance), mixture or flow; or a
            Gaussian that is conditional on the factors in `--data.observed`.
        context_size: The width of the observed labels. The command line takes it from the data.
    """

    averages_rows = True
    outputs_per_latent = 2
    needs_standard_prior: str | None = None
    """Why the loss allows no other prior, if so."""

    def __init__(
        self,
        shape: tuple[int, ...] = (3, 64, 64),
        latents: int = 10,
        encoder: nn.Module | None = None,
        decoder: nn.Module | None = None,
        prior: PriorName = "standard",
        context_size: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(shape=shape, latents=latents, encoder=encoder, decoder=decoder, **kwargs)
        one_of("prior", prior, PriorName)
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

    def encode(self, images: Any) -> Gaussian:
        """The posteriors (batch, latents) of images (batch, *shape), or of a `Batch`."""
        return Gaussian.bounded(*super().encode(images).chunk(2, -1))

    def represent(self, images: Any) -> Tensor:
        """The codes that are scored: the posterior means."""
        return self.encode(images).mean

    @torch.no_grad()
    def sample(self, count: int = 1, context: Any = None) -> Tensor:
        """The mean images (count, *shape) of codes that are drawn from the prior.

        Args:
            count: The number of images.
            context: For a conditional prior, one-hot labels: one vector, or one for each image.
        """
        noise = torch.randn(in_range("count", count, 1), self.latents, device=self.device)
        if context is not None:
            context = self._as_tensor(context).expand(count, -1)
        prior = self.prior(context)
        if prior is None or isinstance(prior, Gaussian):
            return self.decode(noise if prior is None else prior.sample(noise))
        return self.decode(prior.sample(() if prior.batch_shape else (count,)))

    def as_batch(self, batch: Any) -> Batch:
        """As in `Autoencoder`. A conditional prior takes y as its context, one-hot."""
        batch = super().as_batch(batch)
        if self.prior_name == "conditional" and batch.context is None:
            return batch._replace(context=batch.labels)
        return batch

    def _draw(self, encoded: Gaussian, pairs: bool) -> tuple[Gaussian, Tensor]:
        posterior, (rank, world) = encoded, self.ranks
        if pairs:
            views = Gaussian(*(part.unflatten(0, (-1, 2)) for part in posterior))
            posterior = Gaussian(*(part.flatten(0, 1) for part in self.aggregate(views)))
        noise = torch.randn(len(encoded.mean) * world, self.latents, device=encoded.mean.device)
        return posterior, posterior.sample(share(noise, rank, world))

    def _kl(self, posterior: Gaussian, z: Tensor, context: Tensor | None) -> Tensor:
        return divergence(posterior, z, self.prior(context)).mean()

    def measure(self, batch: Batch) -> dict[str, Tensor]:
        """The ELBO and its parts, in nats an image and with no weights."""
        posterior = self.encode(batch.images)
        z = posterior.sample()
        reconstruction = self._reconstruction(z, batch.images)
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
        return super().arguments_for(datamodule) | {"context_size": datamodule.context_size}

    def check_data(self, datamodule: Any) -> None:
        super().check_data(datamodule)
        observed = getattr(datamodule, "context_size", self.context_size)
        if observed and self.prior_name not in ("conditional", "custom"):
            raise CorrdisError(
                f"the {self.prior_name} prior would ignore the observed factors: "
                "add --model.prior conditional, or leave out --data.observed"
            )

    @property
    def protocol(self) -> dict[str, Any]:
        return super().protocol | {"prior": self.prior_name}
