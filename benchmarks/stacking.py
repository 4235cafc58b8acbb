"""Models an hour, scoring included: a study's stacks, its pool, single fits, and disent.

    python benchmarks/stacking.py [--disent PYTHON] [--config dense] [--steps N] [--seeds 12]

Each of ours is the whole command, from its start to its scores. The stacks train every seed at
σ = 0.2 and inf, so no two runs share their batches. disent gets the credit of neither starting nor
scoring: its rate is that of its steps alone. Run it on an idle machine.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from lightning_corrdis.sources import open_source
from lightning_corrdis.study import launch
from lightning_corrdis.study.grid import as_arguments

TARGETS = {"single fits in turn": 5, "a pool of processes": 3, "disent": 8}
FIRST_SEED, DISENT_STEPS = 200, 300


def seconds(*arguments: object) -> float:
    start = time.perf_counter()
    command = [sys.executable, "-m", "lightning_corrdis", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr)
    if "Median leak" in done.stdout and "--stack" not in arguments:
        print(done.stdout.partition("Figure")[0])
    return time.perf_counter() - start


def study(folder: Path, settings: dict, runs: int, *flags: object) -> float:
    """Seconds for each run of a study."""
    seeds = [*range(FIRST_SEED, FIRST_SEED + max(1, runs // 2))]
    axes = {"seed_everything": seeds, "data.sigma": [0.2, "inf"]}
    grid = {"config": settings["config"], "axes": axes}
    grid["set"] = {key: value for key, value in settings.items() if key != "config"}
    (path := folder.with_suffix(".yaml")).write_text(json.dumps(grid))
    return seconds("study", path, "--out", folder, *flags) / (2 * len(seeds))


def disent(python: str, folder: Path, steps: int) -> float:
    """Seconds for the steps of one model."""
    source = open_source("dsprites_rendered", 16)
    rows = np.random.default_rng(0).integers(len(source), size=20_000)
    np.savez(data := folder / "sprites.npz", images=source.as_originals(source.images(rows)))
    script = Path(__file__).with_name("contenders.py")
    command = [python, script, str(DISENT_STEPS), "cpu", data, "disent_dense"]
    done = subprocess.run(command, input="\n\n", capture_output=True, text=True, check=True)
    rounds = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("round")]
    return min(map(float, rounds)) * steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--disent", metavar="PYTHON", help="of an environment with disent 0.8.0")
    parser.add_argument("--config", default="dense")
    parser.add_argument("--steps", type=int, default=8000)
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--few-rows", action="store_true", help="score on few, to time training")
    args = parser.parse_args()
    settings = {"config": args.config, "trainer.max_steps": args.steps}
    settings |= {"evaluation.figures": False, "wandb.mode": "offline"}
    if args.few_rows:
        settings |= {"evaluation.train_rows": 200, "evaluation.test_rows": 100}
    slots = len(launch.slots(None, 1, launch.choose_gpus("all")))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fit = as_arguments(settings | {"trainer.default_root_dir": str(folder / "fit")})
        times = {"stacks": study(folder / "stacks", settings, 2 * args.seeds)}
        times["single fits in turn"] = seconds("fit", *fit)
        times["a pool of processes"] = study(folder / "pool", settings, 2 * slots, "--stack", 1)
        if args.disent:
            times["disent"] = disent(args.disent, folder, args.steps)
    for name, each in times.items():
        ratio = f"; stacks are {each / times['stacks']:.1f}x (target {TARGETS.get(name)}x on a CPU)"
        print(f"{name}: {3600 / each:.0f} models an hour{ratio * (name in TARGETS)}")


if __name__ == "__main__":
    main()
