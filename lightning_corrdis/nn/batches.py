"""What a datamodule hands to a model."""

from typing import NamedTuple

from torch import Tensor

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


AnyBatch = GuidedBatch = Batch


class LabelledBatch(Batch):
    def __new__(cls, images, context, *rest):
        return Batch(images, context, rest[-1])
