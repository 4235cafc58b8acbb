"""Tell a model whose training has diverged from one that has only learned little so far.

Each limit lies far beyond what an untrained model shows, so a short run never passes one.
"""

import math
import time
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor, nn

from lightning_corrdis.models import Autoencoder
from lightning_corrdis.nn.modes import judging

DIVERGED = "diverged"
"""The key of a protocol that holds the result of `diagnose`."""

_ROWS = 256
_BERNOULLI_LOSS = 10 * math.log(2)
"""In nats a pixel: ten times that of a decoder that always says one half."""
_KL = 1e5
"""In nats a latent."""
_WEIGHTS = 1.5
"""The root mean square of a layer's weights. They begin below 0.6, and mostly below 0.1."""
_CODE = 1e3
_LAYERS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.ConvTranspose2d)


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
        self._error: Exception | None = None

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
        try:
            if cause := diagnose(pl_module, trainer.datamodule):
                pl_module.provenance[DIVERGED] = cause
        except Exception as error:  # It waits until the last step is saved.
            self._error = error

    def on_fit_end(self, trainer: Trainer, pl_module: Any) -> None:
        error, self._error = self._error, None
        if error:
            raise error


def diagnose(model: Any, data: Any) -> str | None:
    """A sentence that says how training diverged, or None if it did not."""
    sizes = [m.weight.square().mean().sqrt() for m in model.modules() if isinstance(m, _LAYERS)]
    weights = max((size.item() for size in sizes), default=0)
    is_autoencoder, rows = isinstance(model, Autoencoder), data.validation_numbers()[:_ROWS]
    if not len(rows) or not (is_autoencoder or weights > _WEIGHTS):
        return None
    with judging(model):
        batch = model.as_batch(data.load(rows))
        losses = {key: values.mean().item() for key, values in model.validate(batch).items()}
        if is_autoencoder:
            sign = _absurd_loss(model, batch.images, losses)
            if not sign and weights > _WEIGHTS:
                sign = _wrecked_code(model.represent(batch.images), weights)
        else:
            sign = _absurd_model(losses.get("loss", 0), batch[-1][0].numel(), weights)
    return sign and f"training diverged: {sign}, so there is no verdict: lower the learning rate"


def _absurd_loss(model: Any, x: Tensor, losses: dict[str, float]) -> str | None:
    most = _BERNOULLI_LOSS
    if std := model.protocol.get("noise_std"):
        square = (x if model.x_scale is None else model.x_scale(x)).square().mean().item()
        most = 50 + 50 * max(1, square) / std**2  # A hundred times that of always saying 0.
    for term, limit in ("reconstruction", most * x[0].numel()), ("kl", _KL * model.latents):
        if not losses.get(term, 0) <= limit:
            return f"the {term} loss is {losses[term]:.3g} nats"
    return None


def _wrecked_code(codes: Tensor, weights: float) -> str | None:
    grown = f"a layer's weights have grown to {weights:.3g}"
    if not (size := codes.abs().amax(1).median().item()) <= _CODE:
        return f"{grown}, and the codes to {size:.3g}"
    low, high = codes.aminmax(dim=0)
    at_an_end = torch.isclose(codes, low, atol=1e-6) | torch.isclose(codes, high, atol=1e-6)
    if len(codes.unique(dim=0)) <= 2 or (at_an_end.all() and weights > 3 * _WEIGHTS):
        return f"{grown}, and the code has collapsed"
    return None


def _absurd_model(loss: float, values: int, weights: float) -> str | None:
    if weights > 3 * _WEIGHTS or not loss <= 100 * values:
        return f"a layer's weights have grown to {weights:.3g}, and the loss is {loss:.3g} nats"
    return None
