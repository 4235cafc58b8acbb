"""The trainer's arguments: the user's callbacks, loggers and plugins beside ours."""

import warnings
from pathlib import Path
from typing import Any

from jsonargparse import Namespace
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import (
    Checkpoint,
    ModelCheckpoint,
    ProgressBar,
    StochasticWeightAveraging,
    WeightAveraging,
)

from lightning_corrdis import callbacks
from lightning_corrdis.callbacks.monitoring import monitored, needs_scoring
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.io.run_folders import LAST
from lightning_corrdis.training.config import Config
from lightning_corrdis.training.launching import with_environment

VALIDATE_EVERY = 500
"""The most steps between validations, where something watches a score and no flag says."""
_LOCAL_HARDWARE = {"accelerator": "auto", "strategy": "auto", "devices": 1, "num_nodes": 1}


class NoMoreSteps(Callback):
    """Lets a run that has ended, but lacks its scores, go straight to them."""

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        trainer.should_stop = True


def validation_interval(config: Config, built: Namespace) -> Any:
    """When `fit` validates: as asked, or else often enough for what watches a score, or never.

    An endless stream has no epoch at whose end Lightning would do it.
    """
    interval, steps = (config["trainer"][key] for key in ("val_check_interval", "max_steps"))
    keys = monitored(listed(built.trainer.callbacks))
    schedulers = (
        config.get("lr_scheduler"),
        config["model"].get("init_args", {}).get("lr_scheduler"),
    )
    if "ReduceLROnPlateau" in str(schedulers):
        keys.append(built.get("lr_scheduler.init_args.monitor") or "validation/loss")
    scores, scoring = list(filter(needs_scoring, keys)), built.evaluation.every_n_steps
    if scores and scoring:
        return interval or scoring
    if scores and type(built.model).validation_step.__module__.startswith("lightning_corrdis."):
        raise CorrdisError(
            f"{scores[0]} is monitored, but only scored at the end: set "
            "--evaluation.every_n_steps, or monitor validation/loss"
        )
    if interval is None and keys:
        return VALIDATE_EVERY if steps == -1 else min(max(steps // 10, 1), VALIDATE_EVERY)
    return interval


def check_epochs(given: Namespace) -> None:
    """Say so where `max_epochs` waits for the end of an endless stream."""
    if (given.max_epochs or -1) < 0 or given.limit_train_batches or given.overfit_batches:
        return
    problem = (
        "max_epochs has no effect, because the batches are an endless stream: set "
        "--trainer.max_steps, or give an epoch a length with --trainer.limit_train_batches"
    )
    if given.max_steps == -1 and not (given.max_time or given.callbacks):
        raise CorrdisError(problem)
    warnings.warn(problem, CorrdisWarning, stacklevel=1)


def trainer_arguments(built: Namespace, command: str) -> dict[str, Any]:
    """What `Trainer` gets in place of the config's values, but for folder and loggers."""
    given = built.trainer
    own = listed(given.callbacks)
    has_bar = any(isinstance(callback, ProgressBar) for callback in own)
    is_shown = not has_bar and given.enable_progress_bar is not False
    chosen: list[Callback] = [callbacks.Progress()] if is_shown else []
    if given.enable_checkpointing is not False:
        chosen.append(built.checkpoint)
    # These change the weights as training ends, so they must do that before the scoring.
    chosen += [c for c in own if isinstance(c, WeightAveraging | StochasticWeightAveraging)]
    if command in ("fit", "test"):
        chosen += [built.evaluation, *(cls() for cls in callbacks.STANDARD), built.adaptation]
    arguments = {
        "callbacks": chosen + [callback for callback in own if callback not in chosen],
        "plugins": with_environment(listed(given.plugins), given),
        "enable_checkpointing": any(isinstance(callback, Checkpoint) for callback in own),
        "use_distributed_sampler": False,
    }
    if command == "fit" and given.val_check_interval is None and not given.limit_train_batches:
        arguments["limit_val_batches"] = 0
    if given.val_check_interval is not None and given.check_val_every_n_epoch == 1:
        arguments["check_val_every_n_epoch"] = None  # Or callbacks take an interval of 1 for 1.0.
    if given.max_steps == -1 and given.max_epochs is None:
        arguments["max_epochs"] = -1
    return arguments


def place_checkpoints(own: Any, folder: Path) -> None:
    """Have a stock ModelCheckpoint write into the run's folder, unless it names another."""
    for callback in listed(own):
        if isinstance(callback, ModelCheckpoint) and callback.dirpath is None:
            callback.dirpath = str((folder / LAST.parent).resolve())
            callback.save_last = None  # `Checkpoints` keeps that one.


def scoring_hardware(command: str, args: list[str]) -> dict[str, Any]:
    """fp32 on one device of any kind, but for what the flags ask. `predict` writes from one."""
    flags = {arg.split("=")[0] for arg in args}
    if command == "predict":
        flags &= {"--trainer.accelerator"}
    unasked = {k: v for k, v in _LOCAL_HARDWARE.items() if f"--trainer.{k}" not in flags}
    return unasked | {"precision": 32}


def listed(value: Any) -> list[Any]:
    """The objects of a trainer's argument that takes one, several, or a switch."""
    if value is None or isinstance(value, bool):
        return []
    return list(value) if isinstance(value, list | tuple) else [value]
