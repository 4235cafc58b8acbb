"""Build a model's optimiser and scheduler, and keep their rates right across a restart."""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from pytorch_lightning import Trainer
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from lightning_corrdis.errors import CorrdisError

BASE_RATE = "base_lr"
"""The entry of a parameter group that holds its rate before any scheduler."""


def build_optimizer(
    build: Callable[[Iterable], Optimizer], groups: list[dict[str, Any]], learning_rate: float
) -> Optimizer:
    """`build(groups)`. A class, or a `partial` that names no `lr`, gets `learning_rate`."""
    if isinstance(build, type) or (isinstance(build, partial) and "lr" not in build.keywords):
        build = partial(build, lr=learning_rate)
    optimizer = build(groups)
    for group in optimizer.param_groups:
        group[BASE_RATE] = group["lr"]
    return optimizer


def scheduler_config(scheduler: LRScheduler) -> dict[str, Any]:
    """How Lightning steps a scheduler: after each step, because batches may come without epochs."""
    config = {"scheduler": scheduler, "interval": "step"}
    if isinstance(scheduler, ReduceLROnPlateau):
        # Lightning saves and restores it, and `step_on_plateau` steps it after each validation.
        score = "validation/loss" if scheduler.mode == "min" else "validation/elbo"
        return config | {"monitor": getattr(scheduler, "monitor", score), "frequency": sys.maxsize}
    return config


def plateau_configs(trainer: Trainer) -> list[Any]:
    """Those of `scheduler_config`'s schedulers that wait for a validation score."""
    return [config for config in trainer.lr_scheduler_configs if config.frequency == sys.maxsize]


def step_on_plateau(trainer: Trainer) -> None:
    """Show each `ReduceLROnPlateau` the score that it watches."""
    for config in plateau_configs(trainer):
        if config.monitor not in (scores := trainer.callback_metrics):
            raise CorrdisError(
                f"the scheduler watches {config.monitor!r}, which is not logged: "
                f"choose its monitor from {', '.join(sorted(scores))}"
            )
        config.scheduler.step(scores[config.monitor])


def rebase(trainer: Trainer, rates: list[float]) -> None:
    """Make rates that were changed on resuming overrule the restored ones.

    A schedule keeps its place and its shape, and is scaled by the change.
    """
    groups = trainer.optimizers[0].param_groups
    for index, (group, rate) in enumerate(zip(groups, rates, strict=False)):
        before = group.get(BASE_RATE, group["lr"])
        if before and rate != before:
            for key in {"lr", "initial_lr"} & group.keys():
                group[key] = rate * (group[key] / before)
            for config in trainer.lr_scheduler_configs:
                if base_rates := getattr(config.scheduler, "base_lrs", None):
                    base_rates[index] = group["initial_lr"]
        group[BASE_RATE] = rate
