"""Train with a few labels, beside any regularizer."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

Ties = dict[str, dict[str, Any]]
"""For each factor by name: its `latent`, and the `mean` and `scale` of label = mean + scale·z."""

_MOST_ROWS = 500
"""The most labelled rows that choose the latents and fit the teacher. All of them train."""
_WIDTHS = (0.25, 1.0, 4.0, 16.0)
"""The teacher's squared kernel widths, in mean squared distances between labelled rows."""
_RIDGES = (1e-4, 1e-3, 1e-2, 0.1, 1.0)


class FewLabelLoss(nn.Module):
    """Ties one latent to each labelled factor, by squared error (Locatello et al., 2020).

    An encoder can meet a hundred labels by memorising their images. So the same latents are also
    tied to a `Teacher`'s guesses for every other row. That term's weight falls from 1 for a
    perfect teacher to 0 for one that explains half of the factor's variance.

    Args:
        rows: The datamodule's `labelled_rows`.
        encode: From a batch of them to the encoder's means.
        scale: From a batch of them to what the teacher sees.
        earlier: The ties of a resumed run, which it keeps if its labels are the same.
        spread: The standard deviation that a tied latent is to have.
        weights: Those of the labelled rows' error and of the teacher's, which 0 leaves out.

    Attributes:
        ties: The ties, each with the teacher's leave-one-out R² as `teacher_r2`.
    """

    def __init__(
        self,
        rows: Any,
        encode: Callable[[Tensor], Tensor],
        scale: Callable[[Tensor], Tensor],
        earlier: Ties,
        spread: float,
        weights: tuple[float, float],
    ) -> None:
        super().__init__()
        batches = list(rows.images(_MOST_ROWS))
        codes = torch.cat([*map(encode, batches)])
        means = dict(zip(rows.names, rows.mean, strict=True))
        same = means == {name: tie["mean"] for name, tie in earlier.items()}
        ties = earlier if same else choose_latents(codes, rows, spread)
        self.readout = _constant(torch.zeros(codes.shape[1], len(ties)))
        for factor, (name, deviation) in enumerate(zip(rows.names, rows.scale, strict=True)):
            self.readout[ties[name]["latent"], factor] = ties[name]["scale"] / deviation
        self.label_weight, self.teacher_weight = weights
        self.ties, self.teacher = ties, None
        if self.teacher_weight:
            self.teacher = Teacher(map(scale, batches), torch.from_numpy(rows.targets[:_MOST_ROWS]))
            scores = zip(rows.names, self.teacher.r2.tolist(), strict=True)
            self.ties = {name: ties[name] | {"teacher_r2": round(r2, 3)} for name, r2 in scores}

    def forward(
        self, codes: Tensor, inputs: Tensor, labelled_codes: Tensor, targets: Tensor
    ) -> dict[str, Tensor]:
        """The weighted squared errors on the labelled rows, and on the batch of `inputs`."""
        with torch.autocast(codes.device.type, enabled=False):
            errors = (labelled_codes @ self.readout - targets).square().mean(0)
            terms = {"labels": self.label_weight * errors.sum()}
            if self.teacher is not None:
                errors = (codes @ self.readout - self.teacher(inputs)).square().mean(0)
                trust = (2 * self.teacher.r2 - 1).clamp(min=0)
                terms["teacher"] = self.teacher_weight * errors @ trust
        return terms


def choose_latents(encoded: Tensor, rows: Any, spread: float) -> Ties:
    """The latents and signs that must change least to equal the labels of the first rows.

    That is a latent which follows the factor already, or else an unused one. A latent that holds
    something else comes last.
    """
    codes = encoded.cpu().double().numpy() / spread
    covariance = rows.targets[: len(codes)].T @ (codes - codes.mean(0)) / len(codes)
    factors, latents = linear_sum_assignment(codes.var(0) - 2 * abs(covariance))
    return {
        rows.names[f]: {
            "latent": int(latent),
            "mean": float(rows.mean[f]),
            "scale": float(rows.scale[f] / spread * (-1 if covariance[f, latent] < 0 else 1)),
        }
        for f, latent in zip(factors, latents, strict=True)
    }


class Teacher(nn.Module):
    """Kernel ridge regression from inputs to labels: it has too little freedom to memorise them.

    Leave-one-out error chooses each factor's view, kernel width and ridge. Where factors are
    correlated, a regression predicts each partly through the others. So the leave-one-out
    predictions are regressed on the true labels, and that mixing is inverted.

    Args:
        batches: The labelled inputs, in batches.
        targets: Their labels (rows, factors), each of variance 1.

    Attributes:
        r2: For each factor, the share of its variance that the guesses explain, left one out.
    """

    def __init__(self, batches: Iterable[Tensor], targets: Tensor) -> None:
        super().__init__()
        known = [torch.cat(parts).cpu() for parts in zip(*map(_views, batches), strict=True)]
        self.known = nn.ModuleList(map(_Distances, known))
        self.mean = _constant(targets.mean(0))
        targets = (targets - self.mean).double()
        fits = zip(*_candidates(known, targets), strict=True)
        sharpness, coefficients, left_out = map(torch.stack, fits)
        best, each = (left_out - targets).square().mean(1).argmin(0), torch.arange(len(targets.T))
        self.sharpness = _constant(sharpness[best])
        self.coefficients = _constant(coefficients[best, :, each])
        left_out = left_out[best, :, each].T
        centred = left_out - left_out.mean(0)
        unmixing = torch.linalg.pinv(torch.linalg.pinv(targets) @ centred, rtol=1e-6)
        self.offset, self.unmixing = _constant(left_out.mean(0)), _constant(unmixing)
        self.r2 = _constant(1 - (centred @ unmixing - targets).square().mean(0))

    def forward(self, inputs: Tensor) -> Tensor:
        """The guesses (rows, factors)."""
        distances = [known(view) for known, view in zip(self.known, _views(inputs), strict=True)]
        kernel = (-torch.stack(distances, -1) @ self.sharpness.T).exp()
        return ((kernel * self.coefficients.T).sum(1) - self.offset) @ self.unmixing + self.mean


class _Distances(nn.Module):
    """Squared distances to known rows, taken about their mean so that fp32 is enough."""

    def __init__(self, known: Tensor) -> None:
        super().__init__()
        self.centre, self.known = _constant(known.mean(0)), _constant(known - known.mean(0))

    def forward(self, rows: Tensor) -> Tensor:
        return _distances(rows - self.centre, self.known)


def _constant(values: Tensor) -> Tensor:
    """A buffer that no checkpoint holds, since each start of training fits it again."""
    return nn.Buffer(values.float(), persistent=False)


def _views(inputs: Tensor) -> list[Tensor]:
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
    return [_pooled(_pooled(values, side), side).flatten(1) for values, side in grids]


def _pooled(values: Tensor, side: int) -> Tensor:
    """Adaptive average pooling of the last axis, which then changes places with the one before.

    Torch's own takes only sizes that divide on Apple's GPU.
    """
    length = values.shape[-1]
    places, cells = (torch.arange(count, device=values.device) for count in (length, side))
    lead = places[:, None] * side - cells * length
    inside = ((lead > -side) & (lead < length)).to(values.dtype)
    return (values @ (inside / inside.sum(0))).mT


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
            residuals = coefficients / (scaled * vectors).sum(1)[:, None]
            yield sharpness, coefficients, targets - residuals
