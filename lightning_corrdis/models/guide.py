"""Train with a few labels, beside any regularizer."""

from collections.abc import Iterable
from typing import Any

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from lightning_corrdis.nn.teacher import Teacher

Ties = dict[str, dict[str, Any]]
MOST_ROWS = 500
"""The most labelled rows that choose the latents and fit the teacher. All of them train."""


class Guide(nn.Module):
    """Ties one latent to each labelled factor, by squared error (Locatello et al., 2020).

    An encoder can meet a hundred labels by memorising their images. So the same latents are also
    tied to a `Teacher`'s guesses for every other row. That term's weight falls from 1 for a
    perfect teacher to 0 for one that explains half of the factor's variance.

    Args:
        ties: For each factor by name, its `latent`, and the `mean` and `scale` with which the
            label is mean + scale·latent.
        rows: The datamodule's `labelled_rows`.
        latents: The size of the code.
        batches: The inputs of its first rows, to which the teacher is fitted.
        label_weight: The weight of the labelled rows' error.
        teacher_weight: That of the error against the teacher; with 0 there is no teacher.

    Attributes:
        ties: The ties, each with the teacher's leave-one-out R² as `teacher_r2`.
    """

    readout: Tensor

    def __init__(
        self,
        ties: Ties,
        rows: Any,
        latents: int,
        batches: Iterable[Tensor],
        label_weight: float,
        teacher_weight: float,
    ) -> None:
        super().__init__()
        readout = torch.zeros(latents, len(ties))
        for factor, (name, scale) in enumerate(zip(rows.names, rows.scale, strict=True)):
            readout[ties[name]["latent"], factor] = ties[name]["scale"] / scale
        self.register_buffer("readout", readout, persistent=False)
        self.label_weight, self.teacher_weight = label_weight, teacher_weight
        self.ties, self.teacher = ties, None
        if teacher_weight:
            self.teacher = Teacher(batches, torch.from_numpy(rows.targets[:MOST_ROWS]))
            scores = zip(rows.names, self.teacher.r2.tolist(), strict=True)
            self.ties = {name: ties[name] | {"teacher_r2": round(r2, 3)} for name, r2 in scores}

    def forward(
        self, encoded: Tensor, inputs: Tensor, examples: Tensor, targets: Tensor
    ) -> dict[str, Tensor]:
        """The weighted squared errors of standardised labels, summed over factors.

        Args:
            encoded: The encoder's means (batch, latents) for the training batch.
            inputs: That batch.
            examples: Its means for labelled rows.
            targets: Their standardised labels (batch, factors).
        """
        errors = (examples @ self.readout - targets).square().mean(0)
        terms = {"labels": self.label_weight * errors.sum()}
        if self.teacher is not None:
            errors = (encoded @ self.readout - self.teacher(inputs)).square().mean(0)
            terms["teacher"] = self.teacher_weight * errors @ (2 * self.teacher.r2 - 1).clamp(min=0)
        return terms


def fits(ties: Ties, rows: Any) -> bool:
    """Whether these ties were made for these labels."""
    means = {name: tie["mean"] for name, tie in ties.items()}
    return means == dict(zip(rows.names, rows.mean, strict=True))


def choose_latents(encoded: Tensor, rows: Any, spread: float) -> Ties:
    """`Guide`'s ties: the latents and signs that must change least to equal the labels.

    That is a latent which follows the factor already, or else an unused one. A latent that holds
    something else comes last.

    Args:
        encoded: The encoder's means (rows, latents) for the first labelled rows.
        rows: The datamodule's `labelled_rows`.
        spread: The standard deviation that a tied latent is to have.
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
