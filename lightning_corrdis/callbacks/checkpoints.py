"""Keep one whole checkpoint at all times, and save it when the run is told to stop."""

import math
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.plugins.io import TorchCheckpointIO

from lightning_corrdis.errors import CorrdisError, DivergedError
from lightning_corrdis.io.checkpoint_files import KEY, read_checkpoint, write_checkpoint
from lightning_corrdis.io.run_folders import LAST
from lightning_corrdis.models.optimizing import ends_step, reads_device

_STOPS = ("SIGTERM", "SIGINT", "SIGUSR2", "SIGBREAK")
STOP_SIGNALS = [getattr(signal, name) for name in _STOPS if hasattr(signal, name)]


class Stopped(SystemExit):
    """A signal ended the run, and its checkpoint holds every step that was taken."""

    def __init__(self, number: int, step: int) -> None:
        super().__init__(128 + number)
        self.signal, self.step = signal.Signals(number), step


class Paused(Exception):
    """Training has reached a step at which it was to pause, and its checkpoint is saved."""


class AtomicCheckpointIO(TorchCheckpointIO):
    """Writes beside the target and renames, and loads nothing but weights and plain values."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        write_checkpoint(checkpoint, path)

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return read_checkpoint(path)


class Checkpoints(Callback):
    """Saves `checkpoints/last.ckpt` at the start, at intervals, at the end, on a signal or error.

    Give it to the trainer ahead of the `Evaluator`, with `enable_checkpointing=False`.

    Args:
        every_n_steps: Steps between checkpoints.
        keep_every_n_steps: Steps between checkpoints that are kept, as `step-N.ckpt`.

    Attributes:
        extra: Plain values that go into each checkpoint.
        pauses_at: Whether to save and raise `Paused` once so many steps are taken.
    """

    def __init__(self, every_n_steps: int = 1000, keep_every_n_steps: int | None = None) -> None:
        if min(every_n_steps, 1 if keep_every_n_steps is None else keep_every_n_steps) < 1:
            raise CorrdisError("the steps between checkpoints must be 1 or more")
        self.every_n_steps, self.keep_every_n_steps = every_n_steps, keep_every_n_steps
        self.extra: dict[str, Any] = {}
        self.pauses_at: Callable[[int], bool] | None = None
        self._handlers: dict[int, Any] = {}
        self._signal = self._first_step = 0
        self._is_whole = False
        """Whether weights, optimizer and counters are all at the end of the same step."""
        self._saved_step: int | None = None
        self._idle = False
        """Whether training is over and saved, so that a signal can end the run at once."""

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if type(trainer.strategy.checkpoint_io) is TorchCheckpointIO:
            trainer.strategy.checkpoint_io = AtomicCheckpointIO()
        self._signal, self._saved_step, self._is_whole, self._idle = 0, None, False, False

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if threading.current_thread() is threading.main_thread():
            self._handlers = {n: signal.signal(n, self._on_signal) for n in STOP_SIGNALS}
        if trainer.global_step == 0:
            self._save(trainer)
        self._first_step = trainer.global_step

    def on_train_batch_start(
        self, trainer: Trainer, pl_module: Any, batch: Any, batch_idx: int
    ) -> None:
        if batch_idx % trainer.accumulate_grad_batches:
            return
        # Only now is the step before wholly over: validated, and seen by callbacks and schedulers.
        if trainer.global_step > self._first_step:
            self._save_if_due(trainer)
            if trainer.world_size == 1 or reads_device(trainer):
                self._stop_if_signalled(trainer)
        if self.pauses_at and self.pauses_at(trainer.global_step):
            self._save(trainer)
            self._stop_if_signalled(trainer)
            raise Paused

    def on_train_epoch_start(self, *_: Any, **__: Any) -> None:
        self._is_whole = False

    on_before_optimizer_step = on_train_epoch_start

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._is_whole = ends_step(trainer, batch_idx)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._saved_step = None  # Why training ended is news to the checkpoint.
        self._save(trainer)
        self._save_if_due(trainer)
        self._stop_if_signalled(trainer)
        self._is_whole, self._idle = False, trainer.is_global_zero  # It tells the other ranks.

    def on_save_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: dict) -> None:
        checkpoint.setdefault(KEY, {}).update(self.extra)
        if "loops" not in checkpoint or not trainer.global_step:
            return
        if math.isinf(trainer.num_training_batches):
            _mark_batch_end(checkpoint["loops"]["fit_loop"], trainer.global_step)
        else:
            _mark_epoch(checkpoint["loops"]["fit_loop"], trainer.num_training_batches)

    def teardown(self, *_: Any, **__: Any) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        self._handlers = {}

    def on_exception(self, trainer: Trainer, pl_module: Any, exception: BaseException) -> None:
        self.teardown()
        is_error = isinstance(exception, Exception) and not isinstance(exception, DivergedError)
        # Saving takes every rank, and the others may not have failed.
        if is_error and self._is_whole and trainer.world_size == 1:
            with suppress(Exception):  # The first error is the one to report.
                self._save(trainer)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self._signal = number
        if self._idle:
            self._idle = False
            raise Stopped(number, self._saved_step or 0)

    def _stop_if_signalled(self, trainer: Trainer) -> None:
        number = self._signal
        if trainer.world_size > 1:
            own = torch.tensor(number, device=trainer.strategy.root_device)
            number = int(trainer.strategy.reduce(own, reduce_op="max"))
        if number:
            self._save(trainer)
            raise Stopped(number, trainer.global_step)

    def _save_if_due(self, trainer: Trainer) -> None:
        step = trainer.global_step
        if step % self.every_n_steps == 0:
            self._save(trainer)
        if self.keep_every_n_steps and step % self.keep_every_n_steps == 0:
            self._save(trainer, LAST.with_stem(f"step-{step}"))

    def _save(self, trainer: Trainer, name: Path = LAST) -> None:
        if name == LAST and self._saved_step == trainer.global_step:
            return
        trainer.save_checkpoint(Path(trainer.default_root_dir) / name, weights_only=False)
        if name == LAST:
            self._saved_step = trainer.global_step


def _mark_batch_end(loop: dict[str, Any], step: int) -> None:
    """Make the loop's counters those of a checkpoint saved at the end of the last batch.

    From any other place Lightning resumes with its logging one step off, or steps a scheduler
    on a validation score that it no longer has. It has no public way to say so, and an exact
    resume needs it.
    """
    for span in ("total", "current"):
        counts = loop["epoch_loop.batch_progress"][span]
        if done := counts["processed"]:
            counts.update(ready=done, started=done, completed=done - 1)
    loop["epoch_loop.state_dict"]["_batches_that_stepped"] = step - 1


def _mark_epoch(loop: dict[str, Any], length: float) -> None:
    """Say whether the last epoch was whole, in a checkpoint that is saved after it has been closed.

    Lightning counts one that `max_steps` cut short as complete, and with `max_steps` it resumes
    inside one that was.
    """
    epochs, batches = loop["epoch_progress"], loop["epoch_loop.batch_progress"]
    if epochs["total"]["completed"] < epochs["total"]["ready"]:
        return
    if batches["is_last_batch"] or batches["current"]["completed"] in (0, length):
        batches |= {"is_last_batch": False, "current": dict.fromkeys(batches["current"], 0)}
    else:
        for counts in epochs["total"], epochs["current"]:
            counts.update(processed=counts["processed"] - 1, completed=counts["completed"] - 1)
