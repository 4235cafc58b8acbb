"""One contender of `speed.py`: it trains for a round each time that it reads a line.

It imports only what its contender needs, so that disent can run in an environment of its own.
"""

import importlib
import itertools
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

BATCH, BETA = 64, 4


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


def plain(rounds: Rounds, data: Path) -> None:
    """A β-VAE in fp32, as a tutorial would write it, with its images on the device."""
    images = torch.from_numpy(np.load(data)["images"]).permute(0, 3, 1, 2).contiguous()
    images = images.to(rounds.device)
    encoder, decoder = networks = nn.ModuleList(paper_networks()).to(rounds.device)
    optimizer = torch.optim.Adam(networks.parameters(), 1e-4)
    cross_entropy = nn.BCEWithLogitsLoss(reduction="sum")
    while True:
        x = images[torch.randint(len(images), (BATCH,), device=rounds.device)] / 255
        mean, logvar = encoder(x).chunk(2, 1)
        logits = decoder(mean + (logvar / 2).exp() * torch.randn_like(mean))
        kl = (mean**2 + logvar.exp() - logvar - 1).sum() / 2
        optimizer.zero_grad()
        ((cross_entropy(logits, x) + BETA * kl) / BATCH).backward()
        optimizer.step()
        rounds()


def disent(rounds: Rounds, data: Path, encoder_of: str) -> None:
    """disent's β-VAE, with the paper's encoder or with its own larger one."""
    import lightning
    from disent.dataset import DisentDataset
    from disent.dataset.data import ArrayGroundTruthData
    from disent.dataset.sampling import SingleSampler
    from disent.dataset.transform import ToImgTensorF32
    from disent.frameworks.vae import BetaVae
    from disent.model import AutoEncoder
    from disent.model.ae import DecoderConv64, EncoderConv64

    images = np.load(data)["images"]
    rows = ArrayGroundTruthData(images, ("row",), (len(images),))
    dataset = DisentDataset(rows, SingleSampler(), transform=ToImgTensorF32())
    loader = torch.utils.data.DataLoader(dataset, BATCH, shuffle=True, drop_last=True)
    encoder = EncoderConv64(z_size=10, z_multiplier=2)
    if encoder_of == "paper":
        encoder.model = paper_networks()[0]
    settings = BetaVae.cfg(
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
    ).fit(BetaVae(AutoEncoder(encoder, DecoderConv64(z_size=10)), settings), loader)


def run_command(rounds: Rounds, data: Path, callback: type, flags: tuple[str, ...]) -> None:
    """`corrdis fit` with one more callback."""
    from lightning_corrdis.commands import main

    globals()[callback.__name__] = callback  # Where the command line can import it.
    own = {"data.source": data, "data.cache": data.parent, "data.pair": "[object_size,azimuth]"}
    own |= {"trainer.accelerator": rounds.device, "wandb.mode": "offline"}
    own |= {"trainer.callbacks": f"__main__.{callback.__name__}"}
    words = [str(word) for key, value in own.items() for word in (f"--{key}", value)]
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
        model._trusted = True  # As in a training step, the pixels' range goes unchecked.
        while True:
            with torch.autocast(rounds.device, torch.bfloat16, "bf16-mixed" in flags):
                terms: dict[str, Tensor] = model(batch)
            optimizer.zero_grad()
            sum(terms.values()).backward()
            optimizer.step()
            rounds()

    run_command(
        rounds,
        data,
        type("Bare", (Callback,), {"on_train_start": train, "__module__": __name__}),
        flags,
    )


if __name__ == "__main__":
    steps, device, path, name, *options = sys.argv[1:]
    contender = {"plain": plain, "disent": disent, "fit": fit, "bare": bare}[name]
    contender(Rounds(int(steps), device), Path(path), *options)
