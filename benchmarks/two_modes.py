"""Do a CVAE's samples cover two known modes in the right shares, under each family of prior?

y is 950 or 1,050, plus noise of standard deviation 5. The upper mode has the share x / 1,000.
"""

import contextlib
import io
import tempfile
from pathlib import Path

import numpy as np
import torch

from lightning_corrdis.commands import main
from lightning_corrdis.models import load_model

FLAGS = (
    "--config cvae --data.task arrays --model.likelihood gaussian --model.latents 1 "
    "--model.hidden [32,32] --model.baseline_steps 300 --model.learning_rate 0.003 "
    "--trainer.max_steps 3000 --trainer.logger false --trainer.enable_progress_bar false "
    "--evaluation.at_end false"
)


def shares(folder: Path, prior: str, seed: int) -> str:
    """Train one model, and describe its samples at x = 200 and x = 800."""
    run = folder / f"{prior}-{seed}"
    own = ["--model.prior", prior, "--seed_everything", seed, "--trainer.default_root_dir", run]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        main(["fit", *FLAGS.split(), *map(str, own), "--data.source", str(folder / "two.npz")])
    model = load_model(run / "checkpoints/last.ckpt")
    torch.manual_seed(0)
    y = model.sample([200, 800], 20_000)[..., 0]
    upper, lower = (((y - mode).abs() < 20).double().mean(0).numpy() for mode in (1050, 950))
    guess = model.guess([200, 800])[:, 0].numpy()
    return f"upper {upper.round(2)}  lower {lower.round(2)}  baseline {guess.round()}"


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    x = rng.choice([200.0, 800.0], 4000)
    y = np.where(rng.random(4000) < x / 1000, 1050, 950) + rng.normal(0, 5, 4000)
    print("truth           upper [0.2 0.8]  lower [0.8 0.2]  mean [970 1030]")
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "two.npz"), x=x, y=y)
        for prior in ("gaussian", "mixture", "flow"):
            for seed in range(3):
                print(f"{prior:<9}seed {seed}", shares(Path(folder), prior, seed), flush=True)
