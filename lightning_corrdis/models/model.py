"""The one training step that every model shares."""

import os
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from pytorch_lightning.callbacks import GradientAccumulationScheduler
from pytorch_lightning.cli import LRSchedulerCallable, OptimizerCallable
from pytorch_lightning.core.saving import load_hparams_from_yaml
from pytorch_lightning.trainer.states import TrainerFn
from torch import Tensor

from lightning_corrdis.bases import LightningModule
from lightning_corrdis.errors import CorrdisError, CorrdisWarning, DivergedError
from lightning_corrdis.io import checkpoint_files as checkpoints
from lightning_corrdis.models import optimizing, saving
from lightning_corrdis.models.inputs import positive
from lightning_corrdis.nn.adversaries import Adversary
from lightning_corrdis.streams import Stream, batch_number

_STEPS_BETWEEN_FLUSHES = 50


def _loss(model: "Model", batch: Any, step: Tensor) -> dict[str, Tensor]:
    return model(batch, step)


@cache
def _compiled_loss(device_type: str) -> Callable[..., dict[str, Tensor]]:
    # Not `Module.compile`: under DDP, Lightning sends the whole step through the module's call.
    return torch.compile(_loss, mode="reduce-overhead" if device_type == "cuda" else None)


class Model(LightningModule):
    """A module whose `forward(batch, step)` returns named loss terms, which it sums and logs.

    Torch's generator is seeded from (seed, step) before each step, alike on every rank. So any
    noise that `forward` draws is the same after a restart and on any number of devices. A step
    never waits for the device: the input is checked once, and the losses many steps at a time.

    Args:
        learning_rate: The optimiser's, unless `optimizer` sets one of its own.
        compile: Compile `forward`; on a GPU, into CUDA graphs.
        optimizer: Builds the optimiser from the parameter groups; by default it is Adam.
        lr_scheduler: Builds a scheduler from the optimiser. It steps after each training step,
            and `ReduceLROnPlateau` after each validation.
    """

    strength_argument: str | None = None
    """The argument that says how strongly the method regularises, which reports show."""

    averages_rows = False
    """Whether each term of the loss is a mean over rows, so that gradients may accumulate. A class
    that has its own `regularizer` or `forward` must say so itself."""

    stopped_early = False
    """Whether training has ended before `max_steps`, with nothing left to do."""

    def __init__(
        self,
        learning_rate: float = 1e-4,
        compile: bool = False,
        optimizer: OptimizerCallable | None = None,
        lr_scheduler: LRSchedulerCallable | None = None,
    ) -> None:
        super().__init__()
        given = saving.constructor_arguments(self)
        for name, builder in ("optimizer", optimizer), ("lr_scheduler", lr_scheduler):
            if builder is not None:  # A trained model loads without them.
                given.pop(name, None)
        # Anything but plain values, a network for one, would have to be pickled.
        self._unsaved = [name for name, value in given.items() if not saving.is_plain(value)]
        self.hparams.update({k: v for k, v in given.items() if k not in self._unsaved})
        self._log_hyperparams = False
        self.learning_rate, self._compile = positive("learning_rate", learning_rate), compile
        self._optimization = optimizing.Optimization(optimizer, lr_scheduler)
        self.provenance: dict[str, Any] = {}
        self.ranks = (0, 1)
        """This process's rank, and the number of processes that share a training batch."""
        self._first_step = 0
        self._unchecked: list[tuple[int, dict[str, Tensor]]] = []
        self._means: dict[str, float] = {}

    @LightningModule.trainer.setter  # type: ignore[attr-defined]
    def trainer(self, trainer: Any) -> None:
        if any(cls.__module__.startswith("lightning.") for cls in type(trainer).__mro__):
            raise CorrdisError(
                f"{type(self).__name__} needs `from pytorch_lightning import Trainer`: under "
                "that of `lightning`, only the callbacks and the datamodules work"
            )
        self._trainer = trainer

    @classmethod
    def arguments_for(cls, datamodule: Any) -> dict[str, Any]:
        """The arguments that follow from the data, which the command line fills in."""
        return {}

    def check_data(self, datamodule: Any) -> None:
        """Refuse data that this model cannot train on."""

    def check_batch(self, batch: Any) -> None:
        """Refuse a batch that this model cannot train on. Training shows it the first only."""

    def check_features(self, names: Sequence[str] | None) -> None:
        """Refuse a table whose columns are not those that this model was trained on."""

    def parameter_groups(self) -> list[dict[str, Any]]:
        """The optimiser's parameter groups. A group may set its own `lr` and `betas`.

        Each `Adversary` among the model's modules has one, after the model's own.
        """
        every = [module for module in self.modules() if isinstance(module, Adversary)]
        inner = {part for each in every for part in each.modules() if part is not each}
        adversaries = [each for each in every if each not in inner]
        theirs = {weights for adversary in adversaries for weights in adversary.parameters()}
        return [
            {"params": [weights for weights in self.parameters() if weights not in theirs]},
            *(
                {"params": [*a.parameters()], "lr": a.learning_rate, "betas": (0.5, 0.9)}
                for a in adversaries
            ),
        ]

    def measure(self, batch: Any) -> dict[str, Tensor]:
        """Scores of each row of a held-out batch, by key; their means are reported."""
        raise NotImplementedError

    def validate(self, batch: Any) -> dict[str, Tensor]:
        """Scores of each row of a validation batch, whose means are logged as `validation/`."""
        return {key.rpartition("/")[2]: values for key, values in self.measure(batch).items()}

    def as_batch(self, batch: Any) -> Any:
        """What a data loader gave, in the form that `forward` and `measure` take."""
        return batch

    def _held_out(self, batch: Any) -> Any:
        return self.as_batch(batch)

    @property
    def protocol(self) -> dict[str, Any]:
        """What this model is, for the record."""
        name = self.strength_argument
        strength = self.hparams.get(name, getattr(self, name, None)) if name else None
        return {
            "method": type(self).__name__,
            "strength": float(strength) if isinstance(strength, int | float) else None,
            "learning_rate": self.learning_rate,
        }

    @property
    def _datamodule(self) -> Any:
        return self.trainer.datamodule

    def configure_optimizers(self) -> Any:
        groups = self.parameter_groups()
        built = self._optimization.configure(groups, self.learning_rate, self._trainer)
        now = self._optimization.protocol
        name, before = (facts.get("optimizer", "Adam") for facts in (now, self.provenance))
        if self._trainer and self.trainer.ckpt_path and name != before:
            raise CorrdisError(
                f"the checkpoint holds the state of {before}, which {name} cannot resume from: "
                f"keep {before} as the optimizer"
            )
        return built if "lr_scheduler" in built else built["optimizer"]

    def setup(self, stage: str) -> None:
        optimizing.check_precision(self.trainer)
        scheduled = any(
            isinstance(callback, GradientAccumulationScheduler)
            and max(callback.scheduling.values()) > 1
            for callback in self.trainer.callbacks
        )
        loss = {"averages_rows", "regularizer", "forward"}
        author = next(vars(cls) for cls in type(self).__mro__ if loss & vars(cls).keys())
        accumulates = stage == "fit" and (self.trainer.accumulate_grad_batches != 1 or scheduled)
        if accumulates and not author.get("averages_rows"):
            raise CorrdisError(
                "accumulate_grad_batches would hide part of the batch from the regularizer of "
                f"{type(self).__name__}: raise --data.batch_size instead; if one of yours is a "
                "mean over rows, set averages_rows = True in its class"
            )
        if stage == "fit":
            self.check_data(self._datamodule)

    def on_train_start(self) -> None:
        self._first_step, self._unchecked = self.global_step, []
        self.ranks = (self.trainer.global_rank, self.trainer.world_size)
        self._optimization.start(self.trainer, self.learning_rate)

    def on_train_epoch_start(self) -> None:
        # A DataLoader shuffles with torch's generator, from which validation has also drawn.
        self.seed_noise(Stream.SHUFFLE, self.current_epoch)

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        batch, step = self.as_batch(batch), self.global_step
        if step == self._first_step:
            self.check_batch(batch)
        part = batch_idx % self.trainer.accumulate_grad_batches
        self.seed_noise(Stream.NOISE, batch_number(step, part))
        loss = _compiled_loss(self.device.type) if self._compile else _loss
        terms = loss(self, batch, torch.full((), step, device=self.device))
        for name, term in terms.items():
            if not isinstance(term, Tensor) or term.ndim:
                raise CorrdisError(f"the loss term {name!r} is no scalar tensor: take its mean")
        values = torch.stack(list(terms.values()))
        self._unchecked.append((step + 1, dict(zip(terms, values.detach().unbind(), strict=True))))
        return values.sum()

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if self.device.type == "cpu" and self.global_step % _STEPS_BETWEEN_FLUSHES == 0:
            optimizing.flush_moments(optimizer)

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        if not optimizing.ends_step(self.trainer, batch_idx):
            return
        every = self.trainer.log_every_n_steps
        if every and self.global_step % every == 0:
            # Each logged value costs about a millisecond, so only logging steps log.
            means = self.check_finite()
            self.log_dict({f"train/{name}": mean for name, mean in means.items()}, batch_size=1)
        elif optimizing.reads_device(self.trainer):
            self.check_finite()

    def on_train_end(self) -> None:
        self.note_progress()
        self.ranks = (0, 1)

    def check_finite(self) -> dict[str, float]:
        """Stop on a non-finite term; otherwise give the terms' means since the last check.

        Every rank must call it.
        """
        if not self._unchecked:
            return self._means
        steps, self._unchecked = self._unchecked, []
        values = torch.stack([value for _, terms in steps for value in terms.values()])
        reduced = iter(self.trainer.strategy.reduce(values).tolist())
        history: dict[str, list[float]] = {}
        for step, terms in steps:
            for name, value in zip(terms, reduced, strict=False):
                if not np.isfinite(value):
                    raise DivergedError(
                        f"training diverged: the loss term {name!r} is {value} at step {step}: "
                        "lower the learning rate or that term's weight; the last checkpoint is "
                        "from before it"
                    )
                history.setdefault(name, []).append(value)
        means = {name: float(np.mean(values)) for name, values in history.items()}
        self._means = means | {"loss": sum(means.values())}
        return self._means

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        self.seed_noise(Stream.VALIDATION_NOISE, batch_idx)
        with torch.autocast(self.device.type, enabled=False):
            self._log_means("validation", self.validate(self._held_out(batch)))

    def on_validation_epoch_end(self) -> None:
        if self.trainer.state.fn == TrainerFn.FITTING and not self.trainer.sanity_checking:
            optimizing.step_on_plateau(self.trainer)

    def test_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> dict[str, Tensor]:
        self.seed_noise(Stream.TEST_NOISE, batch_idx)
        with torch.autocast(self.device.type, enabled=False):
            return self.measure(self._held_out(batch))

    def on_test_batch_end(self, outputs: Any, *_: Any, **__: Any) -> None:
        self._log_means("test", outputs if isinstance(outputs, dict) else {})

    def _log_means(self, stage: str, scores: dict[str, Tensor]) -> None:
        for key, values in scores.items():
            name = f"{stage}/{key.rpartition('/')[2]}"
            self.log(name, values.mean(), batch_size=values.numel(), sync_dist=True)

    def seed_noise(self, stream: Stream, step: int) -> None:
        """Seed torch's generators for one purpose at one step, alike on every rank."""
        seed = getattr(self._datamodule, "seed", None)
        seed = int(os.environ.get("PL_GLOBAL_SEED", 0)) if seed is None else seed
        state = stream.torch_seed(seed, step)
        torch.default_generator.manual_seed(state)
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(state)

    def note_progress(self) -> None:
        """Check the steps taken so far, and put them in `provenance`. Every rank must call it."""
        self.check_finite()
        trainer = self.trainer
        kept = {k: v for k, v in self.provenance.items() if not k.startswith("stopped_")}
        self.provenance = kept | {
            "steps": self.global_step,
            "max_steps": trainer.max_steps,
            "precision": trainer.precision,
            "data": getattr(self._datamodule, "protocol", {}),
            **self._optimization.protocol,
        }
        if self.stopped_early:
            self.provenance["stopped_early"] = True
        elif trainer.should_stop or 0 < (trainer.max_epochs or -1) <= trainer.current_epoch:
            self.provenance["stopped_by_trainer"] = True

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if self.trainer.state.fn == TrainerFn.FITTING and self.trainer.state.stage:
            self.note_progress()
            if not all(weights.isfinite().all() for weights in self.parameters()):
                raise DivergedError(
                    "training diverged: the gradient of the loss was not finite at step "
                    f"{self.global_step}: lower the learning rate; the last checkpoint is from "
                    "before it"
                )
        model = {"class_path": saving.class_path(type(self)), "init_args": dict(self.hparams)}
        entry = checkpoint.setdefault(checkpoints.KEY, {})
        entry |= {"format": checkpoints.FORMAT, "provenance": self.provenance}
        entry |= {"model": model, "unsaved": self._unsaved}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.provenance = dict(checkpoint[checkpoints.KEY]["provenance"])

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: str | Path,
        map_location: Any = "cpu",
        hparams_file: str | Path | None = None,
        strict: bool | None = None,
        weights_only: bool | None = None,
        trust: bool = False,
        **arguments: Any,
    ) -> Self:
        """The saved model, of the class that was saved, in evaluation mode.

        Args:
            checkpoint_path: The checkpoint.
            map_location: The device to put it on.
            hparams_file: A YAML file of arguments in place of the saved ones.
            strict: With False, weights may be missing or left over, and a checkpoint of another
                method gives its networks to a model of this class.
            weights_only: Has no effect: nothing but weights and plain values is ever loaded.
            trust: Whether to import whatever code the checkpoint names, and not only yours.
            arguments: Arguments in place of the saved ones, and networks that were passed to the
                model as objects.
        """
        if hparams_file is not None:
            arguments = load_hparams_from_yaml(hparams_file, use_omegaconf=False) | arguments
        saved, merged, checkpoint = saving.saved_model(
            cls, checkpoint_path, arguments, strict, trust
        )
        model = saved(**merged)
        model.strict_loading = model.strict_loading if strict is None else strict
        model.restore(checkpoint)
        device = map_location.get("cpu") if isinstance(map_location, dict) else map_location
        return model.to("cpu" if callable(device) else device or "cpu").eval()

    def restore(self, checkpoint: dict[str, Any]) -> None:
        """Take a checkpoint's weights, or say why they do not fit."""
        self.on_load_checkpoint(checkpoint)
        try:
            missing, _ = self.load_state_dict(checkpoint["state_dict"], self.strict_loading)
        except RuntimeError as error:
            detail = str(error).splitlines()[-1].strip()[:160]
            raise CorrdisError(
                f"the checkpoint's weights do not fit this {type(self).__name__} ({detail}): "
                "keep the model and the image size that it was trained with"
            ) from error
        if untrained := sorted({name.partition(".")[0] for name in missing}):
            message = f"the checkpoint lacks weights of {', '.join(untrained)}: they are untrained"
            warnings.warn(message, CorrdisWarning, stacklevel=3)
