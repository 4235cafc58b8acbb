"""A fitted map as a torch module, through which gradients reach the encoder."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lightning_corrdis.adaptation.balancing import Eraser, Reweighter
from lightning_corrdis.adaptation.base import CodeMap
from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.metrics.last_layer import for_each_class

_STEP = 1e-6


def as_module(fitted: CodeMap) -> nn.Module:
    """A last layer gives a logit for each of its `labels`, and any other map the adapted codes."""
    if isinstance(fitted, Reweighter):
        layer = np.vstack([fitted.weights, fitted.bias - fitted.centre @ fitted.weights])
        return _linear(for_each_class(layer) if fitted.classes else layer)
    if isinstance(fitted, Eraser):
        removed = fitted.reading @ fitted.effects
        return _linear(np.vstack([np.eye(len(removed)) - removed, fitted.centre @ removed]))
    return _InNumPy(fitted)


def _linear(layer: FloatArray) -> nn.Linear:
    module = nn.utils.skip_init(nn.Linear, len(layer) - 1, layer.shape[1])
    module.load_state_dict({"weight": torch.tensor(layer[:-1].T), "bias": torch.tensor(layer[-1])})
    return module


class _InNumPy(nn.Module):
    def __init__(self, fitted: CodeMap) -> None:
        super().__init__()
        self.map = fitted

    def forward(self, codes: Tensor) -> Tensor:
        return _Differenced.apply(codes, self.map)


class _Differenced(torch.autograd.Function):
    """Central differences in float64, which take two calls of the map for each latent."""

    @staticmethod
    def forward(ctx: Any, codes: Tensor, fitted: CodeMap) -> Tensor:
        ctx.codes, ctx.map = codes.detach().cpu().double().numpy(), fitted
        return torch.from_numpy(fitted(ctx.codes)).to(codes)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        codes, wanted = ctx.codes, gradient.cpu().double().numpy()
        size = _STEP * (np.abs(codes).max() or 1)
        slopes = [
            ((ctx.map(codes + step) - ctx.map(codes - step)) * wanted).sum(1) / (2 * size)
            for step in size * np.eye(codes.shape[1])
        ]
        return torch.from_numpy(np.stack(slopes, 1)).to(gradient), None
