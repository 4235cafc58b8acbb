"""Train a baseline and then the rest, each until its loss on validation rows stops falling."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.checkpoint_files import KEY
from lightning_corrdis.models.inputs import in_range
from lightning_corrdis.models.model import Model
from lightning_corrdis.streams import Stream

_UNCHECKED: dict[str, Any] = {"loss": math.inf, "weights": {}, "checks_since": 0}
"""A stage's lowest validation loss, the weights that gave it, and the checks since."""


class TwoStageModel(Model):
    """Trains `baseline` in stage 0, and `networks` in stage 1, while the other is frozen.

    A stage goes back to its best weights when it ends. The model checks the validation rows
    itself, within the optimiser's step: Lightning's validation comes after callbacks have saved
    that step, and follows the trainer's interval, so a resumed run could miss a stage's end.

    Args:
        baseline_steps: The most steps for which the baseline trains.
        validate_every: Steps between checks on the validation rows.
        patience: Checks without a gain after which a stage ends.
    """

    baseline: nn.Module
    networks: nn.ModuleDict

    def __init__(
        self,
        baseline_steps: int = 10_000,
        validate_every: int = 100,
        patience: int = 10,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.baseline_steps = in_range("baseline_steps", baseline_steps, 1)
        self.validate_every = in_range("validate_every", validate_every, 1)
        self.patience = in_range("patience", patience, 1)
        self.stage, self._best = 0, _UNCHECKED

    @property
    def _frozen(self) -> nn.Module:
        return self.baseline if self.stage else self.networks

    def on_fit_start(self) -> None:
        self.trainer.should_stop = self.stopped_early

    def on_train_start(self) -> None:
        super().on_train_start()
        for batch in self._validation_batches():
            self.check_batch(self.as_batch(batch))

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        self.baseline.train(self.stage == 0)
        self.networks.train(self.stage == 1)

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        loss = super().training_step(batch, batch_idx)
        if self.trainer.world_size > 1:  # DDP waits for a gradient of every parameter.
            return loss + 0 * sum(weights.sum() for weights in self._frozen.parameters())
        return loss

    def on_before_optimizer_step(self, optimizer: Any) -> None:
        super().on_before_optimizer_step(optimizer)
        self._frozen.zero_grad(set_to_none=True)  # At 0, Adam's momentum would still move them.

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        step = self.global_step + 1  # Lightning counts this step once the hook returns.
        is_last = self.stage == 0 and step >= self.baseline_steps
        if step % self.validate_every and not is_last:
            return
        trained = self.networks if self.stage else self.baseline
        if (loss := self._validation_loss(step)) < self._best["loss"]:
            weights = {name: values.clone() for name, values in trained.state_dict().items()}
            self._best = _UNCHECKED | {"loss": loss, "weights": weights}
        else:
            self._best = self._best | {"checks_since": self._best["checks_since"] + 1}
        if is_last or self._best["checks_since"] >= self.patience:
            trained.load_state_dict(self._best["weights"] or trained.state_dict())
            if self.stage == 1:
                self.stopped_early = self.trainer.should_stop = True
            self.stage, self._best = 1, _UNCHECKED

    def _validation_batches(self) -> Iterable[Any]:
        if hasattr(self._datamodule, "validation_numbers"):  # Ours, even with validation off.
            return self._datamodule.val_dataloader()
        if self.trainer.val_dataloaders is None:
            raise CorrdisError(
                f"a {type(self).__name__} ends each stage by its loss on validation rows: "
                "call trainer.fit(model, train_loader, validation_loader)"
            )
        return self.trainer.val_dataloaders

    def _validation_loss(self, step: int) -> float:
        """The mean of `validate`'s `loss`, with the same noise at each check."""
        strategy = self.trainer.strategy
        self.seed_noise(Stream.VALIDATION_NOISE, 0)
        self.eval()
        with torch.no_grad():
            batches = map(strategy.batch_to_device, self._validation_batches())
            parts = [self.validate(self.as_batch(batch)) for batch in batches]
        self.train()
        means = torch.stack([torch.cat([part[key] for part in parts]).mean() for key in parts[0]])
        named = dict(zip(parts[0], strategy.reduce(means).tolist(), strict=True))
        for logger in self.trainer.loggers:
            logger.log_metrics({f"validation/{k}": v for k, v in named.items()}, step)
        return named["loss"]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint[KEY] |= {"stage": self.stage, "best": self._best}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.stage, self._best = checkpoint[KEY]["stage"], checkpoint[KEY]["best"]
        self.stopped_early = "stopped_early" in self.provenance
