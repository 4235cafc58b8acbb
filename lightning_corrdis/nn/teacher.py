"""Guess every row's labels from a few labelled rows, with too little freedom to memorise them."""

import itertools
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d

_WIDTHS = (0.25, 1.0, 4.0, 16.0)
"""The kernel's squared widths, in mean squared distances between labelled rows."""
_RIDGES = (1e-4, 1e-3, 1e-2, 0.1, 1.0)


def views(inputs: Tensor) -> list[Tensor]:
    """The features (rows, features) that a teacher chooses from, for each factor.

    Images give their colours, and the strength of their edges at two scales, which says little of
    colour. Vectors give themselves.
    """
    if inputs.ndim != 4 or min(inputs.shape[-2:]) < 2:
        return [inputs.flatten(1)]
    inputs = inputs.contiguous()  # Sums over channels are slow where those come last.
    steps = inputs[..., 1:, :].diff(dim=-1), inputs[..., 1:].diff(dim=-2)
    edges = torch.stack([step.square().sum(1) for step in steps], 1).sqrt().sqrt()
    grids = (inputs, 8), (edges, 16), (edges, 4)
    return [adaptive_avg_pool2d(values, side).flatten(1) for values, side in grids]


class Teacher(nn.Module):
    """Kernel ridge regression from inputs to standardised labels, with the partner taken out.

    Leave-one-out error chooses each factor's view, kernel width and ridge. Where factors are
    correlated, a regression predicts each partly through the others. So the leave-one-out
    predictions are regressed on the true labels, and that mixing is inverted.

    Args:
        batches: The labelled inputs, in batches.
        targets: Their labels (rows, factors), each of variance 1.

    Attributes:
        r2: For each factor, the share of its variance that the guesses explain, left one out.
    """

    mean: Tensor
    sharpness: Tensor
    coefficients: Tensor
    unmixing: Tensor
    offset: Tensor
    r2: Tensor

    def __init__(self, batches: Iterable[Tensor], targets: Tensor) -> None:
        super().__init__()
        known = [torch.cat(parts).cpu() for parts in zip(*map(views, batches), strict=True)]
        for index, view in enumerate(known):
            self.register_buffer(f"centre{index}", view.mean(0), persistent=False)
            self.register_buffer(f"view{index}", view - view.mean(0), persistent=False)
        self.register_buffer("mean", targets.mean(0), persistent=False)
        targets = (targets - self.mean).double()
        fits = zip(*_candidates(known, targets), strict=True)
        sharpness, coefficients, left_out = map(torch.stack, fits)
        best, each = (left_out - targets).square().mean(1).argmin(0), torch.arange(len(targets.T))
        left_out = left_out[best, :, each].T
        mixing = torch.linalg.pinv(targets) @ (left_out - left_out.mean(0))
        unmixing = torch.linalg.pinv(mixing, rtol=1e-6)
        errors = (left_out - left_out.mean(0)) @ unmixing - targets
        fitted = {
            "sharpness": sharpness[best],
            "coefficients": coefficients[best, :, each],
            "offset": left_out.mean(0),
            "unmixing": unmixing,
            "r2": 1 - errors.square().mean(0),
        }
        for name, values in fitted.items():
            self.register_buffer(name, values.float(), persistent=False)

    def forward(self, inputs: Tensor) -> Tensor:
        """The guesses (rows, factors)."""
        distances = [
            _distances(view - getattr(self, f"centre{index}"), getattr(self, f"view{index}"))
            for index, view in enumerate(views(inputs))
        ]
        kernel = (-torch.stack(distances, -1) @ self.sharpness.T).exp()
        return ((kernel * self.coefficients.T).sum(1) - self.offset) @ self.unmixing + self.mean


def _distances(first: Tensor, second: Tensor) -> Tensor:
    squares = first.square().sum(1)[:, None] + second.square().sum(1)
    return (squares - 2 * first @ second.T).clamp(min=0)


def _candidates(known: list[Tensor], targets: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Each regression's sharpness (views), coefficients and leave-one-out predictions."""
    for index, width in itertools.product(range(len(known)), _WIDTHS):
        distances = _distances(*[known[index].double()] * 2)
        sharpness = torch.zeros(len(known), dtype=torch.float64)
        sharpness[index] = 1 / (width * distances.mean().clamp(min=1e-12))
        values, vectors = torch.linalg.eigh((-sharpness[index] * distances).exp())
        for ridge in _RIDGES:
            scaled = vectors / (values + ridge)
            coefficients = scaled @ (vectors.T @ targets)
            yield (
                sharpness,
                coefficients,
                targets - coefficients / (scaled * vectors).sum(1)[:, None],
            )
