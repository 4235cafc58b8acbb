"""One contender of `speed.py`: it trains for a round each time that it reads a line.

It imports only what its contender needs, so that disent can run in an environment of its own.
"""

import importlib
import io
import itertools
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

BATCH, BETA, GAMMA = 64, 4, 30


class Rounds:
    """Call it after each step. At the end of a round it reports the time, and waits."""

    def __init__(self, steps: int, device: str) -> None:
        self.steps, self.device, self.count, self.start = steps, device, 0, time.perf_counter()

    def __call__(self) -> None:
        self.count += 1
        if self.count % self.steps == 0:
            torch.get_device_module(self.device).synchronize()
            print("round", (time.perf_counter() - self.start) / self.steps, flush=True)
            if not sys.stdin.readline():
                raise SystemExit
            self.start = time.perf_counter()

    def callback(self, package: str) -> Any:
        """A Lightning callback that counts the steps."""
        hooks = {"on_train_batch_end": lambda *_: self(), "__module__": __name__}
        return type("Count", (importlib.import_module(package).Callback,), hooks)()


def paper_networks() -> tuple[nn.Module, nn.Module]:
    """The paper's networks from stock layers."""
    encoder, decoder = nn.Sequential(), nn.Sequential()
    for inputs, outputs, kernel in (3, 32, 4), (32, 32, 4), (32, 64, 2), (64, 64, 2):
        encoder.extend([nn.Conv2d(inputs, outputs, kernel, 2, kernel // 2 - 1), nn.ReLU()])
    encoder.extend([nn.Flatten(), nn.Linear(1024, 256), nn.ReLU(), nn.Linear(256, 20)])
    decoder.extend([nn.Linear(10, 256), nn.ReLU(), nn.Linear(256, 1024)])
    decoder.append(nn.Unflatten(1, (64, 4, 4)))
    for inputs, outputs in itertools.pairwise([64, 64, 32, 32, 3]):
        decoder.extend([nn.ReLU(), nn.ConvTranspose2d(inputs, outputs, 4, 2, 1)])
    return encoder, decoder


class PlainVAE:
    """A VAE in fp32, as a tutorial would write it, with its images on the device."""

    def __init__(self, data: Path, device: str) -> None:
        images = torch.from_numpy(np.load(data)["images"]).permute(0, 3, 1, 2).contiguous()
        self.images = images.to(device)
        self.encoder, self.decoder = networks = nn.ModuleList(paper_networks()).to(device)
        self.optimizer = torch.optim.Adam(networks.parameters(), 1e-4)

    def terms(self) -> tuple[Tensor, Tensor, Tensor]:
        """A random batch's reconstruction loss, its KL, and its codes."""
        x = self.images[torch.randint(len(self.images), (BATCH,), device=self.images.device)] / 255
        mean, logvar = self.encoder(x).chunk(2, 1)
        z = mean + (logvar / 2).exp() * torch.randn_like(mean)
        errors = binary_cross_entropy_with_logits(self.decoder(z), x, reduction="sum")
        return errors / BATCH, (mean**2 + logvar.exp() - logvar - 1).sum() / 2 / BATCH, z


def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def plain(rounds: Rounds, data: Path) -> None:
    """A plain β-VAE."""
    vae = PlainVAE(data, rounds.device)
    while True:
        reconstruction, kl, _ = vae.terms()
        descend(vae.optimizer, reconstruction + BETA * kl)
        rounds()


def plain_factor(rounds: Rounds, data: Path) -> None:
    """A plain FactorVAE, with two optimisers. Like ours, it encodes one batch a step."""
    vae, discriminator = PlainVAE(data, rounds.device), nn.Sequential()
    for inputs, outputs in itertools.pairwise([10, *[1000] * 6]):
        discriminator.extend([nn.Linear(inputs, outputs), nn.LeakyReLU(0.2)])
    discriminator.append(nn.Linear(1000, 2)).to(rounds.device)
    optimizer = torch.optim.Adam(discriminator.parameters(), 1e-4, (0.5, 0.9))
    is_shuffled = torch.arange(2, device=rounds.device).repeat_interleave(BATCH)
    while True:
        reconstruction, kl, z = vae.terms()
        descend(vae.optimizer, reconstruction + kl - GAMMA * discriminator(z).diff().mean())
        both = torch.cat([z, z.gather(0, torch.rand_like(z).argsort(0))]).detach()
        descend(optimizer, cross_entropy(discriminator(both), is_shuffled))
        rounds()


class Jpegs(torch.utils.data.Dataset):
    """The images as JPEG files in memory, which are decoded whenever they are read."""

    factor_names = ("object_size", "azimuth")

    def __init__(self, data: str) -> None:
        with np.load(data) as file:
            self.factors, self.files = file["factors"][:, [2, 4]], []
            for pixels in file["images"]:
                Image.fromarray(pixels).save(jpeg := io.BytesIO(), "JPEG", quality=90)
                self.files.append(jpeg.getvalue())

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, row: int) -> tuple[Image.Image, np.ndarray]:
        return Image.open(io.BytesIO(self.files[row])), self.factors[row]


def disent(rounds: Rounds, data: Path) -> None:
    """disent's β-VAE, with the paper's encoder in place of its own larger one."""
    from disent.frameworks.vae import BetaVae
    from disent.model.ae import DecoderConv64, EncoderConv64

    encoder = EncoderConv64(z_size=10, z_multiplier=2)
    encoder.model = paper_networks()[0]
    fit_disent(rounds, data, BetaVae, encoder, DecoderConv64(z_size=10))


def disent_dense(rounds: Rounds, data: Path) -> None:
    """disent's β-TCVAE, with the networks of the config `dense`."""
    from disent.frameworks.vae import BetaTcVae
    from disent.model.ae import DecoderFC, EncoderFC

    def dense(*widths: int) -> list[nn.Module]:
        layers = itertools.starmap(nn.Linear, itertools.pairwise(widths))
        return [part for layer in layers for part in (layer, nn.ReLU())][:-1]

    encoder, decoder = EncoderFC((1, 16, 16), 8, z_multiplier=2), DecoderFC((1, 16, 16), 8)
    encoder.model = nn.Sequential(nn.Flatten(), *dense(256, 128, 128, 16))
    decoder.model = nn.Sequential(*dense(8, 128, 128, 256), nn.Unflatten(1, (1, 16, 16)))
    fit_disent(rounds, data, BetaTcVae, encoder, decoder)


def fit_disent(rounds: Rounds, data: Path, framework: Any, *networks: nn.Module) -> None:
    import lightning
    from disent.dataset import DisentDataset
    from disent.dataset.data import ArrayGroundTruthData
    from disent.dataset.sampling import SingleSampler
    from disent.dataset.transform import ToImgTensorF32
    from disent.model import AutoEncoder

    images = np.load(data)["images"]
    rows = ArrayGroundTruthData(images, ("row",), (len(images),))
    dataset = DisentDataset(rows, SingleSampler(), transform=ToImgTensorF32())
    loader = torch.utils.data.DataLoader(dataset, BATCH, shuffle=True, drop_last=True)
    settings = framework.cfg(
        optimizer_kwargs={"lr": 1e-4}, recon_loss="bce", loss_reduction="mean_sum", beta=BETA
    )
    lightning.Trainer(
        accelerator=rounds.device,
        devices=1,
        max_epochs=-1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        callbacks=rounds.callback("lightning"),
    ).fit(framework(AutoEncoder(*networks), settings), loader)


def run_command(rounds: Rounds, data: Path, callback: type, flags: tuple[str, ...]) -> None:
    """`corrdis fit` with one more callback."""
    from lightning_corrdis.commands import main

    globals()[callback.__name__] = callback  # Where the command line can import it.
    own = {"data.source": data, "data.cache": data.parent, "data.pair": "[object_size,azimuth]"}
    own |= {"trainer.accelerator": rounds.device, "wandb.mode": "offline"}
    own |= {"trainer.callbacks": f"__main__.{callback.__name__}"}
    words = [str(word) for key, value in own.items() for word in (f"--{key}", value)]
    flags = tuple(flag.replace("DATA", str(data)) for flag in flags)
    with tempfile.TemporaryDirectory() as folder:
        main(["fit", *words, "--trainer.default_root_dir", folder, *flags])


def fit(rounds: Rounds, data: Path, *flags: str) -> None:
    """`corrdis fit`, with its progress bar, its checkpoints and an offline W&B run."""
    run_command(rounds, data, type(rounds.callback("pytorch_lightning")), flags)


def bare(rounds: Rounds, data: Path, *flags: str) -> None:
    """The arithmetic of `fit` alone: one batch, again and again, outside Lightning's loop."""
    from pytorch_lightning import Callback

    def train(_: Any, trainer: Any, model: Any) -> None:
        batch, optimizer = trainer.datamodule.batch(0), model.configure_optimizers()
        step = torch.zeros((), dtype=torch.long, device=rounds.device)
        while True:
            with torch.autocast(rounds.device, torch.bfloat16, "bf16-mixed" in flags):
                terms: dict[str, Tensor] = model(batch, step)
            descend(optimizer, sum(terms.values()))
            rounds()

    run_command(
        rounds,
        data,
        type("Bare", (Callback,), {"on_train_start": train, "__module__": __name__}),
        flags,
    )


if __name__ == "__main__":
    steps, device, path, name, *options = sys.argv[1:]
    every = plain, plain_factor, disent, disent_dense, fit, bare
    contender = {each.__name__: each for each in every}[name]
    contender(Rounds(int(steps), device), Path(path), *options)
