"""One run of a stack: an ordinary `corrdis fit`, which pauses wherever the stack can take over."""

import os
import pickle
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_corrdis.callbacks import CurveLog
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.checkpoint_files import read_checkpoint, write_checkpoint
from lightning_corrdis.io.run_folders import LAST
from lightning_corrdis.nn.tracing import Trace
from lightning_corrdis.sources.official import NAMES
from lightning_corrdis.streams import Stream
from lightning_corrdis.training.command_line import CorrdisCLI

_OF_TORCH = {"_parameters", "_buffers", "_modules"}


class Traced(NamedTuple):
    """A run's training step, and what that gave by name when it was traced."""

    trace: Trace
    terms: dict[str, Tensor]
    gradients: dict[str, Tensor]


class Member:
    """A run that keeps its own folder, loggers and trainer.

    It begins by itself, and takes the last steps before each scoring by itself. Between those it
    is paused, and a stack moves its checkpoint on.

    Args:
        flags: Those of `corrdis fit`.
        log: The file for what that prints.

    Attributes:
        checkpoint: What it saved when it paused.
        is_waiting: Whether it has steps left for a stack.
    """

    def __init__(self, flags: Sequence[str], log: Path) -> None:
        self._log, self.is_waiting = log, True
        with self._printing():
            self.run = CorrdisCLI(["fit", *flags], run=False)
        self.model, self.data = self.run.model, self.run.datamodule
        self.run.config_init.checkpoint.pauses_at = lambda step: self.handover(step) > step
        self._legs = self.run.legs()
        self.checkpoint: dict[str, Any] = {}

    @property
    def step(self) -> int:
        """The step at which it paused."""
        return self.checkpoint["global_step"]

    @property
    def has_stored_rows(self) -> bool:
        """Whether its source is the same for every seed, as a Dataset of the user's need not be."""
        name = str(self.run.request.config["data"].get("init_args", {}).get("source"))
        return name in NAMES or os.path.exists(name)  # noqa: PTH110  It may be too long for a path.

    def handover(self, step: int) -> int:
        """The last logging step before it is next scored, so that its curves lack nothing."""
        trainer: Any = self.run.trainer
        every = self.run.config_init.evaluation.every_n_steps
        scored = min(trainer.max_steps, (step // every + 1) * every if every else trainer.max_steps)
        return scored - 1 - (scored - 1) % (trainer.log_every_n_steps or 1)

    def go_on(self) -> None:
        """Train by itself from its checkpoint, to the next pause or to its end."""
        with self._printing():
            self.is_waiting = next(self._legs, False)
        self.checkpoint = {}
        if self.is_waiting:  # The first checkpoint is from before a model has measured its inputs.
            weights = {"state_dict": deepcopy(self.model.state_dict())}
            self.checkpoint = read_checkpoint(self._folder / LAST) | weights

    def leave(self, line: str) -> None:
        """Close its run as its last checkpoint stands, and end its log with this line."""
        if not self.is_waiting:
            return
        self.is_waiting = False
        with self._printing():
            self._legs.close()
            print(line)

    @property
    def state(self) -> dict[str, Tensor]:
        """Its model's weights and buffers, each once."""
        tensors = self.model.state_dict(keep_vars=True).items()
        return dict({id(t): (name, t) for name, t in tensors if isinstance(t, Tensor)}.values())

    def batch(self, step: int) -> list[Tensor]:
        """The tensors of a step's batch. Torch's generator is then ready for that step's noise."""
        batch = self.model.as_batch(self.data.batch(step))
        self.model.seed_noise(Stream.NOISE, step)
        return [part for part in batch if part is not None]

    def trace(self) -> Traced:
        """Its training step, from `state`, a batch and the step to the losses and gradients."""
        model = self.model.to(self.data.device)
        batch = model.as_batch(self.data.batch(self.step))
        model.check_batch(batch)
        learned = {name: tensor for name, tensor in self.state.items() if tensor.requires_grad}
        terms: dict[str, Tensor] = {}
        gradients: dict[str, Tensor] = {}

        def train(*inputs: Tensor) -> list[Tensor]:
            with self.run.trainer.precision_plugin.forward_context():
                terms.update(model(batch, inputs[-1]))
            values = torch.stack(list(terms.values()))
            found = torch.autograd.grad(values.sum(), [*learned.values()], allow_unused=True)
            gradients.update({k: g for k, g in zip(learned, found, strict=True) if g is not None})
            return [values, *gradients.values()]

        step = torch.tensor(self.step, device=model.device)
        inputs = [*self.state.values(), *(part for part in batch if part is not None), step]
        model.seed_noise(Stream.NOISE, self.step)
        with _keeping_no_state(model):
            return Traced(Trace(train, inputs), terms, gradients)

    def log(self, means: Mapping[str, float], step: int) -> None:
        """Give its loggers the means of the terms, as its own trainer would."""
        logged = {f"train/{name}": mean for name, mean in means.items()} | {"epoch": 0}
        for logger in self.run.trainer.loggers:
            logger.log_metrics(logged, step if isinstance(logger, CurveLog) else step - 1)

    def save(self, name: str, progress: dict[str, Any], minutes: float) -> None:
        """Write a checkpoint with its model's present weights, and the trainer's `progress`."""
        checkpoint = self.checkpoint | progress | {"state_dict": self.model.state_dict()}
        before = self.model.provenance
        self.model.provenance = before | {"steps": progress["global_step"]}
        if "minutes" in before:
            self.model.provenance["minutes"] = round(before["minutes"] + minutes, 4)
        self.model.on_save_checkpoint(checkpoint)
        self.model.provenance = before
        write_checkpoint(checkpoint, self._folder / LAST.with_name(name))

    @property
    def _folder(self) -> Path:
        return Path(self.run.trainer.default_root_dir)

    @contextmanager
    def _printing(self) -> Iterator[None]:
        with self._log.open("a", 1, "utf-8") as log, redirect_stdout(log), redirect_stderr(log):
            yield


class _NoTrainer:
    def __getattr__(self, name: str) -> Any:
        raise CorrdisError(f"its forward reads the trainer's {name}, and not only latents.step")


@contextmanager
def _keeping_no_state(model: Any) -> Iterator[None]:
    """Refuse what a trace would freeze: the trainer's values, and anything in Python that moves."""

    saved = {*map(id, model.state_dict(keep_vars=True).values())}

    def content(value: Any) -> Any:
        if isinstance(value, Tensor):  # Only a saved one is stacked, and may change in place.
            return None if id(value) in saved else value._version
        try:
            return pickle.dumps(value)
        except Exception:  # Anything may refuse.
            return repr([value, getattr(value, "__dict__", None)])

    def state() -> dict[tuple[int, str], tuple[Any, Any]]:
        shared = content([random.getstate(), np.random.get_state()])  # noqa: NPY002
        found: dict[Any, Any] = {(0, "NumPy's or Python's generator"): (None, shared)}
        for module in model.modules():
            own = vars(module) | dict(module.named_buffers(recurse=False))
            for name in own.keys() - _OF_TORCH:
                found[id(module), f"self.{name}"] = own[name], content(own[name])
        return found

    trainer, model.trainer = model.trainer, _NoTrainer()
    before = state()
    try:
        yield
        for key, (value, content) in state().items():
            if key not in before or before[key][0] is not value or before[key][1] != content:
                raise CorrdisError(f"its forward changes {key[1]}")
    finally:
        model.trainer = trainer
