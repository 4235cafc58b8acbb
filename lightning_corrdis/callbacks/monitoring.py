"""What a trainer's validation is for: the scores that stock callbacks watch."""

from collections.abc import Iterable
from typing import Any

from pytorch_lightning import Trainer


def monitored(callbacks: Iterable[Any]) -> list[str]:
    """The keys that callbacks such as EarlyStopping and ModelCheckpoint watch."""
    return [key for c in callbacks if isinstance(key := getattr(c, "monitor", None), str)]


def needs_scoring(key: str) -> bool:
    """Whether a key comes from the `Evaluator`, and not from training or validation steps."""
    return not key.startswith(("train/", "validation/")) and key not in ("step", "epoch")


def validates(trainer: Trainer) -> bool:
    """Whether validation runs between the steps of an endless stream."""
    return trainer.enable_validation and trainer.val_check_batch != float("inf")
