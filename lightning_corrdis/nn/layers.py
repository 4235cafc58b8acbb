"""Layers that PyTorch lacks, or has in a slower form."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, conv_transpose2d
from torch.nn.grad import conv2d_weight

from lightning_corrdis.nn.modes import is_mapped

_THIN = 4
"""Up to this many output channels, the CPU's own kernel leaves most of each vector empty."""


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
