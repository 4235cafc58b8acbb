"""The base of every model that encodes its input and decodes it again."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.checkpoint_files import KEY
from lightning_corrdis.io.pixels import Layout, Range, prepare_pictures
from lightning_corrdis.models import inputs
from lightning_corrdis.models.few_labels import FewLabelLoss, Ties
from lightning_corrdis.models.model import Model
from lightning_corrdis.models.saving import class_path
from lightning_corrdis.nn import losses, networks
from lightning_corrdis.nn.batches import Batch, Latents
from lightning_corrdis.nn.distributions import Gaussian, LikelihoodName
from lightning_corrdis.nn.modes import judging
from lightning_corrdis.nn.ranks import gather

_WIDEST = 16_384


class Autoencoder(Model):
    """A deterministic autoencoder. Override `bottleneck` and `regularizer` for a new method.

    Args:
        shape: (channels, height, width) of the images, or (features,) of vectors, which are
            standardised. The command line takes it from the data.
        latents: The size of the code.
        encoder: From the input to (batch, latents).
        decoder: From (batch, latents) to the input's shape: logits, or a Gaussian's means.
        likelihood: bernoulli, or gaussian (the squared error). Vectors always take gaussian.
        noise_std: The Gaussian likelihood's standard deviation, in the units of pixels in [0, 1]
            or of standardised features. A smaller one weighs the reconstruction more.
        label_weight: With `--data.labelled`, the weight of the labelled rows' squared error.
        teacher_weight: With it, the weight of the error against labels that are guessed for the
            other rows. With 0 nothing is guessed, and few labels may be memorised.
        hidden: The widths of dense layers in place of the default networks, as in [128,128].
    """

    averages_rows = True
    paired = False
    """Whether the model needs pairs of images."""
    needs_labels = False
    """Whether the regularizer reads `latents.labels`, which our datamodules then fill in."""
    outputs_per_latent = 1
    """How many numbers the encoder gives for each latent."""
    latent_scale = 1.0
    """The standard deviation that a latent is given when it is tied to labels."""

    def __init__(
        self,
        shape: tuple[int, ...] = (3, 64, 64),
        latents: int = 10,
        encoder: nn.Module | None = None,
        decoder: nn.Module | None = None,
        likelihood: LikelihoodName = "bernoulli",
        noise_std: float = 0.1,
        label_weight: float = 200.0,
        teacher_weight: float = 500.0,
        hidden: list[int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.shape, self._images = tuple(shape), len(shape) > 1
        self.latents = inputs.in_range("latents", latents, 1, inputs.MOST_LATENTS)
        self._shape_open = encoder is not None and self._images
        """Whether the first training batch is yet to say what the user's encoder takes."""
        self._hidden = [inputs.in_range("a hidden width", w, 1, _WIDEST) for w in hidden or ()]
        if encoder is None:
            encoder = networks.Encoder(self.shape, latents, self.outputs_per_latent, hidden)
        self.encoder = encoder
        self.decoder = networks.Decoder(self.shape, latents, hidden) if decoder is None else decoder
        self.x_scale = None if self._images else networks.Standardise(self.shape)
        inputs.one_of("likelihood", likelihood, LikelihoodName)
        self._gaussian = likelihood == "gaussian" or not self._images
        self._noise_std = inputs.positive("noise_std", noise_std)
        self.label_weight = inputs.in_range("label_weight", label_weight)
        self.teacher_weight = inputs.in_range("teacher_weight", teacher_weight)
        self.few_labels: FewLabelLoss | None = None
        self._bounded = True
        """Whether the training images lay in [0, 1]. Under a Gaussian they need not."""
        self._inputs: dict[str, Any] = {"features": (), "levels": {}}
        """The training table's columns; black and white, by the training images' kind of number."""

    def bottleneck(self, encoded: Tensor) -> Tensor:
        """The code (batch, latents) of the encoder's output; by default, that output itself."""
        return encoded

    def regularizer(self, latents: Latents) -> dict[str, Tensor]:
        """The named scalar terms that are added to the reconstruction loss."""
        return {}

    def forward(self, batch: Any, step: Tensor | int = 0) -> Any:
        """The codes of a tensor or an array; or, of a training batch, the terms of the loss."""
        if isinstance(batch, (Tensor, np.ndarray)):
            return self.represent(batch)
        batch = self.as_batch(batch)
        pairs, batch = self._holds_pairs(batch), self._singly(batch)
        encoded = self.encode(batch)
        with torch.autocast(batch.images.device.type, enabled=False):
            posterior, z = self._draw(encoded, pairs)
            terms = self.regularizer(self._gather(posterior, z, batch, step))
        if self.few_labels is not None and batch.labelled_images is not None:
            labelled = self._means_of(batch.labelled_images), batch.labelled_targets
            terms = terms | self.few_labels(_means(encoded), self._scaled(batch.images), *labelled)
        weight = losses.resolution_weight(batch.images) if self._images else 1
        return {"reconstruction": self._reconstruction(z, batch.images) * weight, **terms}

    def preprocess(
        self, pictures: Any, layout: Layout | None = None, levels: Range | None = None
    ) -> Tensor:
        """Pictures as the batch (pictures, *shape) that this model takes, prepared as in training.

        Args:
            pictures: A path, a PIL image, an array or a tensor of one picture or of several, or
                a list of such. For a model of vectors, rows in their own units; a DataFrame's
                columns are found by their names.
            layout: channels_first or channels_last, where an array's shape leaves that open.
            levels: The values of black and white. By default, those of the training images if
                the pictures are stored as they were, or else the usual range that holds them.
        """
        if not self._images:
            return self._checked(inputs.vectors(pictures, self._inputs["features"]))
        if not self._bounded:
            raise CorrdisError(
                "this model was trained on images outside [0, 1]: pass your pictures through the "
                "transforms of its training data"
            )
        framing = self.provenance.get("data", {}).get("framing", "stretch")
        return self._as_tensor(
            prepare_pictures(pictures, self.shape, framing, layout, levels, self._inputs["levels"])
        )

    def encode(self, images: Any) -> Any:
        """The encoder's output (batch, latents) for images (batch, *shape), or for a `Batch`."""
        output = self.encoder(self._scaled(self._checked(images)))
        output = output if isinstance(output, Tensor) else torch.cat(tuple(output), -1)
        if output.shape[1:] != (width := self.outputs_per_latent * self.latents,):
            raise CorrdisError(
                f"the encoder returned the shape {tuple(output.shape)}: return {width} numbers "
                f"for each image, {self.outputs_per_latent} for each latent, or set latents"
            )
        return output.float()

    def represent(self, images: Any) -> Tensor:
        """The codes (batch, latents) that are scored."""
        return self.bottleneck(self.encode(images))

    def decode(self, z: Any) -> Tensor:
        """The mean images (batch, *shape) of codes (batch, latents), in the training units."""
        output = self.decoder(self._as_tensor(z)).float()
        if self.x_scale is not None:
            return self.x_scale.undo(output)
        mean = output if self._gaussian else output.sigmoid()
        return mean.clamp(0, 1) if self._bounded else mean

    @torch.no_grad()
    def reconstruct(self, images: Any) -> Tensor:
        """The images (batch, *shape) that their own codes decode to."""
        return self.decode(self.represent(images))

    @torch.no_grad()
    def traverse(self, images: Any, latent: int | None = None, values: Any = None) -> Tensor:
        """Each image decoded with one latent set to each value (by default, nine from -2 to 2).

        Returns:
            (batch, values, *shape); without `latent`, (batch, latents, values, *shape).
        """
        codes = self.represent(images)
        values = torch.as_tensor(np.linspace(-2, 2, 9) if values is None else values).to(codes)
        moved = torch.eye(self.latents, dtype=torch.bool, device=codes.device)[:, None]
        if latent is not None:
            moved = moved[inputs.in_range("latent", latent, 0, self.latents - 1)]
        grids = [torch.where(moved, values.reshape(-1, 1), code) for code in codes]
        return torch.stack(
            [self.decode(grid.flatten(0, -2)).unflatten(0, grid.shape[:-1]) for grid in grids]
        )

    def measure(self, batch: Batch) -> dict[str, Tensor]:
        """The negative log-likelihood of the reconstruction, in nats an image."""
        reconstruction = self._reconstruction(self.represent(batch.images), batch.images)
        return {"validation/reconstruction": reconstruction.expand(len(batch.images))}

    def validate(self, batch: Batch) -> dict[str, Tensor]:
        """`measure`'s scores, and as `loss` the negative ELBO, or else the reconstruction."""
        scores = super().validate(batch)
        return {"loss": -scores["elbo"] if "elbo" in scores else scores["reconstruction"], **scores}

    def predict_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> Tensor:
        with torch.autocast(self.device.type, enabled=False):
            return self.represent(self._held_out(batch).images)

    @property
    def supervised(self) -> Ties:
        """For each factor that `--data.labelled` taught, by name, how a latent is tied to it."""
        return self.provenance.get("supervised", {})

    @property
    def protocol(self) -> dict[str, Any]:
        own = type(self.encoder), type(self.decoder)
        network = ", ".join(map(class_path, own))
        if own == (networks.Encoder, networks.Decoder):
            network = networks.describe(self.shape, self._hidden)
        noise = {"likelihood": "gaussian", "noise_std": self._noise_std} if self._gaussian else {}
        return super().protocol | {"network": network, "latent_count": self.latents} | noise

    @classmethod
    def arguments_for(cls, datamodule: Any) -> dict[str, Any]:
        if not hasattr(datamodule, "population"):
            raise CorrdisError(
                f"{cls.__name__} cannot train on a {type(datamodule).__name__}: "
                "use --data CorrelatedDataModule"
            )
        return {"shape": datamodule.shape}

    def check_data(self, datamodule: Any) -> None:
        self._check_pairs(getattr(datamodule, "paired", True))
        if getattr(datamodule, "labelled", None) and len(datamodule.joint.columns) > self.latents:
            raise CorrdisError("each labelled factor needs a latent of its own: raise latents")

    def check_batch(self, batch: Batch) -> None:
        self._check_pairs(self._holds_pairs(batch))
        self._learn_inputs(batch.images)

    def check_features(self, names: Sequence[str] | None) -> None:
        inputs.check_features(names or (), self._inputs["features"])

    def as_batch(self, batch: Any) -> Batch:
        """A `Batch` as it is; a tensor x, or a tuple (x, y) whose y becomes the labels, as one."""
        return inputs.as_batch(batch, self.shape, self.paired)

    def on_train_start(self) -> None:
        super().on_train_start()
        source = getattr(self._datamodule, "source", None)
        features = tuple(map(str, getattr(source, "feature_names", None) or ()))
        self._inputs = {"features": features, "levels": getattr(source, "levels", {})}
        if self.x_scale is not None and not self.x_scale.fitted:
            batches = map(self.as_batch, inputs.training_sample(self.trainer))
            self.x_scale.fit(self._checked(torch.cat([b.images.flatten(0, -2) for b in batches])))
        if not self.global_step:
            self.provenance.pop("supervised", None)
        if rows := getattr(self._datamodule, "labelled_rows", None):
            weights = self.label_weight, self.teacher_weight
            with judging(self):
                loss = FewLabelLoss(
                    rows, self._means_of, self._scaled, self.supervised, self.latent_scale, weights
                )
            self.few_labels, self.provenance["supervised"] = loss.to(self.device), loss.ties

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint[KEY] |= {"shape": self.shape, "bounded": self._bounded, "inputs": self._inputs}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        entry = checkpoint[KEY]
        self._bounded = entry.get("bounded", True)
        self._inputs = self._inputs | entry.get("inputs", {})
        if self._shape_open and "shape" in entry:
            self.shape, self._shape_open = tuple(entry["shape"]), False

    def _check_pairs(self, pairs: bool) -> None:
        if self.paired and not pairs:
            raise CorrdisError(
                f"{type(self).__name__} learns from pairs of images: add --data PairedDataModule, "
                "start from --config weak, or have your dataset return (first, second)"
            )

    def _learn_inputs(self, images: Tensor) -> None:
        if self._shape_open:
            self.shape, self._shape_open = tuple(images.shape[-len(self.shape) :]), False
        if self._gaussian and not inputs.in_unit_range(images):
            self._bounded = False
        inputs.check_values(images, self._images, self._bounded, training=True)

    def _held_out(self, batch: Any) -> Batch:
        batch = self.as_batch(batch)
        if self._trainer and self.trainer.sanity_checking:  # It comes before any training batch.
            self._learn_inputs(batch.images)
        return self._singly(batch)

    def _holds_pairs(self, batch: Batch) -> bool:
        return batch.images.ndim == len(self.shape) + 2

    def _singly(self, batch: Batch) -> Batch:
        """The batch with each image of a pair in a row of its own."""
        if not self._holds_pairs(batch):
            return batch
        context, labels = (
            p if p is None else p.flatten(0, 1) for p in (batch.context, batch.labels)
        )
        return batch._replace(images=batch.images.flatten(0, 1), context=context, labels=labels)

    def _as_tensor(self, values: Any) -> Tensor:
        # `self.device` is out of date where a module that holds this one was moved.
        weights = next(self.parameters(), None)
        return torch.as_tensor(values) if weights is None else torch.as_tensor(values).to(weights)

    def _checked(self, images: Any) -> Tensor:
        """The encoder's input. The values of a `Batch` are left to `check_batch`."""
        if not isinstance(images, (Batch, Tensor, np.ndarray)):
            raise CorrdisError(f"the input is a {type(images).__name__}: use model.preprocess")
        x = self._as_tensor(images.images if isinstance(images, Batch) else images)
        if not self._shape_open:
            inputs.check_shape(x, self.shape)
        if not isinstance(images, Batch):
            inputs.check_values(x, self._images, self._bounded)
        return x

    def _scaled(self, x: Tensor) -> Tensor:
        return x if self.x_scale is None else self.x_scale(x)

    def _means_of(self, images: Tensor) -> Tensor:
        return _means(self.encode(Batch(images)))

    def _draw(self, encoded: Any, pairs: bool) -> tuple[Gaussian, Tensor]:
        """This rank's posteriors, and the codes that its decoder gets."""
        point = Gaussian.bounded(encoded, torch.full_like(encoded, -torch.inf))
        return point, self.bottleneck(encoded)

    def _kl(self, posterior: Gaussian, z: Tensor, context: Tensor | None) -> Tensor:
        return z.new_zeros(())

    def _gather(self, posterior: Gaussian, z: Tensor, batch: Batch, step: Tensor | int) -> Latents:
        mean, logvar, z = gather(torch.cat([*posterior, z], -1), *self.ranks).chunk(3, -1)
        context, labels = (
            p if p is None else gather(p, *self.ranks) for p in (batch.context, batch.labels)
        )
        posterior, step = Gaussian(mean, logvar), torch.as_tensor(step, device=z.device)
        return Latents(posterior, z, self._kl(posterior, z, context), step, labels)

    def _reconstruction(self, z: Tensor, images: Tensor) -> Tensor:
        """-log p(images | z), averaged over the batch; for vectors, in their own units."""
        output, images = self.decoder(z).float(), images.float()
        if output.shape != images.shape:
            raise CorrdisError(
                f"the decoder returned the shape {tuple(output.shape)} for images of shape "
                f"{tuple(images.shape)}: return one logit for each pixel"
            )
        if not self._gaussian:
            return losses.reconstruction(output, images)
        loss = losses.gaussian_reconstruction(output, self._scaled(images), self._noise_std)
        return loss if self.x_scale is None else loss + self.x_scale.scale.log().sum()


def _means(encoded: Tensor | Gaussian) -> Tensor:
    return encoded.mean if isinstance(encoded, Gaussian) else encoded
