"""Choose which of a study's runs train together, as one stack in one process."""

import math
import sys
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from pytorch_lightning import LightningModule
from torch import nn

from lightning_corrdis.datamodules import StepDataModule
from lightning_corrdis.models import Autoencoder
from lightning_corrdis.study.grid import PlannedRun, as_arguments
from lightning_corrdis.study.launch import Task, say_alone
from lightning_corrdis.training import config
from lightning_corrdis.training.config_diff import SCORING, canonical, flatten, is_number

_FREE = ("seed_everything", "data.sigma", "wandb", *SCORING)
_FIXED: tuple[str, ...] = ("model.latents", "model.learning_rate", "evaluation.every_n_steps")
_FIXED += ("model.lr_scheduler", "model.optimizer")
_TRAINER = {"max_steps", "precision", "accelerator", "log_every_n_steps", "logger"}
_TRAINER |= {"enable_progress_bar", "enable_model_summary"}
"""The trainer's settings that a stack obeys."""
_ELEMENTWISE = {"Adam", "AdamW", "Adamax", "Adagrad", "RAdam", "RMSprop", "SGD"}
_HOOKS = {
    name
    for name in dir(LightningModule)
    if name.startswith(("on_", "configure_", "optimizer_", "lr_scheduler_", "transfer_"))
} | {"training_step", "backward", "train", "setup"}
_DATA_HOOKS = {name for name in _HOOKS if "transfer" in name} | {"train_dataloader"}
_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d)


def in_stacks(runs: Mapping[Task, PlannedRun], most: int, slots: int, on_gpu: bool) -> list[Task]:
    """The same tasks, each with the name of its stack if it has one.

    Args:
        runs: The study's runs, in their order.
        most: The most runs in a stack.
        slots: How many processes there will be. Stacks are small enough to keep them all busy.
        on_gpu: Whether they have GPUs.
    """
    alike: dict[str, list[Task]] = defaultdict(list)
    for task, run in runs.items():
        if most > 1 and not task.is_over():
            alike[_shape(run)].append(task)
    left, stacked, causes = sum(map(len, alike.values())), dict[Task, str](), Counter[str]()
    for tasks in alike.values():
        count = max(math.ceil(len(tasks) / most), round(slots * len(tasks) / left))
        if count >= len(tasks):
            continue
        has_gpu = on_gpu and tasks[0].accelerator != "cpu"
        if cause := _obstacle(runs[tasks[0]], has_gpu):
            causes[cause] += len(tasks)
            continue
        # Runs with the same batches go side by side, since a stack draws those only once.
        streams = {t: repr([runs[t].settings.get(key) for key in _FREE[:2]]) for t in tasks}
        order = list(dict.fromkeys(streams.values()))
        tasks.sort(key=lambda task: order.index(streams[task]))
        for part in np.array_split(np.arange(len(tasks)), count):
            stacked |= {tasks[i]: tasks[part[0]].folder.name for i in part}
    say_alone(causes, sys.stderr.write)
    return [replace(task, stack=stacked.get(task)) for task in runs]


def _shape(run: PlannedRun) -> str:
    def is_free(key: str, value: object) -> bool:
        return key.startswith(_FREE) or (key.startswith("model.") and is_number(value))

    return repr(
        {k: v for k, v in run.settings.items() if k.startswith(_FIXED) or not is_free(k, v)}
    )


def _obstacle(run: PlannedRun, on_gpu: bool) -> str | None:
    """Why a stack would be wrong or slow for this run, as far as its config shows."""
    settings, built = run.settings, config.build(config.parse(as_arguments(run.flags)))
    model = built.model
    if not isinstance(model, Autoencoder):
        return f"{type(model).__name__} is no Autoencoder"
    for part, base, hooks in (
        (model, Autoencoder, _HOOKS),
        (built.data, StepDataModule, _DATA_HOOKS),
    ):
        for cls in {*type(part).__mro__} - {*base.__mro__}:
            if own := hooks & vars(cls).keys():
                return f"{type(part).__name__} has its own {min(own)}, which a stack would not call"
    if built.trainer.logger not in (None, True, False):
        return "a trainer.logger of your own may not keep the runs of one process apart"
    for key, default in canonical(flatten(config.resolve([])["trainer"])).items():
        if key not in _TRAINER and settings.get(f"trainer.{key}", ...) != default:
            return f"a stack cannot obey trainer.{key}"
    if str(settings["trainer.precision"]) not in ("None", "32", "32-true", "bf16-mixed"):
        return "a stack trains in 32-true or bf16-mixed"
    optimizer = settings.get("optimizer") or settings.get("model.optimizer") or "torch.optim.Adam"
    if optimizer.removeprefix("torch.optim.") not in _ELEMENTWISE:
        return f"in a stack, {optimizer} could mix one run's gradients with another's"
    if "ReduceLROnPlateau" in str([settings.get(f"{key}lr_scheduler") for key in ("", "model.")]):
        return "the runs of a stack share one learning rate"
    if settings.get("data.num_workers"):
        return "a stack cannot obey data.num_workers"
    if not on_gpu and any(isinstance(layer, _CONVOLUTIONS) for layer in model.modules()):
        return "convolutions are faster that way on a CPU"
    return None
