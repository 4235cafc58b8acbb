"""Run the score callbacks over one shared evaluation, and keep what they find."""

import importlib
import math
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

import pytorch_lightning
import torch
from matplotlib.figure import Figure
from pytorch_lightning import LightningModule, Trainer
from torch import Tensor
from tqdm import tqdm

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.bases import Callback
from lightning_corrdis.callbacks.divergence import DIVERGED, diagnose
from lightning_corrdis.callbacks.progress import CurveLog
from lightning_corrdis.encoding.loop import encode_rows
from lightning_corrdis.errors import CorrdisError, SharedError
from lightning_corrdis.evaluation.core import Backend, Evaluation, find_metrics
from lightning_corrdis.evaluation.plan import CodeBook, Plan, describe
from lightning_corrdis.figures.canvas import save_result
from lightning_corrdis.io.ownership import Output
from lightning_corrdis.io.record import Record, Scores
from lightning_corrdis.io.run_folders import SCORES
from lightning_corrdis.models import Autoencoder, Model
from lightning_corrdis.models.optimizing import ends_step
from lightning_corrdis.nn.modes import judging
from lightning_corrdis.nn.ranks import RankGroup
from lightning_corrdis.sources.population import Population, UnavailableError

Extra = Literal["standard", "intervention", "ood"]
_AVERAGING: Any = getattr(pytorch_lightning.callbacks, "WeightAveraging", ())  # From Lightning 2.6.


@dataclass
class Scoring:
    """One round of scoring, which every `ScoreCallback` reads from and adds to.

    Attributes:
        model: The model, in evaluation mode.
        data: The datamodule.
        codes: From row numbers to codes. It encodes each row once, on all ranks.
        plan: Sample sizes, trees and seed.
        extra: The slower scores that are wanted.
        final: Whether this is the end of `fit`, or `test`.
        draw: Whether figures are wanted.
        record: The scores so far.
        figures: The figures so far, by name.
    """

    model: Any
    data: Any
    codes: Callable[[IntArray], FloatArray]
    plan: Plan
    extra: Collection[Extra] = ()
    final: bool = True
    draw: bool = True
    record: Record = field(default_factory=Record)
    figures: dict[str, Figure] = field(default_factory=dict)

    @property
    def population(self) -> Population:
        """The rows that train and the rows that are scored: until the end, the validation rows."""
        population = self.data.population
        return population if self.final else population.validating

    @cached_property
    def trained(self) -> Population:
        """`population` as it was in training. It raises `UnavailableError` on other data."""
        return self.population.as_trained(self.model.provenance.get("data", {}))

    @cached_property
    def evaluation(self) -> Evaluation:
        """The codes, and the one set of trees that is fitted to them."""
        evaluation = self.plan.evaluate(self.codes, self.population)
        with suppress(UnavailableError):
            if self.trained is not self.population:
                trained = replace(self.plan, independent=False).evaluate(self.codes, self.trained)
                refitted = evaluation.independent or evaluation
                return replace(evaluation, trained=trained, independent=refitted)
        return evaluation


