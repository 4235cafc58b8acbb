"""Run the score callbacks over one shared evaluation, and keep what they find."""

import importlib
import math
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor
from torchmetrics import MeanMetric
from tqdm import tqdm

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.callbacks.curve_log import CurveLog
from lightning_corrdis.callbacks.divergence import DIVERGED, diagnose
from lightning_corrdis.callbacks.monitoring import monitored, needs_scoring, show_scores, skipped
from lightning_corrdis.callbacks.scoring import Extra, Scoring
from lightning_corrdis.encoding.loop import encode_rows
from lightning_corrdis.errors import CorrdisError, SharedError
from lightning_corrdis.evaluation.core import Backend, find_metrics
from lightning_corrdis.evaluation.plan import CodeBook, Plan, describe
from lightning_corrdis.figures import save
from lightning_corrdis.io.record import Scores
from lightning_corrdis.io.run_folders import SCORES
from lightning_corrdis.models import Autoencoder, Model
from lightning_corrdis.nn.modes import judging
from lightning_corrdis.nn.ranks import RankGroup


class ScoreCallback(Callback):
    """Adds scores or figures whenever the trainer's `Evaluator` runs, on rank 0 alone.

    A trainer that has no `Evaluator` gets one with the default settings.
    """

    model_class: type[Model] = Autoencoder
    """It does nothing for other models."""

    def score(self, scoring: Scoring) -> None:
        """Add to `scoring.record` or `scoring.figures`."""
        raise NotImplementedError

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        callbacks = trainer.callbacks  # type: ignore[attr-defined]
        if not any(isinstance(callback, Evaluator) for callback in callbacks):
            callbacks.append(Evaluator())


