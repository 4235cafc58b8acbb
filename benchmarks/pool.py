"""Models an hour: one run at a time on two threads, against two at a time on one each.

    python benchmarks/pool.py [--steps 4000] [--runs 2] [--repeats 1]

Each arrangement trains and scores the same `quickstart` runs through the study's own pool, start-up
included. The times are wall-clock, so run it on an idle machine.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from lightning_corrdis.study.launch.pool import run_locally, slots
from lightning_corrdis.study.launch.tasks import Task

ARRANGEMENTS = {"one run on two threads": (1, 2), "two runs on one thread each": (2, 1)}


def seconds(jobs: int, threads: int, runs: int, steps: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        flags = ("--config", "quickstart", "--trainer.max_steps", str(steps))
        flags += ("--wandb.mode", "offline")
        tasks = [
            Task(Path(scratch) / f"seed{seed}", (*flags, "--seed_everything", str(seed)), steps)
            for seed in range(runs)
        ]
        start = time.perf_counter()
        outcome = run_locally(tasks, slots(jobs, threads, gpus=[]))
        if outcome.signal or outcome.failed:
            raise SystemExit(outcome.failed[0].last_words() if outcome.failed else "stopped")
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--runs", type=int, default=2, help="an even number")
    parser.add_argument("--repeats", type=int, default=1)
    args = parser.parse_args()
    times: dict[str, list[float]] = {name: [] for name in ARRANGEMENTS}
    for _ in range(args.repeats):
        for name, (jobs, threads) in ARRANGEMENTS.items():
            times[name].append(seconds(jobs, threads, args.runs, args.steps))
    print(f"{args.runs} runs of {args.steps:,} steps, median of {args.repeats}")
    for name, taken in times.items():
        median = statistics.median(taken)
        print(f"{name:<30}{median:7.0f} s{3600 * args.runs / median:8.1f} models an hour")


if __name__ == "__main__":
    main()
