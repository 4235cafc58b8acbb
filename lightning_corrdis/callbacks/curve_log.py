"""A run's `curves.csv`: what was logged at each step, whole across restarts."""

import csv
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities import rank_zero_only

from lightning_corrdis.io.atomic import atomic
from lightning_corrdis.io.run_folders import CURVES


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
            return
        try:
            with self.path.open("a", encoding="utf-8", newline="") as stream:
                csv.DictWriter(stream, self._columns).writerow({"step": step} | values)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path)) from error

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
