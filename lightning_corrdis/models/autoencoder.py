"""The base of every model that encodes its input and decodes it again."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.io.checkpoint_files import KEY
from lightning_corrdis.models import guide, inputs
from lightning_corrdis.models.guide import Guide
from lightning_corrdis.models.latents import Latents
from lightning_corrdis.models.model import Model
from lightning_corrdis.models.pictures import Layout, prepare_pictures
from lightning_corrdis.models.saving import class_path
from lightning_corrdis.nn import losses, networks
from lightning_corrdis.nn.batches import AnyBatch
from lightning_corrdis.nn.gaussians import Gaussian
from lightning_corrdis.nn.layers import Standardise
from lightning_corrdis.nn.likelihoods import FixedNormal, LikelihoodName, reconstruction_likelihood
from lightning_corrdis.nn.ranks import gather

MOST_LATENTS = 4096
_STEPS_BETWEEN_CHECKS = 100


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
    """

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
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not 1 <= latents <= MOST_LATENTS:
            raise CorrdisError(f"latents is {latents}: give a number from 1 to {MOST_LATENTS}")
        self.shape, self.latents = tuple(shape), latents
        self._images, self._own_encoder = len(shape) > 1, encoder is not None
        self._likelihood = reconstruction_likelihood(likelihood, noise_std, self._images)
        if encoder is None:
            encoder = networks.Encoder(self.shape, latents, self.outputs_per_latent)
        self.encoder = encoder
        self.decoder = networks.Decoder(self.shape, latents) if decoder is None else decoder
        self.x_scale = None if self._images else Standardise(self.shape)
        self.label_weight = inputs.not_negative("label_weight", label_weight)
        self.teacher_weight = inputs.not_negative("teacher_weight", teacher_weight)
        self.guide: Guide | None = None
        self.supervised: dict[str, dict[str, Any]] = {}
        """For each factor that `--data.labelled` taught, by name, how a latent is tied to it."""
        self._shape_known = not self._own_encoder
        """With the user's encoder, `shape` may be a mere default until the model has trained."""
        self._bounded = True
        """Whether the training images lay in [0, 1]. Under a Gaussian they need not."""
        self._inputs = inputs.TrainingInputs()
        self._trusted = False
        """Whether to skip the look at the input's values, for which a GPU would have to wait."""

    def bottleneck(self, encoded: Tensor) -> Tensor:
        """The code (batch, latents) of the encoder's output; by default, that output itself."""
        return encoded

    def regularizer(self, latents: Latents) -> dict[str, Tensor]:
        """The named scalar terms that are added to the reconstruction loss."""
        return {}

    def forward(self, batch: Any, step: Tensor | int = 0) -> Any:
        """The codes of a tensor or an array; or, of a training batch, the terms of the loss.

        Only the networks run in reduced precision.
        """
        if isinstance(batch, Tensor | np.ndarray):
            return self.represent(batch)
        batch = self.as_batch(batch)
        images = batch.images.flatten(0, 1) if self._holds_pairs(batch) else batch.images
        encoded = self.encode(images)
        with torch.autocast(images.device.type, enabled=False):
            posterior, z = self._draw(encoded, batch)
            terms = self.regularizer(self._gather(posterior, z, batch, step))
        if self.guide is not None and batch.labelled_images is not None:
            examples = _means(self.encode(batch.labelled_images))
            with torch.autocast(images.device.type, enabled=False):
                errors = self.guide(
                    _means(encoded), self._scaled(images), examples, batch.labelled_targets
                )
            terms = terms | errors
        weight = losses.resolution_weight(images) if self._images else 1
        return {"reconstruction": self._reconstruction(z, images) * weight, **terms}

    def preprocess(
        self, pictures: Any, layout: Layout | None = None, levels: tuple[float, float] | None = None
    ) -> Tensor:
        """Pictures as the batch (pictures, *shape) that this model takes, on its device.

        They are scaled, laid on white and resized as its training images were. Grey is repeated
        for a colour model, and colour becomes luminance for a grey one.

        Args:
            pictures: A path, a PIL image, an array or a tensor of one picture or of several, or
                a list of such. For a model of vectors, rows in their own units; a DataFrame's
                columns are found by their names.
            layout: channels_first or channels_last, where an array's shape leaves that open.
            levels: The values of black and white. By default, those of the training images if
                the pictures are stored as they were, or else the usual range that holds them.
        """
        if not self._images:
            return self._checked(self._inputs.vectors(pictures))
        if not self._bounded:
            raise CorrdisError(
                "this model was trained on images outside [0, 1]: pass your pictures through the "
                "transforms of its training data"
            )
        framing = self.provenance.get("data", {}).get("framing", "stretch")
        prepared = prepare_pictures(
            pictures, self.shape, framing, layout, levels, self._inputs.levels
        )
        return self._as_tensor(prepared)

    def check_features(self, names: Sequence[str] | None) -> None:
        self._inputs.check_features(names)

    def encode(self, images: Any) -> Any:
        """The encoder's output (batch, latents) for images (batch, *shape) in [0, 1]."""
        output = self._run_encoder(images)
        if output.shape[1:] != (self.latents,):
            raise CorrdisError(
                f"the encoder returned the shape {tuple(output.shape)}: return {self.latents} "
                "numbers for each image, or set latents"
            )
        return output

    def represent(self, images: Any) -> Tensor:
        """The codes (batch, latents) that are scored."""
        return self.bottleneck(self.encode(images))

    def decode(self, z: Any) -> Tensor:
        """The mean images (batch, *shape) in [0, 1] of codes (batch, latents).

        Vectors, and images that were normalised for training, come back in their own units.
        """
        z = self._as_tensor(z)
        if z.shape[-1:] != (self.latents,) or z.ndim < 2:
            raise CorrdisError(
                f"the codes have the shape {tuple(z.shape)}: give (batch, {self.latents})"
            )
        mean = self._likelihood.mean_of(self.decoder(z).float())
        if self.x_scale is not None:
            return self.x_scale.undo(mean)
        return mean.clamp(0, 1) if self._bounded else mean

    @torch.no_grad()
    def reconstruct(self, images: Any) -> Tensor:
        """The images (batch, *shape) that their own codes decode to."""
        return self.decode(self.represent(images))

    @torch.no_grad()
    def traverse(self, images: Any, latent: int | None = None, values: Any = None) -> Tensor:
        """Decode each image's code with one latent set to each of some values in turn.

        Args:
            images: (batch, *shape).
            latent: The latent's number; by default, every latent in turn.
            values: What it is set to; by default, nine values from -2 to 2.

        Returns:
            (batch, values, *shape) for one latent, and (batch, latents, values, *shape) for all.
        """
        if latent is not None and not 0 <= latent < self.latents:
            raise CorrdisError(f"latent is {latent}: give a number from 0 to {self.latents - 1}")
        codes = self.represent(images)
        values = torch.as_tensor(np.linspace(-2, 2, 9) if values is None else values).to(codes)
        moved = torch.eye(self.latents, dtype=torch.bool, device=codes.device)
        moved = moved[:, None] if latent is None else moved[latent]
        grids = [torch.where(moved, values.reshape(-1, 1), code) for code in codes]
        return torch.stack(
            [self.decode(grid.flatten(0, -2)).unflatten(0, grid.shape[:-1]) for grid in grids]
        )

    def as_batch(self, batch: Any) -> AnyBatch:
        """A `Batch` as it is; a tensor x, or a tuple (x, y) whose y becomes the labels, as one."""
        if isinstance(batch, AnyBatch) or hasattr(batch, "images"):
            return batch
        return inputs.labelled(*inputs.unpack(batch), self.shape, self.paired)

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        batch = self.as_batch(batch)
        if self.paired and not self._holds_pairs(batch):
            raise CorrdisError(
                f"{type(self).__name__} learns from pairs of images: have the dataset return "
                "(first, second), or one tensor with the two stacked"
            )
        if self._own_encoder:
            self.shape, self._shape_known = tuple(batch.images.shape[-len(self.shape) :]), True
        if self.global_step % _STEPS_BETWEEN_CHECKS == 0:
            self._check_training_values(batch.images)
        self._trusted = True
        try:
            return super().training_step(batch, batch_idx)
        finally:
            self._trusted = False

    def on_train_start(self) -> None:
        super().on_train_start()
        self._inputs = inputs.TrainingInputs.of(self.trainer.datamodule)  # type: ignore[attr-defined]
        if self.x_scale is not None and not self.x_scale.fitted:
            batches = map(self.as_batch, inputs.training_sample(self.trainer))
            rows = torch.cat([batch.images.flatten(0, -2) for batch in batches])
            self.x_scale.fit(self._checked(rows))
        self.supervised, self.guide = self.supervised if self.global_step else {}, None
        if labelled := getattr(self.trainer.datamodule, "labelled_rows", None):  # type: ignore[attr-defined]
            self._learn_from(labelled)

    @torch.no_grad()
    def _learn_from(self, rows: Any) -> None:
        """Tie latents to a datamodule's `labelled_rows`. A resumed run keeps its ties."""
        batches = [self._as_tensor(images) for images in rows.images(guide.MOST_ROWS)]
        if not guide.fits(self.supervised, rows):
            modes = {module: module.training for module in self.encoder.modules()}
            self.encoder.eval()
            encoded = torch.cat([_means(self.encode(images)) for images in batches])
            for module, training in modes.items():
                module.training = training
            self.supervised = guide.choose_latents(encoded, rows, self.latent_scale)
        weights = self.label_weight, self.teacher_weight
        self.guide = Guide(
            self.supervised, rows, self.latents, map(self._scaled, batches), *weights
        )
        self.supervised = self.guide.to(self.device).ties

    def note_progress(self) -> None:
        super().note_progress()
        self.provenance.pop("supervised", None)
        self.provenance |= {"supervised": self.supervised} if self.supervised else {}

    def measure(self, batch: AnyBatch) -> dict[str, Tensor]:
        """The negative log-likelihood of the reconstruction, in nats an image."""
        codes = self.represent(batch.images)
        reconstruction = self._reconstruction(codes, batch.images)
        return {"validation/reconstruction": reconstruction.expand(len(codes))}

    def validate(self, batch: AnyBatch) -> dict[str, Tensor]:
        """`measure`'s scores, and as `loss` the negative ELBO, or else the reconstruction."""
        scores = super().validate(batch)
        return {"loss": -scores["elbo"] if "elbo" in scores else scores["reconstruction"], **scores}

    def predict_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> Tensor:
        with torch.autocast(self.device.type, enabled=False):
            return self.represent(self._held_out(batch).images)

    def _check_training_values(self, images: Tensor) -> None:
        if isinstance(self._likelihood, FixedNormal):
            self._bounded = self._bounded and inputs.in_unit_range(images)
        inputs.check_values(images, self._images, self._bounded, strict=True)

    def _held_out(self, batch: Any) -> AnyBatch:
        batch = self.as_batch(batch)
        if self._trainer and self.trainer.sanity_checking:
            self._check_training_values(batch.images)
        if self._holds_pairs(batch):
            return type(batch)(*(part if part is None else part.flatten(0, 1) for part in batch))
        return batch

    def _holds_pairs(self, batch: AnyBatch) -> bool:
        return batch.images.ndim == len(self.shape) + 2

    def _as_tensor(self, values: Any) -> Tensor:
        # `self.device` is out of date where a module that holds this one was moved.
        weights = next(self.parameters(), None)
        return torch.as_tensor(values) if weights is None else torch.as_tensor(values).to(weights)

    def _checked(self, images: Any) -> Tensor:
        """The input as a tensor that the encoder can take."""
        if not isinstance(images, Tensor | np.ndarray):
            raise CorrdisError(
                f"the input is a {type(images).__name__}: pass it through model.preprocess"
            )
        x = self._as_tensor(images)
        if x.shape[1:] != self.shape and not (self._own_encoder and self._images):
            raise inputs.wrong_shape(x.shape, self.shape)
        if not (self._trusted or torch.compiler.is_compiling()):
            inputs.check_values(x, self._images, self._bounded)
        return x

    def _scaled(self, x: Tensor) -> Tensor:
        return x if self.x_scale is None else self.x_scale(x)

    def _run_encoder(self, images: Any) -> Tensor:
        x = self._checked(images)
        try:
            output = self.encoder(self._scaled(x))
        except RuntimeError as error:
            if x.shape[1:] == self.shape:
                raise
            raise inputs.wrong_shape(x.shape, self.shape) from error
        if self._shape_known and x.shape[1:] != self.shape:  # The user's encoder took it anyway.
            warnings.warn(
                str(inputs.wrong_shape(x.shape, self.shape)), CorrdisWarning, stacklevel=4
            )
        return (output if isinstance(output, Tensor) else torch.cat(tuple(output), -1)).float()

    def _draw(self, encoded: Any, batch: AnyBatch) -> tuple[Gaussian, Tensor]:
        """This rank's posteriors, and the codes that its decoder gets."""
        point = Gaussian.bounded(encoded, torch.full_like(encoded, -torch.inf))
        return point, self.bottleneck(encoded)

    def _kl(self, posterior: Gaussian, z: Tensor, context: Tensor | None) -> Tensor:
        return z.new_zeros(())

    def _gather(
        self, posterior: Gaussian, z: Tensor, batch: AnyBatch, step: Tensor | int
    ) -> Latents:
        mean, logvar, z = gather(torch.cat([*posterior, z], -1), *self.ranks).chunk(3, -1)
        context, labels = (
            None if part is None else gather(part.flatten(0, -2), *self.ranks)
            for part in (batch.context, getattr(batch, "labels", None))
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
        if self.x_scale is None:
            return self._likelihood.loss(output, images)
        return self._likelihood.loss(output, self.x_scale(images)) + self.x_scale.scale.log().sum()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint[KEY] |= {"shape": self.shape, "bounded": self._bounded}
        checkpoint[KEY]["inputs"] = asdict(self._inputs)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self._bounded = checkpoint[KEY].get("bounded", True)
        self._inputs = inputs.TrainingInputs(**checkpoint[KEY].get("inputs", {}))
        self.supervised = self.provenance.get("supervised", {})
        if self._own_encoder and "shape" in checkpoint[KEY]:
            self.shape, self._shape_known = tuple(checkpoint[KEY]["shape"]), True

    @classmethod
    def arguments_for(cls, datamodule: Any) -> dict[str, Any]:
        if not hasattr(datamodule, "population"):
            raise CorrdisError(
                f"{cls.__name__} cannot train on a {type(datamodule).__name__}: "
                "use --data CorrelatedDataModule"
            )
        return {"shape": datamodule.shape}

    def check_data(self, datamodule: Any) -> None:
        if self.paired and not getattr(datamodule, "paired", True):
            raise CorrdisError(
                f"{type(self).__name__} learns from pairs of images, but the data are unpaired: "
                "add --data PairedDataModule, or start from --config weak"
            )
        if getattr(datamodule, "labelled", None) and len(datamodule.joint.columns) > self.latents:
            raise CorrdisError("each labelled factor needs a latent of its own: raise latents")
        shape = tuple(getattr(datamodule, "shape", self.shape))
        if shape != self.shape and isinstance(self.encoder, networks.Encoder):
            raise CorrdisError(
                f"the model takes images of shape {self.shape} and the data have {shape}: "
                "pass shape=datamodule.shape"
            )

    @property
    def protocol(self) -> dict[str, Any]:
        network = networks.describe(self.shape)
        own = type(self.encoder), type(self.decoder)
        if own != (networks.Encoder, networks.Decoder):
            network = ", ".join(map(class_path, own))
        described = {"network": network, "latent_count": self.latents}
        return super().protocol | described | self._likelihood.protocol


def _means(encoded: Tensor | Gaussian) -> Tensor:
    return encoded.mean if isinstance(encoded, Gaussian) else encoded