class ScoreCallback(Callback):
    """Adds scores or figures whenever the trainer's `Evaluator` runs, on rank 0 alone.

    A trainer that has no `Evaluator` gets one with the default settings.
    """

    model_class: type[Model] = Autoencoder
    """It does nothing for other models."""

    def score(self, scoring: Scoring) -> None:
        """Add to `scoring.record` or `scoring.figures`."""
        raise NotImplementedError

    def setup(self, trainer: Any, pl_module: LightningModule, stage: str) -> None:
        if not any(isinstance(callback, Evaluator) for callback in trainer.callbacks):
            trainer.callbacks.append(Evaluator())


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
        path: Where its scores were written.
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
        self.path: Path | None = None
        self._ranks = RankGroup(0, 1)
        self._measures: list[dict[str, Tensor]] = []
        self._pending = False

    def setup(self, trainer: Any, pl_module: LightningModule, stage: str) -> None:
        if not (hasattr(data := trainer.datamodule, "test_rows") and isinstance(pl_module, Model)):
            raise CorrdisError(
                "the Evaluator needs a model and a datamodule of lightning-corrdis: with your own, "
                "use only Leak, Disentanglement, Entanglement and Fairness"
            )
        averages = any(isinstance(callback, _AVERAGING) for callback in trainer.callbacks)
        watched = [*filter(needs_scoring, monitored(trainer.callbacks))]
        if averages and watched and self.every_n_steps and stage == "fit":
            raise CorrdisError(
                f"{watched[0]} is scored on the trained weights, but WeightAveraging saves their "
                "average: monitor validation/loss, or score each validation with Leak(pair=...)"
            )
        data.test_rows = self.plan.test_rows
        self.plan = replace(self.plan, seed=data.seed)
        self._ranks = RankGroup(trainer.global_rank, trainer.world_size)
        self._pending, self._measures = self.at_end and stage == "fit", []
        scores = stage == "test" or self._pending or (stage == "fit" and self.every_n_steps)
        if scores and self.plan.trees == "xgboost" and isinstance(pl_module, Autoencoder):
            _require_xgboost()

    def is_due(self, trainer: Trainer) -> bool:
        """Whether the step that has just ended is scored, apart from the scores at the end."""
        step = trainer.global_step
        last = self.at_end and step == trainer.max_steps
        return bool(self.every_n_steps and step % self.every_n_steps == 0 and not last)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if ends_step(trainer, batch_idx) and self.is_due(trainer):
            self._score_in_fit(trainer, pl_module, final=False)

    def on_validation_start(self, trainer: Any, pl_module: LightningModule) -> None:
        # A callback that watches a score must not be shown that of earlier weights.
        fitting = trainer.state.fn == "fit" and not trainer.sanity_checking
        watched = any(map(needs_scoring, monitored(trainer.callbacks)))
        if self.every_n_steps and fitting and watched and not self.is_due(trainer):
            self._score_in_fit(trainer, pl_module, final=False, keep=False)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Not as training ends: other callbacks may still average the weights then, and a run that
        # is resumed at its last step has no such hook.
        if self._pending:
            self._pending, device = False, pl_module.device
            self._score_in_fit(trainer, pl_module.to(trainer.strategy.root_device), final=True)
            pl_module.to(device)

    def on_test_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, *_: Any, **__: Any
    ) -> None:
        self._measures.append(outputs)

    def on_test_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        scores = self._score(trainer, pl_module, get_args(Extra), final=True)
        step = {"step": float(pl_module.provenance.get("steps", 0))}
        pl_module.log_dict(scores | step, rank_zero_only=True)

    def _score_in_fit(self, trainer: Any, model: Any, final: bool, keep: bool = True) -> None:
        model.note_progress()
        with judging(model):
            batches = trainer.datamodule.test_dataloader() if trainer.is_global_zero else ()
            self._measures = [model.test_step(batch, index) for index, batch in enumerate(batches)]
            scores = self._score(trainer, model, self.extra, final, keep)
        show(trainer, scores)
        # The data's own scores serve as an x in plots, on which only final scores may stand.
        scores = {
            k: v for k, v in scores.items() if not math.isnan(v) and (final or k[:5] != "data/")
        }
        for logger in trainer.loggers:
            if not isinstance(logger, CurveLog):
                logger.log_metrics(scores, step=trainer.global_step)
            elif not final:  # Its validation curves are the validation loop's alone.
                logger.log_metrics({k: v for k, v in scores.items() if needs_scoring(k)})

    def _score(
        self, trainer: Any, model: Any, extra: tuple[Extra, ...], final: bool, keep: bool = True
    ) -> Scores:
        data = trainer.datamodule

        def encode(rows: IntArray) -> FloatArray:
            return encode_rows(model.represent, data.source, rows, self.batch_size)

        def task(encode_everywhere: Callable[[IntArray], FloatArray]) -> Scores:
            rows = len(data.source) if isinstance(model, Autoencoder) else 0
            codes = CodeBook(encode_everywhere, rows)
            scoring = Scoring(model, data, codes, self.plan, extra, final, self.figures and keep)
            self._fill(scoring, trainer)
            if keep:
                self._keep(scoring, trainer)
            record = scoring.record
            watched = record.undefined([] if final else monitored(trainer.callbacks))
            return dict.fromkeys(watched, math.nan) | record.scores | record.verdict_scores

        return self._ranks.lead(encode, task)

    def _fill(self, scoring: Scoring, trainer: Any) -> None:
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
        for key in self._measures[0] if self._measures else ():
            values = torch.cat([batch[key].flatten().cpu() for batch in self._measures])
            scoring.record.add({key: values.double().mean().item()})
        callbacks = [c for c in trainer.callbacks if isinstance(c, ScoreCallback)]
        callbacks = [callback for callback in callbacks if isinstance(model, callback.model_class)]
        quiet = not scoring.final or trainer.progress_bar_callback is None
        for callback in tqdm(callbacks, "Scoring", leave=False, disable=quiet or None):
            callback.score(scoring)

    def _keep(self, scoring: Scoring, trainer: Any) -> None:
        output, record = Output(Path(trainer.default_root_dir), "fit"), scoring.record
        paths = {name: save_result(f, output, name) for name, f in scoring.figures.items()}
        self.path = output.write(SCORES, record.write)  # Last: it marks a run as finished.
        for logger in trainer.loggers:
            if scoring.final and hasattr(logger, "log_final"):
                logger.log_final(record, paths.get("leak") or paths.get("probe_leak"))
            for name, path in paths.items() if hasattr(logger, "log_image") else ():
                step = record.protocol.get("steps")
                logger.log_image(f"figures/{name}", [str(path)], step=step)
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


def monitored(callbacks: Iterable[Any]) -> list[str]:
    """The keys that callbacks such as EarlyStopping and ModelCheckpoint watch."""
    return [key for c in callbacks if isinstance(key := getattr(c, "monitor", None), str)]


def needs_scoring(key: str) -> bool:
    """Whether a key comes from the `Evaluator`, and not from training or validation steps."""
    return not key.startswith(("train/", "validation/")) and key not in ("step", "epoch")


def show(trainer: Any, scores: Scores) -> None:
    """Give callbacks the scores. A NaN becomes the worst number, which counts as no gain."""
    trainer.callback_metrics.update({key: torch.tensor(value) for key, value in scores.items()})
    for callback in trainer.callbacks:
        if math.isnan(scores.get(getattr(callback, "monitor", ""), 0)):
            limits = torch.finfo()
            worst = limits.min if getattr(callback, "mode", "min") == "max" else limits.max
            trainer.callback_metrics[callback.monitor] = torch.tensor(worst)
