"""Train every run of a study, on this machine or on Slurm."""

import argparse
import re
import shlex
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from lightning_corrdis.commands.parsing import CommandParser
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.study import grid
from lightning_corrdis.study import planning as plan
from lightning_corrdis.study.launch import pool, slurm
from lightning_corrdis.study.launch import tasks as folder


def main(argv: list[str]) -> None:
    """Run `corrdis study`."""
    parser = _parser()
    args = parser.parse_args(argv)
    if args.detach and args.slurm is None:
        raise CorrdisError("--detach leaves jobs in Slurm's queue: add --slurm, or leave it out")
    study = grid.read_study(args.study)
    out = args.out or Path("runs") / re.sub(r"[^\w-]+", "_", study.name)
    planned = plan.plan(study)
    runs = plan.select(planned, args.only)
    tasks = folder.tasks(out, runs)
    unfinished = [run for run, task in zip(runs, tasks, strict=True) if not task.finished()]
    plan.check(runs if args.dry_run else unfinished)
    if args.dry_run:
        print(_summary(runs, len(runs) - len(unfinished), out))
        return

    if args.slurm is None:
        places = pool.slots(args.jobs, args.threads, pool.choose_gpus(args.gpus))
        folder.write_manifest(out, study.name, planned)
        outcome = pool.run_locally(tasks, places)
    else:
        options = dict(option.partition("=")[::2] for option in args.slurm)
        cluster = slurm.executor(out, study.name, args.threads, args.jobs or 256, options)
        folder.write_manifest(out, study.name, planned)
        jobs = slurm.submit(tasks, cluster, args.threads)
        if args.detach:
            print(f"{len(jobs)} runs are in the queue. Run this again to follow or retry them.")
            return
        outcome = slurm.watch(tasks, jobs)
    _conclude(tasks, outcome, out)


def _summary(runs: Sequence[plan.PlannedRun], finished: int, out: Path) -> str:
    counts = Counter(part for run in runs for part in run.parts)
    width = max(map(len, counts))
    lines = [f"{part:<{width}}  {count:>6}" for part, count in counts.items() if len(counts) > 1]
    if finished:
        lines.append(f"{finished} finished in {out}")
    steps = f"{sum(max(run.steps, 0) for run in runs):,} steps in all"
    if timed := sum(run.steps < 0 for run in runs):
        steps += f", besides {timed} runs that end by the clock"
    return "\n".join([*lines, steps, f"{len(runs)} runs"])


def _conclude(tasks: Sequence[folder.Task], outcome: pool.Outcome, out: Path) -> None:
    for task in outcome.failed:
        print(f"failed: {task.log}\n        {task.last_words()}", file=sys.stderr)
    finished = sum(task.finished() for task in tasks)
    compare = f" Compare them with: corrdis report {shlex.quote(str(out))}" if finished else ""
    print(f"{finished} of {len(tasks)} runs are finished.{compare}")
    if outcome.signal is not None:
        print("Stopped. Run the same command to go on.", file=sys.stderr)
        raise SystemExit(128 + outcome.signal)
    if outcome.failed:
        raise CorrdisError(
            f"{len(outcome.failed)} of {len(tasks)} runs failed: "
            "see the logs above, then run the same command to retry them"
        )


def _count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 10_000:
        raise argparse.ArgumentTypeError(f"give a whole number from 1 to 10000, not {text!r}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = CommandParser(
        "study",
        f"{__doc__} Run again, it skips finished runs, resumes stopped ones and "
        "retries failed ones.",
    )
    parser.add_argument("study", help=f"a YAML file, or one of {', '.join(grid.bundled_studies())}")
    parser.add_argument("--out", type=Path, metavar="DIR", help="its folder (default: runs/NAME)")
    parser.add_argument(
        "--dry-run", action="store_true", help="check the configs and count runs and steps"
    )
    parser.add_argument(
        "--only",
        action="extend",
        nargs="+",
        default=[],
        metavar="KEY=VALUES",
        help="keep the runs that match all of these, such as part=causal sigma=0.2,inf seed=0",
    )
    parser.add_argument(
        "--jobs",
        type=_count,
        metavar="N",
        help="runs at a time (default: one for each GPU, or else core; 256 an array on Slurm)",
    )
    parser.add_argument(
        "--threads", type=_count, default=1, metavar="N", help="threads a run (default: 1)"
    )
    parser.add_argument(
        "--gpus", default="all", help="this machine's GPUs to use: all (default), none, or 0,1"
    )
    parser.add_argument(
        "--slurm",
        action="extend",
        nargs="*",
        metavar="OPTION=VALUE",
        help="submit job arrays, with sbatch options such as partition=gpu gres=gpu:1 time=240",
    )
    parser.add_argument(
        "--detach", action="store_true", help="with --slurm: return once the jobs are queued"
    )
    return parser
