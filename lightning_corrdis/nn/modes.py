"""The modes in which a model runs: measured, or mapped over a stack."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn


def is_mapped(*tensors: Tensor) -> bool:
    """Whether `vmap` or another transform of `torch.func` is at work, which wants stock kernels."""
    return not torch.compiler.is_compiling() and any(
        torch.func.debug_unwrap(tensor) is not tensor for tensor in tensors
    )


@contextmanager
def without_tf32() -> Iterator[None]:
    """Compute float32 in full. By default a GPU's convolutions keep only 10 bits of it."""
    cudnn: Any = torch.backends.cudnn
    kernels = (cudnn.conv, cudnn.rnn, torch.backends.cuda.matmul)
    before = [kernel.fp32_precision for kernel in kernels]
    for kernel in kernels:
        kernel.fp32_precision = "ieee"
    try:
        yield
    finally:
        for kernel, precision in zip(kernels, before, strict=True):
            kernel.fp32_precision = precision


@contextmanager
def judging(model: nn.Module) -> Iterator[None]:
    """Evaluation mode, with no gradients and in full precision. Each part's mode comes back."""
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        with torch.no_grad(), without_tf32():
            yield
    finally:
        for module, training in modes.items():
            module.training = training
