"""Train runs of one shape as one model, whose every tensor has the runs along its first axis."""

import itertools
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.plugins.io import TorchCheckpointIO
from torch import Tensor, nn

from lightning_corrdis.callbacks import Checkpoints, Progress
from lightning_corrdis.callbacks.checkpoints import Paused
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.models import Model
from lightning_corrdis.nn.tracing import Function
from lightning_corrdis.training.member import Member, Traced

WORTH_COMPILING = 30_000
"""The steps, summed over a stack's runs, from which compiling saves more time than it takes."""
_MOST_AHEAD, _BYTES_AHEAD = 25, 2**25
_SHARED = ("epoch", "global_step", "loops", "lr_schedulers")
"""The entries of a checkpoint that are the same for all runs of a stack."""


def fit_together(runs: Sequence[tuple[Sequence[str], Path]], alone: str) -> None:
    """Train and score runs that differ only in their seeds, their σ and their models' numbers.

    A run that meets any trouble is left at its last checkpoint, for `corrdis fit` to go on from.

    Args:
        runs: Each one's flags for `corrdis fit`, and the file for its output.
        alone: The words before the cause, in the last line of such a run's output.
    """
    with ExitStack() as closing:
        members = list(itertools.starmap(Member, runs))
        for member in members:
            if member.has_stored_rows:  # So that a GPU holds the images once.
                member.data.source = members[0].data.source
            closing.callback(member.leave, "Its stack has stopped.")
        while members := [member for member in members if member.is_waiting]:
            alike: dict[str, dict[Member, Traced]] = defaultdict(dict)
            for member in members:
                with _leaving_on_error([member], alone):
                    member.go_on()
                    if member.is_waiting:
                        traced = member.trace()
                        groups = member.checkpoint["optimizer_states"][0]["param_groups"]
                        shared = member.step, groups, member.checkpoint["lr_schedulers"]
                        alike[f"{shared} {traced.trace.form}"][member] = traced
            for group in alike.values():
                with _leaving_on_error([*group], alone):
                    Stack(group, alone).fit()


