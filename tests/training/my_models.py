"""Models as a user would write them."""

import os
import tempfile
import threading

import h5py
import torch
from torch import nn

from lightning_corrdis.datamodules import CorrelatedDataModule
from lightning_corrdis.models import VAE


class SparseVAE(VAE):
    strength_argument = "weight"

    def __init__(self, weight: float = 1.0, **kwargs):
        super().__init__(**kwargs)
        self.weight = weight

    def regularizer(self, latents):
        return {"kl": latents.kl, "l1": self.weight * latents.posterior.mean.abs().sum(-1).mean()}


class CrossBatchVAE(VAE):
    """Looks across the batch and draws noise, with no thought of devices."""

    def regularizer(self, latents):
        mixed = (
            latents.z[torch.randperm(len(latents.z), device=latents.z.device)]
            * latents.posterior.mean
        )
        return {"kl": latents.kl, "spread": 300 * mixed.std(0).sum()}


class EventfulVAE(VAE):
    """Sends itself a signal on its last rank, or has a NaN, in one step."""

    def __init__(self, at: int = 3, signal: int = 0, **kwargs):
        super().__init__(**kwargs)
        self.at, self.signal = at, signal

    def regularizer(self, latents):
        now = latents.step + 1 == self.at
        if now and self.signal and self.ranks[0] + 1 == self.ranks[1]:
            os.kill(os.getpid(), self.signal)
        return {
            "kl": latents.kl,
            "mine": latents.kl * (torch.nan if now and not self.signal else 0),
        }


class FlatEncoder(nn.Module):
    def __init__(self, pixels: int = 192, latents: int = 10):
        super().__init__()
        self.linear = nn.Linear(pixels, 2 * latents)

    def forward(self, images):
        return self.linear(images.flatten(1))


class FlatDecoder(nn.Sequential):
    def __init__(self, latents: int = 10):
        super().__init__(nn.Linear(latents, 192), nn.Unflatten(1, (3, 8, 8)))


class InHDF5(torch.utils.data.Dataset):
    """It holds an open file, which can be neither copied nor pickled."""

    def __init__(self):
        self.file = h5py.File(tempfile.mktemp(), "w", driver="core", backing_store=False)
        self.file["images"] = torch.rand(200, 3, 8, 8).numpy()

    def __len__(self):
        return 200

    def __getitem__(self, row):
        return torch.from_numpy(self.file["images"][row])


class Locking(CorrelatedDataModule):
    """It holds a lock, which cannot be copied either."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.lock = threading.Lock()
