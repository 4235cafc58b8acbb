"""A progress bar over the steps of a run, on standard error."""

import sys
from typing import Any

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import ProgressBar
from tqdm import tqdm


class Progress(ProgressBar):
    """Steps done, time left and the loss. Where no terminal shows it, it writes twice a minute."""

    def __init__(self) -> None:
        super().__init__()
        self._enabled = True
        self._bar = tqdm(disable=True)

    def disable(self) -> None:
        self._enabled = False

    def enable(self) -> None:
        self._enabled = True

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        interval = 0.2 if sys.stderr.isatty() else 30
        self._bar = tqdm(
            desc="Training",
            total=trainer.max_steps if trainer.max_steps > 0 else None,
            initial=trainer.global_step,
            unit=" steps",
            mininterval=interval,
            maxinterval=2 * interval,
            dynamic_ncols=True,
            disable=not self._enabled,
        )

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if self._bar.update() and (loss := trainer.callback_metrics.get("train/loss")) is not None:
            self._bar.set_postfix(loss=f"{loss:.1f}", refresh=sys.stderr.isatty())

    def on_train_end(self, *_: Any) -> None:
        self._bar.close()

    def on_exception(self, *_: Any) -> None:
        self._bar.close()
