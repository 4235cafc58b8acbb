"""Kill a run at random moments, and see whether its memory grows.

python benchmarks/restarts.py kills [--count 20]
python benchmarks/restarts.py memory [--steps 500]
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.checkpoint_files import read_checkpoint

UNSCORED = ("--evaluation.at_end", "false", "--wandb.mode", "offline")


def fit(*flags: object) -> subprocess.Popen:
    command = [sys.executable, "-m", "lightning_corrdis", "fit", *map(str, flags), *UNSCORED]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def kills(folder: Path, count: int) -> None:
    """The run saves at every step, so that many kills land in the middle of a write."""
    small = ("--config", "quickstart", "--data.resolution", 8, "--trainer.logger", "false")
    last, rng = folder / "a/checkpoints/last.ckpt", random.Random(0)
    flags = (*small, "--checkpoint.every_n_steps", 1, "--trainer.default_root_dir", folder / "a")
    loaded = torn = 0
    for _ in range(count):
        before = last.exists() and last.stat().st_mtime_ns
        process = fit(*(("--ckpt_path", last) if before else flags))
        while (last.exists() and last.stat().st_mtime_ns) == before and process.poll() is None:
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 0.5))
        process.kill()
        process.wait()
        torn += any(last.parent.glob(".*partial*"))
        try:
            killed = read_checkpoint(last)
            loaded += 1
        except CorrdisError as error:
            raise SystemExit(f"after {loaded} kills: {error}") from None
    steps = killed["global_step"]
    fit(*small, "--trainer.max_steps", steps, "--trainer.default_root_dir", folder / "b").wait()
    whole = read_checkpoint(folder / "b/checkpoints/last.ckpt")["state_dict"]
    same = all(torch.equal(whole[key], value) for key, value in killed["state_dict"].items())
    print(f"{loaded} of {count} kills left a checkpoint that loads; {torn} cut a write short.")
    print(f"At step {steps} its weights {'equal' if same else 'DIFFER FROM'} an unbroken run's.")


def memory(folder: Path, steps: int) -> None:
    peaks = []
    for count in steps, 10 * steps:
        flags = ("--trainer.max_steps", count, "--trainer.default_root_dir", folder / str(count))
        _, status, usage = os.wait4(fit("--config", "quickstart", *flags).pid, 0)
        if status:
            raise SystemExit("the run failed")
        peaks.append(usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))
        print(f"{count:,} steps: {peaks[-1]:.0f} MB at peak")
    print(f"Ten times the steps: {peaks[1] / peaks[0] - 1:+.1%} (target: within 10%)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=("kills", "memory"))
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--steps", type=int, default=500)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.what == "kills":
            kills(Path(scratch), args.count)
        else:
            memory(Path(scratch), args.steps)
