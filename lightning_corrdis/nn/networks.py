"""The default encoder and decoder: the paper's at 64 px, and the same pattern at other sizes."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.nn.layers import Upsample

Shape = tuple[int, ...]
PAPER_SIDE = 64
LARGEST_SIDE = 512
_HIDDEN = (256, 256)


class Encoder(nn.Module):
    """Stride-2 convolutions, then two dense layers: images to means and log-variances.

    From 64 px up it starts as disentanglement_lib's does. Smaller images get PyTorch's
    initialisation and inputs in [-1, 1], which learn in far fewer steps.

    Args:
        shape: (channels, height, width) of the images; or (features,), for dense layers alone.
        latents: The output is (batch, 2 * latents): the means, then the log-variances.
        outputs_per_latent: 1 for a deterministic encoder, which gives no log-variances.
    """

    def __init__(
        self, shape: Shape = (3, 64, 64), latents: int = 10, outputs_per_latent: int = 2
    ) -> None:
        super().__init__()
        self.centred = len(shape) > 1 and _is_small(shape)
        if len(shape) == 1:
            self.layers = Dense(shape[0], _HIDDEN, outputs_per_latent * latents).layers
            return
        depth, left = _halvings(shape)
        widths = [shape[0], *[32, 32, *[64] * depth][:depth]]
        convolutions = [
            nn.Conv2d(inputs, outputs, 4, 2, 1) if outputs == 32 else nn.Conv2d(inputs, 64, 2, 2)
            for inputs, outputs in itertools.pairwise(widths)
        ]
        self.layers = nn.Sequential(
            *_rectified(*convolutions),
            nn.Flatten(),
            *_rectified(nn.Linear(widths[-1] * math.prod(left), 256)),
            nn.Linear(256, outputs_per_latent * latents),
        )
        _initialise(self, shape)

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images.mul(2).sub_(1) if self.centred else images)


class Decoder(nn.Module):
    """Two dense layers, then stride-2 transposed convolutions: latents to logits, or to means.

    >>> sum(p.numel() for network in (Encoder(), Decoder()) for p in network.parameters())
    692567

    Args:
        shape: (channels, height, width) of the images; or (features,), for dense layers alone.
        latents: The size of the input.
    """

    def __init__(self, shape: Shape = (3, 64, 64), latents: int = 10) -> None:
        super().__init__()
        if len(shape) == 1:
            self.layers = Dense(latents, _HIDDEN, shape[0]).layers
            return
        depth, left = _halvings(shape)
        widths = [64, *[*[64] * depth, 32, 32, shape[0]][-depth:]]
        *hidden, last = itertools.starmap(Upsample, itertools.pairwise(widths))
        self.layers = nn.Sequential(
            *_rectified(nn.Linear(latents, 256), nn.Linear(256, 64 * math.prod(left))),
            nn.Unflatten(1, (64, *left)),
            *_rectified(*hidden),
            last,
        )
        _initialise(self, shape)

    def forward(self, z: Tensor) -> Tensor:
        return self.layers(z)


def describe(shape: Shape) -> str:
    """The name of the default networks for this shape, for the record.

    >>> [describe(shape) for shape in [(3, 64, 64), (1, 32, 32), (3, 48, 64), (20,)]]
    ['paper', '32 px', '48 x 64 px', 'dense']
    """
    if len(shape) == 1:
        return "dense"
    sides = dict.fromkeys(shape[1:])
    return "paper" if [*sides] == [PAPER_SIDE] else f"{' x '.join(map(str, sides))} px"


def _halvings(shape: Shape) -> tuple[int, Shape]:
    """How often both sides are halved, down to 4 px at the least, and the sides that are left."""
    if len(shape) != 3:
        raise CorrdisError(f"shape is {shape}: give (channels, height, width), or (features,)")
    depth, sides = 0, [*shape[1:]]
    if any(side % 4 or not 8 <= side <= LARGEST_SIDE for side in sides):
        raise CorrdisError(
            f"the default networks cannot take {sides[0]} x {sides[1]} px: choose a resolution "
            f"that is a multiple of 4 from 8 to {LARGEST_SIDE}, or pass your own networks"
        )
    while all(side % 2 == 0 and side >= 8 for side in sides):
        depth, sides = depth + 1, [side // 2 for side in sides]
    return depth, tuple(sides)


def _is_small(shape: Shape) -> bool:
    return math.prod(shape[1:]) < PAPER_SIDE**2


def _rectified(*layers: nn.Module) -> list[nn.Module]:
    return [module for layer in layers for module in (layer, nn.ReLU(inplace=True))]


def _initialise(network: nn.Module, shape: Shape) -> None:
    for layer in () if _is_small(shape) else network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.get_parameter("bias"))
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


class Dense(nn.Module):
    """Rectified dense layers over any number of inputs (batch, ...), flattened side by side.

    Args:
        inputs: The number of values that a row of the inputs has in all.
        hidden: The sizes of the hidden layers.
        outputs: The size of a last, linear layer; without one it gives the last hidden layer.
    """

    def __init__(self, inputs: int, hidden: Sequence[int], outputs: int | None = None) -> None:
        super().__init__()
        layers = _rectified(*itertools.starmap(nn.Linear, itertools.pairwise([inputs, *hidden])))
        self.layers = nn.Sequential(*layers, *([nn.Linear(hidden[-1], outputs)] if outputs else []))

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.layers(torch.cat([values.reshape(len(values), -1) for values in inputs], 1))
