"""Regularizers as users write them, some of which no stack can train."""

from types import SimpleNamespace

import numpy as np
import torch
from torch import nn

from lightning_corrdis import VAE, CorrelatedDataModule


class _Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, values):
        return values.clone()

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


class Busy(VAE):
    """Its own noise, layers, statistics and gradient, with a strength that comes in late."""

    def __init__(self, weight: float = 1.0, **kwargs):
        super().__init__(**kwargs)
        self.weight, self.mask = weight, torch.linspace(0, weight, self.latents)
        self.head = nn.Sequential(
            nn.BatchNorm1d(self.latents), nn.Dropout(), nn.Linear(self.latents, 1)
        )
        self.fixed = nn.Dropout().eval()
        self.unused = nn.Parameter(torch.ones(()))

    def regularizer(self, latents):
        terms = torch.zeros(2, device=latents.z.device)
        terms[0] = self.head(self.fixed(_Reversed.apply(latents.z))).square().mean()
        terms[1] = (latents.z[torch.randperm(len(latents.z))] * latents.z * self.mask).mean()
        late = self.hparams["weight"] * latents.step * terms.sum()
        return {"kl": latents.kl, "busy": late if self.weight > 0 else terms[0]}


class Exploding(VAE):
    def __init__(self, at: int = 100, **kwargs):
        super().__init__(**kwargs)
        self.at = at

    def regularizer(self, latents):
        return {"kl": latents.kl * torch.where(latents.step == self.at, torch.nan, 1)}


class Branching(VAE):
    def regularizer(self, latents):
        return {"kl": latents.kl if latents.kl > 1 else 2 * latents.kl}


class Clocked(VAE):
    def regularizer(self, latents):
        return {"kl": latents.kl * min(self.global_step, 1)}


class Counting(VAE):
    calls = 0

    def regularizer(self, latents):
        self.calls += 1
        return {"kl": latents.kl * (self.calls > 100)}


class Drawing(VAE):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.rng = np.random.default_rng(0)

    def regularizer(self, latents):
        return {"kl": latents.kl * self.rng.random()}


class Listing(VAE):
    def regularizer(self, latents):
        return {"kl": latents.kl * min(latents.step.tolist(), 1)}


class Assigning(VAE):
    def regularizer(self, latents):
        self.decoder.layers[0].bias.data = self.decoder.layers[0].bias.detach() / 2
        return {"kl": latents.kl}


class Helped(VAE):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.schedule, self.count = (
            SimpleNamespace(steps=0),
            nn.Buffer(torch.zeros(()), persistent=False),
        )

    def regularizer(self, latents):
        self.schedule.steps += 1
        return {"kl": latents.kl * self.schedule.steps}


class Unsaved(Helped):
    def regularizer(self, latents):
        return {"kl": latents.kl * self.count.add_(1)}


class Drawn(torch.utils.data.TensorDataset):
    """Its images depend on the run's seed."""

    def __init__(self):
        super().__init__(torch.rand(200, 3, 8, 8) ** (8 * torch.rand(())))


class Augmenting(CorrelatedDataModule):
    def on_after_batch_transfer(self, batch, dataloader_idx):
        return batch._replace(images=1 - batch.images)


class Hooked(VAE):
    def on_after_backward(self):
        self.encoder.zero_grad()
