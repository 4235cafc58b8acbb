"""Build the trainer: the user's callbacks beside ours, and its place among the ranks."""

import ctypes
import os
import platform
import secrets
from pathlib import Path
from typing import Any

import torch
from jsonargparse import Namespace
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import (
    Checkpoint,
    ModelCheckpoint,
    ProgressBar,
    StochasticWeightAveraging,
)
from pytorch_lightning.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from pytorch_lightning.utilities import rank_zero_only
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from lightning_corrdis import callbacks
from lightning_corrdis.callbacks.evaluator import monitored, needs_scoring
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.run_folders import LAST
from lightning_corrdis.models.optimizing import check_precision
from lightning_corrdis.training.config import Config

VALIDATE_EVERY = 500
"""The most steps between validations, where something watches a score and no flag says."""


def build_trainer(built: Namespace, command: str, folder: Path, first: list[Callback]) -> Trainer:
    """The trainer of a command, with the user's own loggers alone. Nothing is written.

    Args:
        built: The objects of the run's settings.
        command: fit, validate, test or predict.
        folder: Where its callbacks write.
        first: Callbacks that go ahead of all others.
    """
    given, chosen = built.trainer, list(first)
    own = listed(given.callbacks)
    if given.enable_progress_bar is not False and not any(isinstance(c, ProgressBar) for c in own):
        chosen.append(callbacks.Progress())
    # It changes the weights as training ends, so it must do that before they are saved.
    chosen += [callback for callback in own if isinstance(callback, StochasticWeightAveraging)]
    if given.enable_checkpointing is not False:
        chosen.append(built.checkpoint)
    if command in ("fit", "test"):
        chosen += [built.evaluation, *(cls() for cls in callbacks.STANDARD), built.adaptation]
    for callback in own:
        if isinstance(callback, ModelCheckpoint) and callback.dirpath is None:
            callback.dirpath = str((folder / LAST.parent).resolve())
            callback.save_last = None  # `Checkpoints` keeps that one.
    arguments: dict[str, Any] = vars(given) | {
        "default_root_dir": folder,
        "logger": listed(given.logger) or False,
        "callbacks": chosen + [callback for callback in own if callback not in chosen],
        "plugins": _with_environment(listed(given.plugins), given),
        "enable_checkpointing": any(isinstance(callback, Checkpoint) for callback in own),
        "use_distributed_sampler": False,
    }
    if command != "fit":
        arguments["precision"] = 32
    elif given.val_check_interval is None and not given.limit_train_batches:
        arguments["limit_val_batches"] = 0
    is_share = given.val_check_interval is None or isinstance(given.val_check_interval, float)
    if not is_share and given.check_val_every_n_epoch == 1:
        arguments["check_val_every_n_epoch"] = None  # Or callbacks take an interval of 1 for 1.0.
    if given.max_steps == -1 and given.max_epochs is None:
        arguments["max_epochs"] = -1
    try:
        trainer = Trainer(**arguments)
    except (MisconfigurationException, ValueError) as error:
        raise CorrdisError(f"the trainer refuses its settings: {error}") from error
    check_precision(trainer)
    if "multiprocessing" in type(trainer.strategy.launcher).__module__:
        raise CorrdisError(
            "a strategy that spawns or forks its ranks would leave the scores and the W&B run "
            "behind: use --trainer.strategy ddp"
        )
    return trainer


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
        if (epochs := built.trainer.max_epochs or -1) > 0:
            batches = built.trainer.limit_train_batches or built.trainer.overfit_batches
            batches = (
                batches if batches and isinstance(batches, int) else built.data.batches_in_epoch()
            )
            steps = epochs * batches if steps == -1 else min(steps, epochs * batches)
        return VALIDATE_EVERY if steps == -1 else min(max(steps // 10, 1), VALIDATE_EVERY)
    return interval


def listed(value: Any) -> list[Any]:
    """The objects of a trainer's argument that takes one, several, or a switch."""
    if value is None or isinstance(value, bool):
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def _with_environment(plugins: list[Any], trainer: Namespace) -> list[Any]:
    """The user's plugins, and Lightning's launcher where Slurm starts no ranks for this run."""
    own = [*plugins, getattr(trainer.strategy, "cluster_environment", None)]
    is_chosen = any(isinstance(plugin, ClusterEnvironment) for plugin in own)
    if is_chosen or TorchElasticEnvironment.detect() or not SLURMEnvironment.detect():
        return plugins
    if os.environ["SLURM_NTASKS"] == "1" or _is_one_process(trainer):
        return [*plugins, LightningEnvironment()]
    try:
        return [*plugins, SLURMEnvironment(auto_requeue=False)]
    except RuntimeError as error:
        raise CorrdisError(f"Lightning cannot place this job's tasks: {error}") from error


def leads(trainer: Trainer) -> bool:
    """Whether this process is the one that writes and prints. It must fit its launcher."""
    environment = getattr(trainer.strategy, "cluster_environment", None)
    if environment is None and TorchElasticEnvironment.detect():
        environment = TorchElasticEnvironment()
    try:
        if environment:
            environment.validate_settings(trainer.num_devices, trainer.num_nodes)
    except ValueError as error:
        raise CorrdisError(
            f"{error} Set --trainer.devices to the processes on each node, and "
            "--trainer.num_nodes to the nodes"
        ) from error
    # Lightning sets this only for several devices. Loggers would take a lone task 3 for rank 3.
    rank_zero_only.rank = trainer.global_rank  # type: ignore[attr-defined]
    return trainer.is_global_zero


def random_seed(trainer: Namespace) -> int:
    """A random seed. Ranks share it by Lightning's variable; those started apart take 0."""
    started = max(int(os.environ.get(name, 1)) for name in ("WORLD_SIZE", "SLURM_NTASKS"))
    apart = trainer.num_nodes > 1 or (started > 1 and not _is_one_process(trainer))
    return int(os.environ.get("PL_GLOBAL_SEED", 0 if apart else secrets.randbits(31)))


def _is_one_process(trainer: Namespace) -> bool:
    devices = len(trainer.devices) if isinstance(trainer.devices, list) else trainer.devices
    if str(devices) in ("auto", "-1"):
        devices = 1 if trainer.accelerator == "cpu" else torch.cuda.device_count() or 1
    return trainer.num_nodes == 1 and str(devices) == "1"


_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def native_precision(accelerator: str = "auto") -> str:
    """bf16 where the hardware does it natively; emulated, it is slower than fp32."""
    if accelerator in ("auto", "gpu", "cuda") and torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    elif accelerator in ("auto", "cpu"):
        # An older torch cannot say.
        abilities: Any = getattr(torch.cpu, "get_capabilities", dict)()
        native = bool(abilities.get("amx_bf16") or abilities.get("avx512_bf16"))
    else:
        native = False
    return "bf16-mixed" if native else "32-true"


def keep_freed_memory() -> None:
    """Have glibc reuse a step's buffers; by default it maps fresh, zeroed pages for each one."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
