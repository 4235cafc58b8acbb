"""What a trainer's validation is for: the scores that stock callbacks watch."""

import math
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

import torch
from pytorch_lightning import Trainer

from lightning_corrdis.io.record import Record, Scores


def monitored(callbacks: Iterable[Any]) -> list[str]:
    """The keys that callbacks such as EarlyStopping and ModelCheckpoint watch."""
    return [key for c in callbacks if isinstance(key := getattr(c, "monitor", None), str)]


def needs_scoring(key: str) -> bool:
    """Whether a key comes from the `Evaluator`, and not from training or validation steps."""
    return not key.startswith(("train/", "validation/")) and key not in ("step", "epoch")


def skipped(keys: list[str], record: Record) -> list[str]:
    """Those keys whose scores exist, but are undefined for these codes."""
    patterns = [p for entry in record.protocol.get("skipped", ()) for p in entry.split(", ")]
    return [key for key in keys if any(fnmatchcase(key, pattern) for pattern in patterns)]


def show_scores(trainer: Trainer, scores: Scores) -> None:
    """Give callbacks the scores. A NaN becomes the worst number, which counts as no gain."""
    trainer.callback_metrics.update({key: torch.tensor(value) for key, value in scores.items()})
    for callback in trainer.callbacks:  # type: ignore[attr-defined]
        if math.isnan(scores.get(getattr(callback, "monitor", ""), 0)):
            limits = torch.finfo()
            worst = limits.min if getattr(callback, "mode", "min") == "max" else limits.max
            trainer.callback_metrics[callback.monitor] = torch.tensor(worst)


def validates(trainer: Trainer) -> bool:
    """Whether validation runs between the steps of an endless stream."""
    return trainer.enable_validation and trainer.val_check_batch != float("inf")
