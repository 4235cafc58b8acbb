"""The default networks and their layers: the paper's at 64 px, and alike at other sizes."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, conv_transpose2d
from torch.nn.grad import conv2d_weight

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.nn.modes import is_mapped

Shape = tuple[int, ...]
PAPER_SIDE = 64
LARGEST_SIDE = 512
_HIDDEN = (256, 256)
_THIN = 4
"""Up to this many output channels, the CPU's own kernel leaves most of each vector empty."""


class Encoder(nn.Module):
    """Stride-2 convolutions, then two dense layers: images to means and log-variances.

    From 64 px up it starts as disentanglement_lib's does. Smaller images get PyTorch's
    initialisation and inputs in [-1, 1], which learn in far fewer steps.

    Args:
        shape: (channels, height, width) of the images; or (features,), for dense layers alone.
        latents: The output is (batch, 2 * latents): the means, then the log-variances.
        outputs_per_latent: 1 for a deterministic encoder, which gives no log-variances.
        hidden: The widths of dense layers, which then take images too.
    """

    def __init__(
        self,
        shape: Shape = (3, 64, 64),
        latents: int = 10,
        outputs_per_latent: int = 2,
        hidden: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        self.dense = bool(hidden) or len(shape) == 1
        self.centred = not self.dense and _is_small(shape)
        if self.dense:
            outputs = outputs_per_latent * latents
            self.layers = Dense(math.prod(shape), hidden or _HIDDEN, outputs).layers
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
        if self.dense:
            return self.layers(images.flatten(1))
        return self.layers(images.mul(2).sub_(1) if self.centred else images)


class Decoder(nn.Module):
    """Two dense layers, then stride-2 transposed convolutions: latents to logits, or to means.

    >>> sum(p.numel() for network in (Encoder(), Decoder()) for p in network.parameters())
    692567

    Args:
        shape: (channels, height, width) of the images; or (features,), for dense layers alone.
        latents: The size of the input.
        hidden: The widths of the encoder's dense layers, which this then mirrors.
    """

    def __init__(
        self, shape: Shape = (3, 64, 64), latents: int = 10, hidden: Sequence[int] | None = None
    ) -> None:
        super().__init__()
        if hidden or len(shape) == 1:
            self.layers = Dense(latents, (hidden or _HIDDEN)[::-1], math.prod(shape)).layers
            self.layers.append(nn.Unflatten(1, tuple(shape)))
            return
        depth, left = _halvings(shape)
        widths = [64, *[*[64] * depth, 32, 32, shape[0]][-depth:]]
        *inner, last = itertools.starmap(Upsample, itertools.pairwise(widths))
        self.layers = nn.Sequential(
            *_rectified(nn.Linear(latents, 256), nn.Linear(256, 64 * math.prod(left))),
            nn.Unflatten(1, (64, *left)),
            *_rectified(*inner),
            last,
        )
        _initialise(self, shape)

    def forward(self, z: Tensor) -> Tensor:
        return self.layers(z)


def describe(shape: Shape, hidden: Sequence[int] | None = None) -> str:
    """The name of the default networks for this shape, for the record.

    >>> [describe(shape) for shape in [(3, 64, 64), (1, 32, 32), (3, 48, 64), (20,)]]
    ['paper', '32 px', '48 x 64 px', 'dense']
    """
    if hidden:
        return f"dense {' x '.join(map(str, hidden))}"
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


class Upsample(nn.ConvTranspose2d):
    """A transposed convolution of kernel 4 that doubles the side, twice as fast on a CPU."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 4, 2, 1)

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        if not input.is_cpu or is_mapped(input, self.weight):
            return super().forward(input)
        mixed = torch.is_autocast_enabled("cpu")
        dtype = torch.get_autocast_dtype("cpu") if mixed else self.weight.dtype
        input = input.contiguous(memory_format=torch.channels_last)
        return _Upsample.apply(*(t.to(dtype) for t in (input, *self.parameters())))


class _Upsample(torch.autograd.Function):
    """Takes both gradients from the kernels of an ordinary convolution, which are better tuned."""

    @staticmethod
    def forward(input: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        if len(bias) > _THIN:
            return conv_transpose2d(input, weight, bias, 2, 1)
        return _by_phases(input, weight, bias)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[:2])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        input, weight = ctx.saved_tensors
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        return (
            conv2d(gradient, weight, None, 2, 1),
            conv2d_weight(gradient, weight.shape, input, 2, 1),
            gradient.permute(0, 2, 3, 1).flatten(0, 1).sum(0).sum(0),  # In the order of memory.
        )


def _by_phases(input: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """One 2 x 2 convolution gives all four pixels of each 2 x 2 block, which are then laid out."""
    (batch, inputs, height, width), outputs = input.shape, len(bias)
    kernel = weight.reshape(inputs, outputs, 2, 2, 2, 2).flip(2, 4).permute(3, 5, 1, 0, 2, 4)
    phases = conv2d(input, kernel.reshape(4 * outputs, inputs, 2, 2), bias.repeat(4), padding=1)
    blocks = phases.permute(0, 2, 3, 1).unflatten(-1, (2, 2 * outputs)).transpose(2, 3)
    padded = blocks.reshape(batch, 2 * height + 2, 2 * width + 2, outputs).permute(0, 3, 1, 2)
    return padded[:, :, 1:-1, 1:-1].contiguous(memory_format=torch.channels_last)


class Standardise(nn.Module):
    """Shifts and scales each value of a row; not at all until `fit` is called."""

    mean: Tensor
    scale: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("scale", torch.ones(shape))

    def fit(self, rows: Tensor) -> None:
        """Give these rows the mean 0 and the variance 1. A constant value keeps its scale."""
        scale, mean = torch.std_mean(rows, 0, correction=0)
        self.mean.copy_(mean)
        self.scale.copy_(scale.where(scale > 0, 1))

    @property
    def fitted(self) -> bool:
        """Whether it changes anything."""
        return bool(self.mean.any() or (self.scale != 1).any())

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.mean) / self.scale

    def undo(self, rows: Tensor) -> Tensor:
        """The values in their own units."""
        return rows * self.scale + self.mean
