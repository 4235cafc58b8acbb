"""A model's optimiser and scheduler, and their rates across a restart."""

import math
import sys
from functools import partial
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.cli import LRSchedulerCallable, OptimizerCallable
from torch.optim import Adam, AdamW, Optimizer
from torch.optim.lr_scheduler import OneCycleLR, ReduceLROnPlateau

from lightning_corrdis.errors import CorrdisError

_BASE_RATE = "base_lr"
"""The entry of a parameter group that holds its rate before any scheduler."""
_NEVER = sys.maxsize
_NEGLIGIBLE = 1e-34
_MOST_UNREAD_STEPS = 100


class OneCycle(OneCycleLR):
    """Torch's one-cycle schedule, which peaks at the model's rate and ends as training does.

    A run that is resumed with more steps goes on along the longer cycle. Adam's first beta cycles
    too, in every group.

    Args:
        optimizer: Each group's rate is its peak.
        rise: The share of the steps in which the rate rises.
        steps: The cycle's length, by default the trainer's.
    """

    def __init__(self, optimizer: Optimizer, rise: float = 0.1, steps: int | None = None) -> None:
        steps = steps or getattr(optimizer, "max_steps", None)
        if (steps or 0) < 1:
            raise CorrdisError("a one-cycle rate must know its end: set --trainer.max_steps")
        peaks = [group["lr"] for group in optimizer.param_groups]
        # Torch divides by the length of the rise, and refuses a step past the cycle's end.
        length = max(steps or 0, math.ceil(2 / rise))
        super().__init__(optimizer, peaks, length, pct_start=rise)

    def state_dict(self) -> dict[str, Any]:
        return {"last_epoch": self.last_epoch, "_last_lr": self.get_last_lr()}


class Optimization:
    """Builds the optimiser and the scheduler that a model was given.

    Attributes:
        protocol: What the record should say of them, where they are not the default.
    """

    def __init__(
        self, optimizer: OptimizerCallable | None, scheduler: LRSchedulerCallable | None
    ) -> None:
        self._optimizer, self._scheduler = optimizer, scheduler
        self._rates: list[float] = []
        self.protocol: dict[str, Any] = {}

    def configure(
        self, groups: list[dict[str, Any]], rate: float, trainer: Trainer | None
    ) -> dict[str, Any]:
        """Both, as Lightning takes them. A class, or a `partial` with no `lr`, gets `rate`."""
        # Lightning refuses to clip a fused optimiser's gradients in mixed precision.
        fused = not (trainer and trainer.gradient_clip_val)
        # Before torch 2.7, Adam ignores a group's wish for decoupled decay.
        decouples = any(group.get("decoupled_weight_decay") for group in groups)
        usual = partial(AdamW if decouples else Adam, weight_decay=0, fused=fused)
        build: Any = self._optimizer or usual
        if isinstance(build, type) or (isinstance(build, partial) and "lr" not in build.keywords):
            build = partial(build, lr=rate)
        optimizer = build(groups)
        self._rates = [group["lr"] for group in optimizer.param_groups]
        for group in optimizer.param_groups:
            group[_BASE_RATE] = group["lr"]
        own = {"optimizer": type(optimizer).__name__, "learning_rate": self._rates[0]}
        self.protocol = own if self._optimizer else {}
        if self._scheduler is None:
            return {"optimizer": optimizer}
        optimizer.max_steps = trainer and _length(trainer)  # For `OneCycle`, however it is built.
        scheduler = self._scheduler(optimizer)
        self.protocol["lr_scheduler"] = type(scheduler).__name__
        config = {"scheduler": scheduler, "interval": "step"}  # Batches may come without epochs.
        if isinstance(scheduler, ReduceLROnPlateau):
            score = "validation/loss" if scheduler.mode == "min" else "validation/elbo"
            config |= {"monitor": getattr(scheduler, "monitor", score), "frequency": _NEVER}
        return {"optimizer": optimizer, "lr_scheduler": config}

    def start(self, trainer: Trainer, rate: float) -> None:
        """Let rates that were changed on resuming scale the restored schedule, at its place."""
        groups = trainer.optimizers[0].param_groups
        for index, (group, wanted) in enumerate(zip(groups, self._rates, strict=False)):
            before = group.get(_BASE_RATE, group["lr"])
            if before and wanted != before:
                for key in {"lr", "initial_lr", "max_lr", "min_lr"} & group.keys():
                    group[key] = wanted * (group[key] / before)
                for config in trainer.lr_scheduler_configs:
                    if base_rates := getattr(config.scheduler, "base_lrs", None):
                        base_rates[index] = group["initial_lr"]
            group[_BASE_RATE] = wanted
        if self._rates and rate != self._rates[0]:  # As after `LearningRateFinder`.
            self.protocol.setdefault("learning_rate", rate)
        if _on_plateau(trainer) and not trainer.enable_validation:
            raise CorrdisError(
                "ReduceLROnPlateau watches a validation score, but validation is off: "
                "give validation data, and set --trainer.val_check_interval"
            )


def check_precision(trainer: Trainer) -> None:
    """Refuse a precision that converts the weights, since losses and scores are in float32."""
    if trainer.precision not in ("32-true", "bf16-mixed", "16-mixed"):
        raise CorrdisError(
            f"the precision {trainer.precision} would convert the weights, which stay in float32: "
            "choose 32-true, bf16-mixed or 16-mixed"
        )


def _length(trainer: Any) -> int:
    """The step at which training will end, or -1 if that is not yet known."""
    ends, batches = [trainer.max_steps], trainer.limit_train_batches
    if isinstance(batches, int):
        ends.append(
            (trainer.max_epochs or -1) * math.ceil(batches / trainer.accumulate_grad_batches)
        )
    return min((end for end in ends if end > 0), default=-1)


def ends_step(trainer: Trainer, batch_idx: int) -> bool:
    """Whether the optimiser steps after this batch, and does not go on accumulating."""
    taken = batch_idx + 1
    return taken % trainer.accumulate_grad_batches == 0 or taken == trainer.num_training_batches


def reads_device(trainer: Any) -> bool:
    """Whether this step may wait for the device: it logs, or the losses have long been unread."""
    every = trainer.log_every_n_steps or _MOST_UNREAD_STEPS
    return trainer.global_step % every == 0 or (
        every > _MOST_UNREAD_STEPS and trainer.global_step % _MOST_UNREAD_STEPS == 0
    )


def step_on_plateau(trainer: Trainer) -> None:
    """Show `ReduceLROnPlateau` the score of the validation that has just ended.

    Lightning would step it after `ModelCheckpoint` has saved, and checkpoints hold no scores, so
    a resumed run would miss a step. Lightning therefore only saves and restores it.
    """
    for config in _on_plateau(trainer):
        if config.monitor not in (scores := trainer.callback_metrics):
            raise CorrdisError(
                f"the scheduler watches {config.monitor!r}, which is not logged: "
                f"choose its monitor from {', '.join(sorted(scores))}"
            )
        config.scheduler.step(scores[config.monitor])


def _on_plateau(trainer: Trainer) -> list[Any]:
    return [config for config in trainer.lr_scheduler_configs if config.frequency == _NEVER]


def flush_moments(optimizer: Optimizer) -> None:
    """Zero the moments of dead units, which would stick at subnormal numbers and slow a CPU."""
    for state in optimizer.state.values():
        for moment in filter(torch.is_tensor, map(state.get, ("exp_avg", "exp_avg_sq"))):
            moment.masked_fill_(moment.abs() < _NEGLIGIBLE, 0)
