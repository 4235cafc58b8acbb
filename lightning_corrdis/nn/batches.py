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
    """

    images: Tensor
    context: Tensor | None = None

    @property
    def labels(self) -> None:
        """There are none: see `LabelledBatch`."""
        return None


class LabelledBatch(NamedTuple):
    """A `Batch` with labels, which a regularizer sees as `latents.labels`.

    Attributes:
        images: As in `Batch`.
        context: As in `Batch`.
        labels: Float32 (batch, factors), or (batch, 2, factors) for pairs; NaN where missing.
    """

    images: Tensor
    context: Tensor | None
    labels: Tensor


class GuidedBatch(NamedTuple):
    """A training batch with labelled rows beside it, which enter the supervised term alone.

    Attributes:
        images: As in `Batch`.
        context: As in `Batch`.
        labels: As in `LabelledBatch`, or None.
        examples: The labelled rows' images (batch, ...).
        targets: Their standardised labels (batch, labelled factors).
    """

    images: Tensor
    context: Tensor | None
    labels: Tensor | None
    examples: Tensor
    targets: Tensor


AnyBatch = Batch | LabelledBatch | GuidedBatch


class ConditionalBatch(NamedTuple):
    """What is given, x (batch, ...), and what is to be predicted, y (batch, ...)."""

    x: Tensor
    y: Tensor
