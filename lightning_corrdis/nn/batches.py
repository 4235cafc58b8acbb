"""What a datamodule hands to a model, and a model to its regularizer."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from lightning_corrdis.nn.distributions import Gaussian

HIDDEN = -1.0
"""What a masked image holds in place of each pixel that is to be predicted."""


class Batch(NamedTuple):
    """One rank's part of a batch.

    Attributes:
        images: (batch, channels, height, width) in [0, 1], or vectors (batch, features); for
            pairs, (batch, 2, ...).
        context: What a conditional prior sees of each image, in the same leading shape.
        labels: What a regularizer sees as `latents.labels`: float32 factors of each image, in
            the same leading shape, and NaN where one is missing.
        labelled_images: With `--data.labelled`, other rows (batch, ...), which enter the
            supervised term alone.
        labelled_targets: Their standardised labels (batch, labelled factors).
    """

    images: Tensor
    context: Tensor | None = None
    labels: Tensor | None = None
    labelled_images: Tensor | None = None
    labelled_targets: Tensor | None = None


class ConditionalBatch(NamedTuple):
    """What is given, x (batch, ...), and what is to be predicted, y (batch, ...)."""

    x: Tensor
    y: Tensor


@dataclass(frozen=True)
class Latents:
    """What a regularizer sees: the whole global batch, in fp32, on any number of devices.

    Attributes:
        posterior: Its `mean` and `logvar` are (batch, latents). For a deterministic encoder the
            mean is its output, and the variance is nil.
        z: The code (batch, latents) that the decoder gets; in a VAE, one draw from the posterior.
        kl: The KL divergence to the prior, summed over latents and averaged over the batch.
        step: The number of steps taken so far, as a scalar tensor.
        labels: The rows' labels (batch, factors), with NaN where one is missing; or None.
    """

    posterior: Gaussian
    z: Tensor
    kl: Tensor
    step: Tensor
    labels: Tensor | None = None
