"""The modes in which a model runs: measured, or mapped over a stack."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn


def is_mapped(*tensors: Tensor) -> bool:
    """Whether `vmap` or another transform of `torch.func` is at work, which wants stock kernels."""
    try:
        for tensor in () if torch.compiler.is_compiling() else tensors:
            tensor.data_ptr()
    except RuntimeError:  # A transform's tensors have no memory of their own.
        return True
    return False


@contextmanager
def without_tf32() -> Iterator[None]:
    """Compute float32 in full. By default a GPU's convolutions keep only 10 bits of it.

    Torch has flags for each kind of kernel, and older ones that it refuses to read where the two
    disagree. So both are set, and both come back.
    """
    backends: Any = torch.backends
    kernels: list[Any] = []
    if hasattr(backends.cudnn, "conv"):
        kernels = [backends.cudnn.conv, backends.cudnn.rnn]
        kernels += [backends.cuda.matmul, backends.mkldnn.matmul]
    before, in_cudnn, in_products = [kernel.fp32_precision for kernel in kernels], True, "highest"
    with suppress(RuntimeError):
        in_cudnn = backends.cudnn.allow_tf32
    with suppress(RuntimeError):
        in_products = torch.get_float32_matmul_precision()

    def choose(in_cudnn: bool, in_products: str, precisions: list[str]) -> None:
        backends.cudnn.allow_tf32 = in_cudnn
        torch.set_float32_matmul_precision(in_products)
        for kernel, precision in zip(kernels, precisions, strict=True):
            kernel.fp32_precision = precision

    choose(False, "highest", ["ieee"] * len(kernels))
    try:
        yield
    finally:
        choose(in_cudnn, in_products, before)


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
