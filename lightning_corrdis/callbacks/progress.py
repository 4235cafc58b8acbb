"""How training is going: a progress bar, and the `curves.csv` of what was logged."""

import csv
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities import rank_zero_only
from tqdm import tqdm

from lightning_corrdis.io.atomic import atomic
from lightning_corrdis.io.run_folders import CURVES


class Progress(ProgressBar):
    """Steps done, time left and the loss. Where no terminal shows it, it writes twice a minute."""

    _enabled, _bar = True, tqdm(disable=True)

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
        moved = self._bar.update(trainer.global_step - self._bar.n) if self._enabled else False
        if moved and (loss := trainer.callback_metrics.get("train/loss")) is not None:
            self._bar.set_postfix(loss=f"{loss:.1f}", refresh=sys.stderr.isatty())

    def on_train_end(self, *_: Any) -> None:
        self._bar.close()

    def on_exception(self, *_: Any) -> None:
        self._bar.close()


class CurveLog(Logger):
    """A logger that keeps one table for a run, where `CSVLogger` starts anew at each restart.

    Args:
        folder: The run's folder.
        clock: Gives the number of steps taken; Lightning's own count for loggers is one less.

    Attributes:
        rows: By step, the values by key.
    """

    name, version = "curves", 0

    def __init__(self, folder: Path, clock: Callable[[], int]) -> None:
        super().__init__()
        self.path, self._clock = folder / CURVES, clock
        self.rows: dict[int, dict[str, float]] = defaultdict(dict)
        self._columns = ["step"]
        self._written = False

    @property
    def save_dir(self) -> str:
        return str(self.path.parent)

    def resume(self, step: int) -> None:
        """Take up the table as far as a checkpoint's step; later steps will be taken again."""
        with suppress(FileNotFoundError), self.path.open(encoding="utf-8", newline="") as stream:
            for row in csv.DictReader(stream):
                with suppress(ValueError, KeyError, TypeError):  # A line that a kill cut short.
                    if (at := int(row.pop("step"))) <= step:
                        self._note(at, {key: float(value) for key, value in row.items() if value})

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """The run's `config.yaml` has them."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        step = max(step or 0, self._clock())
        values = {key: float(value) for key, value in metrics.items() if key != "epoch"}
        if self._note(step, values) or not self._written:
            self._write()
        else:
            with self.path.open("a", encoding="utf-8", newline="") as stream:
                csv.DictWriter(stream, self._columns).writerow({"step": step} | values)

    @rank_zero_only
    def finalize(self, status: str) -> None:
        if status == "success" and self._written:
            self._write()

    def _note(self, step: int, values: dict[str, float]) -> bool:
        """Remember values, and say whether they need a new column."""
        if values:
            self.rows[step] |= values
        self._columns += (new := [key for key in values if key not in self._columns])
        return bool(new)

    def _write(self) -> None:
        """Write the whole table, with one line for each step."""
        with atomic(self.path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
            table = csv.DictWriter(file, self._columns)
            table.writeheader()
            table.writerows({"step": step} | row for step, row in sorted(self.rows.items()))
        self._written = True
