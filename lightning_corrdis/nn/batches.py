"""What a datamodule hands to a model."""

from typing import NamedTuple

from torch import Tensor

HIDDEN = -1.0
"""What a masked image holds in place of each pixel that is to be predicted."""


class Batch(NamedTuple):
    """One rank's part of a batch.

    Attributes:
        images: (batch, channels, side, side) in [0, 1], or (batch, 2, ...) for pairs.
        context: What a conditional prior sees of each image, in the same leading shape.
    """

    images: Tensor
    context: Tensor | None = None


class ConditionalBatch(NamedTuple):
    """What is given, x (batch, ...), and what is to be predicted, y (batch, ...)."""

    x: Tensor
    y: Tensor
