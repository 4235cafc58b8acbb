"""Train in stages, each until its loss on validation rows stops falling."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io import checkpoint_files as checkpoints
from lightning_corrdis.models.model import Model
from lightning_corrdis.streams import Stream


@dataclass
class _Best:
    """The lowest validation loss of a stage, its weights, and the checks since."""

    loss: float = math.inf
    weights: dict[str, Tensor] = field(default_factory=dict)
    checks_since: int = 0


class StagedModel(Model):
    """A model that trains one group of networks after another, and freezes the rest.

    A stage that stops early goes back to its best weights. All of that is part of a step, so it
    is the same after a restart and on any number of devices.

    Args:
        validate_every: Steps between checks on the validation rows.
        patience: Checks without a gain after which a stage ends.
    """

    def __init__(self, validate_every: int = 100, patience: int = 10, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if min(validate_every, patience) < 1:
            raise CorrdisError("validate_every and patience must be 1 or more")
        self.validate_every, self.patience = validate_every, patience
        self.stage = 0
        self._best = _Best()

    def stages(self) -> list[tuple[nn.Module, float]]:
        """For each stage, what it trains and the step at which it ends at the latest."""
        raise NotImplementedError

    def validate(self, batch: Any) -> dict[str, Tensor]:
        """This stage's `loss` for each row of a validation batch, and other values to log."""
        raise NotImplementedError

    def on_fit_start(self) -> None:
        self.trainer.should_stop = self.stopped_early

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        for index, (networks, _) in enumerate(self.stages()):
            networks.train(index == self.stage)

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        loss = super().training_step(batch, batch_idx)
        if self.trainer.world_size > 1:  # DDP waits for a gradient of every parameter.
            return loss + 0 * sum(weights.sum() for weights in self._frozen())
        return loss

    def on_before_optimizer_step(self, optimizer: Any) -> None:
        super().on_before_optimizer_step(optimizer)
        for weights in self._frozen():
            weights.grad = None  # With a gradient of zero, Adam's momentum would still move it.

    def _frozen(self) -> list[nn.Parameter]:
        others = [networks for i, (networks, _) in enumerate(self.stages()) if i != self.stage]
        return [weights for networks in others for weights in networks.parameters()]

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        networks, last_step = self.stages()[self.stage]
        step = self.global_step + 1  # Lightning counts this step once the hook returns.
        if step % self.validate_every and step < last_step:
            return
        if (loss := self._validation_loss(step)) < self._best.loss:
            self._best = _Best(loss, {k: v.clone() for k, v in networks.state_dict().items()})
        else:
            self._best.checks_since += 1
        if self._best.checks_since >= self.patience or step >= last_step:
            networks.load_state_dict(self._best.weights or networks.state_dict())
            self._best = _Best()
            if self.stage + 1 < len(self.stages()):
                self.stage += 1
            else:
                self.stopped_early = self.trainer.should_stop = True

    def on_train_start(self) -> None:
        super().on_train_start()
        self._validation_batches()

    def _validation_batches(self) -> Iterable[Any]:
        trainer: Any = self.trainer
        if hasattr(trainer.datamodule, "validation_batches"):
            return trainer.datamodule.validation_batches()
        if trainer.val_dataloaders is None:
            raise CorrdisError(
                f"a {type(self).__name__} ends each stage by its loss on validation rows: "
                "call trainer.fit(model, train_loader, validation_loader)"
            )
        return trainer.val_dataloaders

    def _validation_loss(self, step: int) -> float:
        """Every rank scores every row, with the same noise at each check."""
        trainer: Any = self.trainer
        self._seed(Stream.VALIDATION_NOISE, 0)
        self.eval()
        with torch.no_grad():
            batches = map(trainer.strategy.batch_to_device, self._validation_batches())
            parts = [self.validate(self.as_batch(batch)) for batch in batches]
        self.train()
        means = torch.stack([torch.cat([part[key] for part in parts]).mean() for key in parts[0]])
        named = dict(zip(parts[0], trainer.strategy.reduce(means).tolist(), strict=True))
        for logger in trainer.loggers:
            logger.log_metrics({f"validation/{k}": v for k, v in named.items()}, step)
        return named["loss"]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint[checkpoints.KEY] |= {"stage": self.stage, "best": asdict(self._best)}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        entry = checkpoint[checkpoints.KEY]
        self.stage, self._best = entry["stage"], _Best(**entry["best"])
        self.stopped_early = "stopped_early" in self.provenance
