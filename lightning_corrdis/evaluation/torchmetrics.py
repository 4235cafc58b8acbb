"""The array metrics as a torchmetrics `Metric`, for a LightningModule of your own."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.core import GROUPS, Backend, Evaluation, Group, find_metrics
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.io.tables import CodesFile, split_of
from lightning_corrdis.metrics import BACKENDS
from lightning_corrdis.metrics.checks import as_floats
from lightning_corrdis.schema import Verdict

ARRAY_GROUPS = tuple(group for group in GROUPS if group != "intervention")
_DIGITS = (0, 22, 44)
"""A subject's number is kept as three digits, each of which float32 holds exactly."""


class DisentanglementScores(Metric):
    """Collect codes and factors from every batch and rank, and score them together.

    `compute` returns scores under the keys of `scores.json`, NaN where one is undefined. A seeded
    shuffle holds out a third of the rows for the accuracies. The result depends neither on the
    order of the rows nor on how they were divided among batches and ranks.

    Args:
        factors: The factors' names, in the order of their columns.
        pairs: The correlated pairs, by name.
        continuous: The names of the continuous factors. The others hold class indices. NaN is a
            missing label.
        groups: Which scores to compute. `disentanglement` is DCI, MIG and the accuracies;
            `standard` is SAP, modularity, explicitness and IRS; `fairness` is demographic parity.
        trees: What builds the trees.
        seed: Seeds the shuffle and the trees.
        exact_labels: Whether the labels have no errors.

    >>> factors = torch.cartesian_prod(torch.arange(4), torch.arange(3)).repeat(150, 1)
    >>> metric = DisentanglementScores(["size", "shape"], groups=["disentanglement"])
    >>> metric.update(factors / 2, factors)
    >>> round(metric.compute()["dci/disentanglement"].item(), 3)
    1.0
    """

    is_differentiable = False
    full_state_update = False

    values: list[Tensor]
    latents: Tensor

    def __init__(
        self,
        factors: Sequence[str] = (),
        *,
        pairs: Sequence[tuple[str, str]] = (),
        continuous: Collection[str] = (),
        groups: Sequence[Group] = ARRAY_GROUPS,
        trees: Backend = "xgboost",
        seed: int = 0,
        exact_labels: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.names = tuple(factors)
        if len(set(self.names)) < len(self.names):
            raise CorrdisError(f"The factors {self.names} repeat a name. Give each its own.")
        if any(isinstance(pair, str) or len(pair) != 2 or pair[0] == pair[1] for pair in pairs):
            raise CorrdisError(f"{pairs!r} is no list of pairs. Give one such as [('a', 'b')].")
        _require_among([*continuous, *(name for pair in pairs for name in pair)], self.names)
        _require_among([g for g in groups if isinstance(g, str) and "." not in g], ARRAY_GROUPS)
        _require_among([trees], BACKENDS)
        self.pairs = tuple((self.names.index(a), self.names.index(b)) for a, b in pairs)
        self.continuous = tuple(name in continuous for name in self.names)
        self.groups = tuple(groups) if self.names else ("unsupervised",)
        find_metrics(groups)
        self.trees, self.seed, self.exact_labels = trees, seed, exact_labels
        # Flat, because a rank that saw no batch cannot know how wide a row is.
        self.add_state("values", [], dist_reduce_fx="cat")
        self.add_state("latents", torch.tensor(0), dist_reduce_fx="max")

    def update(
        self, codes: Tensor, factors: Tensor | None = None, subjects: Tensor | None = None
    ) -> None:
        """Keep (rows, latents) codes and (rows, factors) factors, in float32.

        If rows repeat a patient or a speaker, give `subjects`, a whole number for each row.
        """
        if codes.ndim != 2 or int(self.latents) not in (0, codes.shape[1]):
            raise CorrdisError(
                f"The codes have shape {tuple(codes.shape)}. "
                "Pass (rows, latents), with the same latents in every batch."
            )
        factors = codes[:, :0] if factors is None else factors
        if factors.shape != (len(codes), len(self.names)):
            raise CorrdisError(
                f"The factors have shape {tuple(factors.shape)}. Pass one row for each code and "
                f"one column for each name: {(len(codes), len(self.names))}."
            )
        self.latents = torch.tensor(codes.shape[1], device=self.device)
        subjects = codes.new_zeros(len(codes), dtype=torch.long) if subjects is None else subjects
        digits = [(subjects.long().view(-1, 1) >> shift) % 2**22 for shift in _DIGITS]
        parts = [p.detach().to(self.device, torch.float32) for p in (codes, factors, *digits)]
        self.values.append(torch.cat(parts, dim=1).flatten())

    def forward(
        self, codes: Tensor, factors: Tensor | None = None, subjects: Tensor | None = None
    ) -> None:
        """Update, and return nothing: the scores of one batch are slow and mean little."""
        self.update(codes, factors, subjects)

    def sync(self, *args: Any, **kwargs: Any) -> None:
        """Gather every rank's rows."""
        # The stand-in that torchmetrics gives an empty rank has the module's dtype, not the rows'.
        if isinstance(self.values, list) and not self.values:
            self.values.append(torch.empty(0, dtype=torch.float32, device=self.device))
        super().sync(*args, **kwargs)

    def compute(self) -> dict[str, Tensor]:
        """Score all rows since the last `reset`."""
        evaluation = self._evaluation()
        return {
            key: torch.tensor(score, dtype=torch.float32, device=self.device)
            for group in self.groups
            for key, score in evaluation.findings(group).scores.items()
        }

    def _evaluation(self) -> Evaluation:
        latents, values = int(self.latents), dim_zero_cat(self.values)
        width = latents + len(self.names) + len(_DIGITS)
        if not latents or len(values) < 3 * width:
            raise CorrdisError("There are fewer than 3 rows to score. Call `update` with more.")
        rows = values.reshape(-1, width).cpu().double().numpy()
        missing = np.isnan(rows) & (np.arange(width) >= latents)
        as_floats(np.where(missing, 0, rows), "the codes, followed by the factors,")
        rows = rows[np.lexsort(rows.T)]
        codes, factors, digits = np.split(rows, [latents, -len(_DIGITS)], axis=1)
        subjects = np.unique(digits, axis=0, return_inverse=True)[1]
        file = CodesFile(codes, (), self._labels(factors, subjects if subjects.any() else None))
        split = split_of(file, self.seed)
        return Evaluation.of(file, split, self.pairs, backend=self.trees, seed=self.seed)

    def _labels(self, factors: FloatArray, subjects: IntArray | None) -> Labels:
        values = factors.copy()
        classes: list[tuple[str, ...] | None] = [None] * len(self.names)
        for column in np.flatnonzero(np.logical_not(self.continuous)):
            known = np.isfinite(factors[:, column])
            seen, values[known, column] = np.unique(factors[known, column], return_inverse=True)
            classes[column] = tuple(f"{value:.15g}" for value in seen)
        ordered = (True,) * len(self.names)
        return Labels(self.names, values, tuple(classes), ordered, subjects, self.exact_labels)


class ConditionalLeak(DisentanglementScores):
    """The conditional leak and its verdicts, which need no trees.

    `compute` returns `leak/pair` with its interval, and `leak/median_other`. The arguments are
    those of `DisentanglementScores`.
    """

    def __init__(
        self,
        factors: Sequence[str],
        *,
        pairs: Sequence[tuple[str, str]] = (),
        continuous: Collection[str] = (),
        **kwargs: Any,
    ) -> None:
        if len(factors) < 2:
            raise CorrdisError("A leak takes two factors. Give the names of two or more.")
        super().__init__(factors, pairs=pairs, continuous=continuous, groups=["leak"], **kwargs)

    def verdicts(self) -> list[Verdict]:
        """Each pair's verdict, as in `scores.json`. Like `compute`, call it on every rank."""
        with self.sync_context(self.dist_sync_fn, should_sync=self.sync_on_compute):
            return self._evaluation().findings("leak").verdicts


def _require_among(chosen: Collection[str], known: Sequence[str]) -> None:
    for name in chosen:
        if name not in known:
            raise CorrdisError(f"{name!r} is not known here. Choose from {list(known)}.")