class Evaluator(Callback):
    """Scores the model at intervals, at the end of `fit`, and in `test`.

    It writes `scores.json` and `figures/` to the run's folder, and mirrors them to the loggers.

    Args:
        every_n_steps: Steps between evaluations during training; null for none.
        at_end: Whether `fit` ends with an evaluation.
        train_rows: Rows for anything fitted or counted.
        test_rows: Rows for accuracies and the ELBO.
        trees: What builds the trees; sklearn is the reference's, and far slower.
        independent: Whether to score on independent factors too.
        extra: Slower scores for `fit`, which `test` always gives: standard (SAP, modularity,
            explicitness, IRS), intervention (BetaVAE and FactorVAE), ood (unseen combinations).
        figures: Whether to draw the figures.
        batch_size: The most images that are encoded at once.
        metrics: More metrics, by name or by an import path such as my_file.MyMetric.

    Attributes:
        latest: The last round of scoring, on rank 0.
    """

    def __init__(
        self,
        every_n_steps: int | None = None,
        at_end: bool = True,
        train_rows: int = 10_000,
        test_rows: int = 5_000,
        trees: Backend = "xgboost",
        independent: bool = True,
        extra: list[Extra] | None = None,
        figures: bool = True,
        batch_size: int = 256,
        metrics: list[str] | None = None,
    ) -> None:
        if min(batch_size, 1 if every_n_steps is None else every_n_steps) < 1:
            raise CorrdisError("the evaluation's every_n_steps and batch_size must be 1 or more")
        self.every_n_steps, self.at_end, self.batch_size = every_n_steps, at_end, batch_size
        self.plan = Plan(train_rows, test_rows, trees, independent)
        self.extra, self.figures = tuple(extra or ()), figures
        self.metrics = find_metrics(metrics or ())
        self.latest: Scoring | None = None
        self._ranks = RankGroup(0, 1)
        self._means: dict[str, MeanMetric] = defaultdict(_mean)
        self._pending = False

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        data = _data(trainer)
        if not hasattr(data, "test_rows"):
            raise CorrdisError("the score callbacks need a datamodule of lightning-corrdis")
        data.test_rows = self.plan.test_rows
        self.plan = Plan(**vars(self.plan) | {"seed": data.seed})
        self._ranks = RankGroup(trainer.global_rank, trainer.world_size)
        self._pending = self.at_end and stage == "fit"
        self._means.clear()
        scores = stage == "test" or self._pending or (stage == "fit" and self.every_n_steps)
        if scores and self.plan.trees == "xgboost" and isinstance(pl_module, Autoencoder):
            _require_xgboost()

    def is_due(self, trainer: Trainer) -> bool:
        """Whether the step that has just ended is scored, apart from the scores at the end."""
        step = trainer.global_step
        last = self.at_end and step == trainer.max_steps
        return bool(self.every_n_steps and step % self.every_n_steps == 0 and not last)

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        if self.is_due(trainer):
            self._score_in_fit(trainer, pl_module, final=False)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # A callback that watches a score must not be shown that of earlier weights.
        fitting = trainer.state.fn == "fit" and not trainer.sanity_checking
        watched = any(map(needs_scoring, monitored(trainer.callbacks)))  # type: ignore[attr-defined]
        if self.every_n_steps and fitting and watched and not self.is_due(trainer):
            self._score_in_fit(trainer, pl_module, final=False, keep=False)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._pending:
            self._pending = False
            self._score_in_fit(trainer, pl_module, final=True)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # A run that is resumed at its last step gets no training hooks, yet may lack its scores.
        if self._pending:
            self.on_train_end(trainer, pl_module.to(trainer.strategy.root_device))

    def on_test_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any
    ) -> None:
        self._accumulate(outputs)

    def on_test_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        scores = self._score(trainer, pl_module, get_args(Extra), final=True)
        step = {"step": float(pl_module.provenance.get("steps", 0))}  # type: ignore[union-attr, operator]
        pl_module.log_dict(scores | step, rank_zero_only=True)

    def _score_in_fit(self, trainer: Trainer, model: Any, final: bool, keep: bool = True) -> None:
        model.note_progress()
        with judging(model):
            if trainer.is_global_zero:
                for index, batch in enumerate(_data(trainer).test_dataloader()):
                    self._accumulate(model.test_step(batch, index))
            scores = self._score(trainer, model, self.extra, final, keep)
        show_scores(trainer, scores)
        scores = {key: value for key, value in scores.items() if not math.isnan(value)}
        for logger in trainer.loggers:
            if not isinstance(logger, CurveLog):
                logger.log_metrics(scores, step=trainer.global_step)
            elif not final:  # Its validation curves are the validation loop's alone.
                logger.log_metrics({k: v for k, v in scores.items() if needs_scoring(k)})

    def _accumulate(self, measures: dict[str, Tensor]) -> None:
        for key, values in measures.items():
            self._means[key].update(values.cpu())

    def _score(
        self, trainer: Trainer, model: Any, extra: tuple[Extra, ...], final: bool, keep: bool = True
    ) -> Scores:
        data = _data(trainer)

        def encode(rows: IntArray) -> FloatArray:
            return encode_rows(model.represent, data.source, rows, self.batch_size)

        def task(encode_everywhere: Callable[[IntArray], FloatArray]) -> Scores:
            codes = CodeBook(
                encode_everywhere, len(data.source) if isinstance(model, Autoencoder) else 0
            )
            scoring = Scoring(model, data, codes, self.plan, extra, final, self.figures and keep)
            self._fill(scoring, trainer)
            if keep:
                self._keep(scoring, trainer)
            watched = [] if final else monitored(trainer.callbacks)  # type: ignore[attr-defined]
            return dict.fromkeys(skipped(watched, scoring.record), math.nan) | scoring.record.scores

        try:
            return self._ranks.lead(encode, task)
        finally:
            self._means.clear()

    def _fill(self, scoring: Scoring, trainer: Trainer) -> None:
        model, data = scoring.model, scoring.data
        described = {"seed": data.seed} | protocol(model, data)
        # On other data, a large loss says nothing about the training.
        is_other = {"source", "fingerprint"} & described.get("trained_on", {}).keys()
        if cause := described.get(DIVERGED) or (not is_other and diagnose(model, data)):
            if scoring.final:  # Before that, training may yet recover.
                model.provenance[DIVERGED] = described[DIVERGED] = cause
            scoring.record.protocol |= described
            scoring.record.skip("*", cause)
            return
        if isinstance(model, Autoencoder):
            scoring.record = scoring.evaluation.record(groups=())
            describe(scoring.record, scoring.population)
            for metric in self.metrics:
                scoring.evaluation.add_to(scoring.record, metric)
        scoring.record.protocol |= described
        scoring.record.add({key: float(mean.compute()) for key, mean in self._means.items()})
        callbacks = [c for c in trainer.callbacks if isinstance(c, ScoreCallback)]  # type: ignore[attr-defined]
        callbacks = [callback for callback in callbacks if isinstance(model, callback.model_class)]
        quiet = not scoring.final or trainer.progress_bar_callback is None
        for callback in tqdm(callbacks, "Scoring", leave=False, disable=quiet or None):
            callback.score(scoring)

    def _keep(self, scoring: Scoring, trainer: Trainer) -> None:
        folder, record = Path(trainer.default_root_dir), scoring.record
        paths = {name: save(f, folder / "figures", name) for name, f in scoring.figures.items()}
        record.write(folder / SCORES)  # Last, because it marks a run as finished.
        for logger in trainer.loggers:
            for name, path in paths.items() if hasattr(logger, "log_image") else ():
                step = record.protocol.get("steps")
                logger.log_image(f"figures/{name}", [str(path)], step=step)  # type: ignore[attr-defined]
        self.latest = scoring


def protocol(model: Any, data: Any) -> dict[str, Any]:
    """The model, its training, and the data on which it is scored."""
    training = dict(model.provenance)
    trained_on = training.pop("data", data.protocol)
    differs = {key: value for key, value in trained_on.items() if data.protocol.get(key) != value}
    return data.protocol | model.protocol | training | ({"trained_on": differs} if differs else {})


def _require_xgboost() -> None:
    """Find out before training what would fail after it."""
    try:
        importlib.import_module("xgboost")
    except (ImportError, OSError, ValueError) as error:
        raise SharedError(
            f"xgboost cannot be loaded ({str(error).strip().splitlines()[0]}): on a Mac run "
            "`brew install libomp`, or pass --evaluation.trees sklearn"
        ) from error


def _data(trainer: Trainer) -> Any:
    return trainer.datamodule  # type: ignore[attr-defined]


def _mean() -> MeanMetric:
    # A NaN must not be dropped from the mean, and only rank 0 computes it.
    return MeanMetric(nan_strategy="disable", sync_on_compute=False).set_dtype(torch.float64)  # type: ignore[return-value]
