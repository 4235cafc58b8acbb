"""Keep what made a model, and how long it trained, with its checkpoints and scores."""

import time
from typing import Any

from pytorch_lightning import Callback, Trainer

from lightning_corrdis.callbacks.divergence import DIVERGED, diagnose


class History(Callback):
    """Adds `facts`, the `minutes` of training, and whether it `diverged` to a model's provenance.

    Give it to the trainer ahead of `Checkpoints`. The minutes add up over restarts.
    The clock runs from the first step to the last, so the scoring at the end is not counted.

    Args:
        facts: Plain values by key, such as the run's `parent`.
    """

    def __init__(self, facts: dict[str, Any] | None = None) -> None:
        self.facts = facts or {}
        self._start: float | None = None

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        pl_module.provenance |= self.facts

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        # Where an earlier part of the run was not timed, the sum is unknown.
        before = pl_module.provenance.get("minutes") if trainer.global_step else 0
        self._start = None if before is None else time.monotonic() - 60 * before
        self.on_train_batch_end(trainer, pl_module)
        pl_module.provenance.pop(DIVERGED, None)

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any) -> None:
        if self._start is not None:
            pl_module.provenance["minutes"] = round((time.monotonic() - self._start) / 60, 4)

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        if cause := diagnose(pl_module, trainer.datamodule):
            pl_module.provenance[DIVERGED] = cause
