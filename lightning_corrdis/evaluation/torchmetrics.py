"""The array metrics as a torchmetrics `Metric`, for a LightningModule of your own."""

import math
from collections.abc import Collection, ItemsView, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.columns import Columns, require_among
from lightning_corrdis.evaluation.core import GROUPS, Backend, Evaluation, Group, find_metrics
from lightning_corrdis.schema import Verdict

ARRAY_GROUPS = tuple(group for group in GROUPS if group != "intervention")
_DIGITS = (0, 22, 44)
"""A subject's number is kept as three digits, each of which float32 holds exactly."""


class DisentanglementScores(Metric):
    """Collect codes and factors from every batch and rank, and score them together.

    `compute` returns scores under the keys of `scores.json`, NaN where one is undefined. A seeded
    shuffle holds out a third of the rows for the accuracies. The result depends neither on the
    order of the rows nor on how they were divided among batches and ranks. In a LightningModule,
    `self.log_dict(metric)` logs the built-in scores as the epoch ends, and resets it.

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
        self._columns = Columns(self.names, pairs, continuous, exact_labels, trees, seed)
        require_among([g for g in groups if isinstance(g, str) and "." not in g], ARRAY_GROUPS)
        self.groups = tuple(groups) if self.names else ("unsupervised",)
        find_metrics(groups)
        # Lightning looks for what is logged among the modules that it found at the first `log`.
        self.scores = nn.ModuleList(_Score(self, key) for key in self._keys())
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

    def items(self) -> ItemsView[str, Any]:
        """A metric for each score, which is what `log_dict` asks for."""
        return {str(score.key): score for score in self.scores}.items()

    def _keys(self) -> list[str]:
        """The keys of the built-in scores, as a few rows of an ideal code show them."""
        rng = np.random.default_rng(0)
        factors = rng.integers(2, size=(60 + 10 * len(self.names), len(self.names))).astype(float)
        codes = np.hstack([factors, np.zeros((len(factors), 2))])
        evaluation = self._columns.evaluation(codes + rng.normal(0, 0.01, codes.shape), factors)
        groups = [group for group in self.groups if group in ARRAY_GROUPS]
        return [key for group in groups for key in evaluation.findings(group).scores]

    def _evaluation(self) -> Evaluation:
        latents, values = int(self.latents), dim_zero_cat(self.values)
        width = latents + len(self.names) + len(_DIGITS)
        if not latents or len(values) < 3 * width:
            raise CorrdisError("There are fewer than 3 rows to score. Call `update` with more.")
        rows = values.reshape(-1, width).cpu().double().numpy()
        codes, factors, digits = np.split(rows, [latents, -len(_DIGITS)], axis=1)
        subjects = np.unique(digits, axis=0, return_inverse=True)[1]
        return self._columns.evaluation(codes, factors, subjects if subjects.any() else None)


class _Score(Metric):
    """One score of a `DisentanglementScores`, which computes them all once."""

    def __init__(self, whole: DisentanglementScores, key: str) -> None:
        super().__init__(compute_with_cache=False, sync_on_compute=False)
        self._whole, self.key = [whole], key  # In a list, or each would be the other's submodule.

    @property
    def update_called(self) -> bool:
        return self._whole[0].update_called

    def update(self) -> None:
        """The whole metric keeps the rows."""

    def compute(self) -> Tensor:
        return self._whole[0].compute().get(self.key, torch.tensor(math.nan, device=self.device))

    def reset(self) -> None:
        self._whole[0].reset()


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