@contextmanager
def _leaving_on_error(members: Sequence[Member], alone: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # A user's model can raise anything.
        for member in members:
            member.leave(alone + _first_line(error))


class Stack(Model):
    """Runs that are paused at the same step, and whose training steps have the same form.

    Args:
        members: Each run, with what its `trace` gave.
        alone: As in `fit_together`.
    """

    def __init__(self, members: dict[Member, Traced], alone: str) -> None:
        self._first = first = next(iter(members))
        super().__init__(first.model.learning_rate)
        self._optimization, self.provenance = first.model._optimization, first.model.provenance
        self.members, self._alone = list(members), alone
        self._trace, terms, gradients = members[first]
        self._terms, self._learned = list(terms), list(gradients)
        self._until = first.handover(first.step)
        self._tensors = {
            name: nn.Parameter(self._saved(name).to(tensor.device), tensor.requires_grad)
            for name, tensor in first.state.items()
        }
        self.tensors = nn.ParameterList(self._tensors.values())
        # Runs that differ only in their models have the same batches and the same noise.
        self._streams = [repr((m.data.seed, m.run.request.config["data"])) for m in members]
        self._step = self._merged([*members.values()])
        self._losses: list[Tensor] = []
        self._began = time.monotonic()

    def fit(self) -> None:
        """Take the runs' checkpoints to the step from which they go on by themselves."""
        own: Any = self._first.run.trainer
        kept = self._first.run.config_init.checkpoint
        saving = Checkpoints(kept.every_n_steps, kept.keep_every_n_steps)
        saving.pauses_at = lambda step: step >= self._until
        trainer = Trainer(
            accelerator=own.accelerator,
            devices=1,
            max_steps=own.max_steps,
            log_every_n_steps=own.log_every_n_steps,
            limit_val_batches=0,
            logger=False,
            callbacks=[Progress(), saving],
            plugins=[_EachRun(self), LightningEnvironment()],
            enable_checkpointing=False,
            enable_model_summary=False,
        )
        print(f"Training a stack of {len(self.members)}", file=sys.stderr)
        with suppress(Paused):
            trainer.fit(self, self._batches(), ckpt_path="stack")

    def parameter_groups(self) -> list[dict[str, Any]]:
        ours = {id(tensor): self._tensors[name] for name, tensor in self._first.state.items()}
        groups = self._first.model.parameter_groups()
        return [group | {"params": [ours[id(p)] for p in group["params"]]} for group in groups]

    def on_train_epoch_start(self) -> None:
        """Each run seeds its own noise."""

    def training_step(self, batch: list[Tensor], batch_idx: int) -> Tensor:
        with torch.no_grad():
            losses, *self._gradients = self._step(*self._tensors.values(), *batch)
        self._losses.append(losses)
        return losses.sum()

    def backward(self, *_: Any, **__: Any) -> None:
        for name, gradient in zip(self._learned, self._gradients, strict=True):
            self._tensors[name].grad = gradient.contiguous()

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        every = self.trainer.log_every_n_steps
        if every and self.global_step % every == 0:
            losses = torch.stack(self._losses).cpu().double().mean(0)
            self._losses = []
            for index, member in self._going(losses.isfinite().all(1).tolist()):
                means = dict(zip(self._terms, losses[index].tolist(), strict=True))
                member.log(means | {"loss": sum(means.values())}, self.global_step)
        elif not every:
            self._losses = []

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """`save_each` lets each run describe itself."""

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Each run has loaded its own."""

    def joined_checkpoint(self) -> dict[str, Any]:
        """The runs' checkpoints as one."""
        saved = [member.checkpoint for member in self.members]
        optimizers = [checkpoint["optimizer_states"][0] for checkpoint in saved]
        state = {
            index: {
                key: value
                if key == "step"
                else _stacked(o["state"][index][key] for o in optimizers)
                for key, value in moments.items()
            }
            for index, moments in optimizers[0]["state"].items()
        }
        weights = map(self._saved, self._tensors)
        return saved[0] | {
            "callbacks": {},
            "state_dict": dict(zip(self.state_dict(), weights, strict=True)),
            "optimizer_states": [optimizers[0] | {"state": state}],
        }

    def save_each(self, checkpoint: dict[str, Any], name: str) -> None:
        """Split a checkpoint among the runs' folders. A run that has diverged keeps its last."""
        values = [*self._tensors.values(), *self._losses]
        finite = torch.stack([v.reshape(len(v), -1).isfinite().all(1) for v in values]).all(0)
        (optimizer,) = checkpoint["optimizer_states"]
        minutes = (time.monotonic() - self._began) / 60 / len(self.members)
        for index, member in self._going(finite.tolist()):
            for key, tensor in member.state.items():
                tensor.detach().copy_(self._tensors[key][index])
            own = [p for group in member.model.parameter_groups() for p in group["params"]]
            # Fused Adam takes for granted that a moment is laid out in memory as its weights are.
            state = {
                at: {
                    key: value if key == "step" else torch.empty_like(own[at]).copy_(value[index])
                    for key, value in moments.items()
                }
                for at, moments in optimizer["state"].items()
            }
            progress = {key: checkpoint[key] for key in _SHARED}
            progress["optimizer_states"] = [optimizer | {"state": state}]
            member.save(name, progress, minutes)

    def _saved(self, name: str) -> Tensor:
        return _stacked(member.checkpoint["state_dict"][name] for member in self.members)

    def _going(self, finite: list[bool]) -> Iterator[tuple[int, Member]]:
        for index, member in enumerate(self.members):
            if not finite[index]:
                member.leave(f"{self._alone}its loss or its weights are no longer finite")
            if member.is_waiting:
                yield index, member

    def _batches(self) -> Iterator[list[Tensor]]:
        """For each step to come, every run's batch, the step and every run's noise."""
        drawers = dict(zip(self._streams, self.members, strict=True))
        steps = range(self._first.step, self._first.step + 1)
        while True:
            # Several steps at once take half the time, since training empties a CPU's caches.
            drawn = {key: [self._draw(run, at) for at in steps] for key, run in drawers.items()}
            for runs in zip(*map(drawn.__getitem__, self._streams), strict=True):
                yield (batch := [*map(torch.stack, zip(*runs, strict=True))])
            ahead = min(1 + _BYTES_AHEAD // sum(part.nbytes for part in batch), _MOST_AHEAD)
            steps = range(steps.stop, steps.stop + ahead)

    def _draw(self, member: Member, step: int) -> list[Tensor]:
        now = torch.full((), step, device=member.model.device)
        return [*member.batch(step), now, *self._trace.draw()]

    def _merged(self, traced: list[Traced]) -> Function:
        """The step of all the runs: compiled where that pays, and where there is a compiler."""
        inputs = [*self._tensors.values(), *next(self._batches())]
        module, fixed = self._trace.merged([each.trace for each in traced], inputs)
        work = len(self.members) * (self._until - self._first.step)
        if work >= WORTH_COMPILING or self._first.model.hparams.get("compile"):
            compiled = torch.compile(module, dynamic=False, options={"compile_threads": 1})
            try:
                return self._checked(partial(compiled, *fixed), inputs, traced)
            except Exception as error:
                print(f"The stack is not compiled: {_first_line(error)}", file=sys.stderr)
        return self._checked(partial(module, *fixed), inputs, traced)

    @torch.no_grad()
    def _checked(self, step: Function, inputs: list[Tensor], traced: list[Traced]) -> Function:
        """A step, if it gives each run the losses and gradients that it had by itself."""
        tolerance = 0.01 if self._first.run.trainer.precision == "32-true" else 0.2
        losses, *found = step(*inputs)
        for index, (_, terms, gradients) in enumerate(traced):
            for results, own in ([losses], terms), (found, gradients):
                ours = torch.cat([result[index].flatten() for result in results])
                wanted = torch.cat([value.flatten() for value in own.values()])
                if (ours - wanted).norm() > tolerance * wanted.norm():
                    raise CorrdisError("a stack does not compute what it does by itself")
        return step


class _EachRun(TorchCheckpointIO):
    """A stack has no checkpoint but those of its runs."""

    def __init__(self, stack: Stack) -> None:
        self._stack = stack

    def load_checkpoint(self, *_: Any, **__: Any) -> dict[str, Any]:
        return self._stack.joined_checkpoint()

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        self._stack.save_each(checkpoint, Path(path).name)


def _stacked(tensors: Iterable[Tensor]) -> Tensor:
    return torch.stack(list(tensors)).contiguous()


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__
