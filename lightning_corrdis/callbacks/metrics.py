"""The metrics as callbacks, for our models and for any other LightningModule."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lightning_corrdis.callbacks.evaluator import ScoreCallback, Scoring, monitored, show
from lightning_corrdis.callbacks.validation_rows import ValidationRows
from lightning_corrdis.datamodules import CorrelatedDataModule, StepDataModule
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.evaluation.columns import Columns
from lightning_corrdis.evaluation.core import Evaluation
from lightning_corrdis.evaluation.judgement import View
from lightning_corrdis.io.record import Findings, Record, Scores
from lightning_corrdis.io.tables import MIN_ROWS
from lightning_corrdis.models import Model


class MetricCallback(ScoreCallback):
    """Scores the rows of each validation and test, and logs the scores through Lightning.

    With no arguments, on one of our models and our datamodules, it adds to the `Evaluator`'s scores
    instead. Callbacks with equal arguments share their codes and their trees.

    Args:
        factor_names: The factors, in the order of a batch's columns.
        pair: The two factors in question, or a list of such pairs. Two factors are a pair.
        encode: `encode(module, batch)` or `encode(batch)` gives (codes, factors), or (codes,
            factors, subjects). By default a batch is its inputs and then its factors, and the codes
            are the module's `represent` of the inputs, or else its `forward`.
        continuous: The factors that are quantities. The others are classes, and NaN is no label.
        exact_labels: Whether the labels have no errors.
        view: Whether verdicts look at single `latents` or at directions in a `wide` code.
        most_rows: About how many rows are scored, which are the same ones each time.
        dataloader: Which loader to watch, where there are several.
        prefix: Goes before its keys. In a test, `test/` goes before that.

    Attributes:
        record: What it found in the last validation or test.
    """

    groups: tuple[str, ...] = ()
    """The metrics that it computes."""

    def __init__(
        self,
        factor_names: Sequence[str] | None = None,
        pair: Sequence[str] | Sequence[Sequence[str]] | None = None,
        encode: Callable | None = None,
        continuous: Sequence[str] = (),
        exact_labels: bool = False,
        view: View = "auto",
        most_rows: int = 2_000,
        dataloader: int = 0,
        prefix: str = "",
    ) -> None:
        if most_rows < MIN_ROWS:
            raise CorrdisError(f"most_rows is {most_rows}: give thousands, and at least {MIN_ROWS}")
        self._pairs: Any = [pair] if pair and isinstance(pair[0], str) else pair
        self._names, self._encode, self._most, self._loader = (
            factor_names,
            encode,
            most_rows,
            dataloader,
        )
        self._options: dict[str, Any] = {"continuous": continuous, "exact_labels": exact_labels}
        self._options["view"] = view
        self._columns = self._described(None) if factor_names else None
        self.prefix = prefix
        self._rows: ValidationRows | None = None
        self._evaluation: Evaluation | str = ""
        """Of the last validation, or why it has none."""
        self._logged: set[str] = set()
        self.record: Record | None = None

    @property
    def state_key(self) -> str:
        """It saves no state, but `lightning`'s trainer thinks so, and wants a key for each."""
        return self._generate_state_key(id=id(self))

    def score(self, scoring: Scoring) -> None:
        for group in () if self._columns else self.groups:
            scoring.evaluation.add_to(scoring.record, group)

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        is_ours = isinstance(pl_module, Model) and isinstance(trainer.datamodule, StepDataModule)
        if is_ours and not (self._names or self._pairs or self._encode):
            self._columns = None
            super().setup(trainer, pl_module, stage)
        else:
            self._columns = self._described(trainer.datamodule)
        if self._columns and sum(map(self._logs_alike, trainer.callbacks)) > 1:
            raise CorrdisError(
                f"Lightning would average the scores of two {type(self).__name__} callbacks: "
                'give each a prefix, as in prefix="shifted/"'
            )

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        validates = trainer.enable_validation and trainer.val_check_batch != math.inf
        if self._columns and trainer.limit_val_batches and not validates:
            raise CorrdisError(
                f"{type(self).__name__} scores each validation, and there is none: give a "
                "validation loader, the module a validation_step, which may be empty, and an "
                "endless stream a val_check_interval"
            )

    def on_validation_batch_end(
        self,
        trainer: Any,
        pl_module: Any,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        is_wanted = dataloader_idx == self._loader and not trainer.sanity_checking
        if not (self._columns and is_wanted and self._first_alike(trainer) is self):
            return
        if self._rows is None:
            # `trainer.val_dataloaders` goes on naming those of `fit` in a later `validate`.
            loop = trainer._evaluation_loop
            loader, batches = loop._combined_loader.flattened, loop.max_batches
            own = loader[dataloader_idx], batches[dataloader_idx]
            self._rows = ValidationRows(self._columns.names, self._encode, self._most, *own)
        self._rows.add(pl_module, batch)

    def on_validation_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._rows = None

    def on_validation_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        if not self._columns or trainer.sanity_checking:
            return
        if (first := self._first_alike(trainer)) is self:
            self._evaluation = self._evaluate(self._columns)
        prefix = "test/" * trainer.testing + self.prefix
        self.record, scores = self._scored(first._evaluation)
        pl_module.log_dict({prefix + key: score for key, score in scores.items()}, sync_dist=True)
        # A score that is undefined now must not keep the value that it had before.
        watched = monitored(trainer.callbacks)
        known = [
            k.removeprefix(prefix)
            for k in (*trainer.callback_metrics, *watched)
            if k.startswith(prefix)
        ]
        for key, why in self.record.undefined(known).items():
            show(trainer, {prefix + key: math.nan})
            if prefix + key in watched:
                doubt = (
                    f"{prefix}{key} is monitored, but is undefined and so counts as no gain: {why}"
                )
                warnings.warn(doubt, CorrdisWarning, stacklevel=1)

    on_test_epoch_start = on_validation_epoch_start
    on_test_batch_end = on_validation_batch_end
    on_test_epoch_end = on_validation_epoch_end

    def _scored(self, evaluation: Evaluation | str) -> tuple[Record, Scores]:
        """The record, and those of its scores that are about the code."""
        if isinstance(evaluation, str):
            warnings.warn(f"this validation is not scored: {evaluation}", CorrdisWarning, 1)
            return Findings(skipped={", ".join(self._logged or ["leak/*"]): evaluation}), {}
        record = evaluation.record(())
        described = set(record.scores)
        for group in self.groups:
            evaluation.add_to(record, group)
        scores = {
            k: v for k, v in record.scores.items() if k not in described
        } | record.verdict_scores
        self._logged |= scores.keys()
        return record, scores

    def _logs_alike(self, other: Any) -> bool:
        is_metric = isinstance(other, MetricCallback) and (
            other._columns or other._names or other._pairs
        )
        return other is self or bool(
            is_metric and (other.groups, other.prefix) == (self.groups, self.prefix)
        )

    def _evaluate(self, columns: Columns) -> Evaluation | str:
        rows, self._rows = (self._rows or ValidationRows((), None, 0, None, 0)).gathered(), None
        if (count := len(rows[0]) if rows else 0) < MIN_ROWS:
            return f"loader {self._loader} gave {count} rows, and {MIN_ROWS} are needed"
        if not np.isfinite(rows[0]).all():
            return "the codes are not finite"
        return columns.evaluation(*rows, limit_cost=True)

    def _first_alike(self, trainer: Any) -> "MetricCallback":
        def settings(callback: Any) -> list[Any]:
            return [callback._columns, callback._encode, callback._most, callback._loader]

        others = (
            callback for callback in trainer.callbacks if isinstance(callback, MetricCallback)
        )
        return next(other for other in others if settings(other) == settings(self))

    def _described(self, data: Any) -> Columns:
        """The factors as they were named here, or else as our datamodule knows them."""
        names, pairs, options = self._names, self._pairs, self._options
        if not names and isinstance(data, CorrelatedDataModule):
            labels = data.source.labels(np.arange(1))
            names, pairs = labels.names, pairs or data.joint.pair_names
            quantities = [n for n, flag in zip(names, labels.continuous, strict=True) if flag]
            options = options | {"continuous": quantities, "exact_labels": labels.exact}
        if not names:
            raise CorrdisError(
                f"{type(self).__name__} must know the factors in a validation batch: give it "
                'factor_names, as in factor_names=["label", "background"]'
            )
        return Columns(names, pairs or [names] * (len(names) == 2), **options)


class Leak(MetricCallback):
    """How much of each factor leaks into the code of another, with the verdict on each pair."""

    groups = ("shortcuts", "leak")


class Disentanglement(MetricCallback):
    """DCI, MIG, InfoMEC, MCC, probes and the unsupervised scores; in `corrdis test`, all."""

    groups = ("disentanglement", "unsupervised", "infomec", "mcc", "probe")

    def score(self, scoring: Scoring) -> None:
        super().score(scoring)
        for group in ("standard", "intervention"):
            if group in scoring.extra and not self._columns:
                scoring.evaluation.add_to(scoring.record, group)


class Entanglement(MetricCallback):
    """Pairwise entanglement, from the trees and from mutual information."""

    groups = ("entanglement",)


class Fairness(MetricCallback):
    """Unfairness, or demographic parity where the data allow no intervention."""

    groups = ("fairness",)
