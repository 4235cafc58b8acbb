"""The default encoder and decoder: the paper's at 64 px, and the same pattern at other sizes."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.nn.layers import Upsample

Shape = tuple[int, int, int]
PAPER_SIDE = 64
LARGEST_SIDE = 512


class Encoder(nn.Module):
    """Stride-2 convolutions, then two dense layers: images to means and log-variances.

    From 64 px up it starts as disentanglement_lib's does. Smaller images get PyTorch's
    initialisation and inputs in [-1, 1], which learn in far fewer steps.

    Args:
        shape: (channels, side, side) of the images.
        latents: The output is (batch, 2 * latents): the means, then the log-variances.
    """

    def __init__(self, shape: Shape = (3, 64, 64), latents: int = 10) -> None:
        super().__init__()
        depth, side = _halvings(shape)
        widths = [shape[0], *[32, 32, *[64] * depth][:depth]]
        convolutions = [
            nn.Conv2d(inputs, outputs, 4, 2, 1) if outputs == 32 else nn.Conv2d(inputs, 64, 2, 2)
            for inputs, outputs in itertools.pairwise(widths)
        ]
        self.layers = nn.Sequential(
            *_rectified(*convolutions),
            nn.Flatten(),
            *_rectified(nn.Linear(widths[-1] * side**2, 256)),
            nn.Linear(256, 2 * latents),
        )
        self.centred = shape[-1] < PAPER_SIDE
        _initialise(self, shape)

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images.mul(2).sub_(1) if self.centred else images)


class Decoder(nn.Module):
    """Two dense layers, then stride-2 transposed convolutions: latents to Bernoulli logits.

    >>> sum(p.numel() for network in (Encoder(), Decoder()) for p in network.parameters())
    692567

    Args:
        shape: (channels, side, side) of the images.
        latents: The size of the input.
    """

    def __init__(self, shape: Shape = (3, 64, 64), latents: int = 10) -> None:
        super().__init__()
        depth, side = _halvings(shape)
        widths = [64, *[*[64] * depth, 32, 32, shape[0]][-depth:]]
        *hidden, last = itertools.starmap(Upsample, itertools.pairwise(widths))
        self.layers = nn.Sequential(
            *_rectified(nn.Linear(latents, 256), nn.Linear(256, 64 * side**2)),
            nn.Unflatten(1, (64, side, side)),
            *_rectified(*hidden),
            last,
        )
        _initialise(self, shape)

    def forward(self, z: Tensor) -> Tensor:
        return self.layers(z)


def _halvings(shape: Shape) -> tuple[int, int]:
    """How often the side is halved, down to 4 px at the least, and the side that is left."""
    _, side, width = shape
    if side != width or side % 4 or not 8 <= side <= LARGEST_SIDE:
        raise CorrdisError(
            f"the default networks cannot take {side} x {width} px: choose a resolution that is "
            f"a multiple of 4 from 8 to {LARGEST_SIDE}, or pass your own encoder and decoder"
        )
    depth = 0
    while side % 2 == 0 and side >= 8:
        depth, side = depth + 1, side // 2
    return depth, side


def _rectified(*layers: nn.Module) -> list[nn.Module]:
    return [module for layer in layers for module in (layer, nn.ReLU(inplace=True))]


def _initialise(network: nn.Module, shape: Shape) -> None:
    for layer in network.modules() if shape[-1] >= PAPER_SIDE else ():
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
