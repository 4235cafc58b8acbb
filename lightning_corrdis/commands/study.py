"""Train every run of a study, on this machine or on Slurm."""

import argparse
import re
import shlex
import sys
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from lightning_corrdis.commands.parsing import CommandParser
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.io.run_folders import REPLACED, scored_protocol
from lightning_corrdis.study import grid, staleness
from lightning_corrdis.study import planning as plan
from lightning_corrdis.study.launch import pool, slurm
from lightning_corrdis.study.launch import tasks as folder

_MOST_LISTED = 20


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
    stale = staleness.find_stale(runs, tasks)
    redone = stale if args.redo_stale else {}
    due = [r for r, task in zip(runs, tasks, strict=True) if task in redone or not task.is_over()]
    plan.check(runs if args.dry_run else due)
    _name_stale(stale)
    if args.dry_run:
        finished = sum(task.finished() and task not in stale for task in tasks)
        print(_summary(runs, finished, len(stale), out))
        return

    if args.slurm is None:
        places = pool.slots(args.jobs, args.threads, pool.choose_gpus(args.gpus))
    else:
        options = dict(option.partition("=")[::2] for option in args.slurm)
        cluster = slurm.executor(out, study.name, args.threads, args.jobs or 256, options)
    folder.write_manifest(out, study.name, planned)
    staleness.mark(tasks, stale)
    if redone:
        place = staleness.set_aside(redone, out)
        print(f"The stale runs are kept in {place}, and start again.", file=sys.stderr)
        stale = {}
    elif stale and not args.keep_stale:
        raise CorrdisError(
            f"{len(stale)} of {len(tasks)} runs are stale, so nothing was trained: add "
            f"--redo-stale to train them again and keep their old results in "
            f"{out / REPLACED}, or --keep-stale to leave them and go on with the rest"
        )
    current = [task for task in tasks if task not in stale]
    if args.slurm is None:
        outcome = pool.run_locally(current, places)
    else:
        jobs = slurm.submit(current, cluster, args.threads)
        if args.detach:
            print(f"{len(jobs)} runs are in the queue. Run this again to follow or retry them.")
            return
        outcome = slurm.watch(current, jobs)
    _warn_of_mixed_precision(runs, tasks)
    _conclude(tasks, len(stale), outcome, out)


def _name_stale(stale: Mapping[folder.Task, list[str]]) -> None:
    alike: dict[str, list[str]] = {}
    for task, reasons in stale.items():
        name = task.folder.name + ("" if task.is_over() else " (unfinished)")
        alike.setdefault(" and ".join(reasons), []).append(name)
    for reason, names in alike.items():
        more = [f"and {len(names) - _MOST_LISTED} more"] if len(names) > _MOST_LISTED else []
        print(f"Stale, since {reason}:", *names[:_MOST_LISTED], *more, sep="\n  ", file=sys.stderr)


def _summary(runs: Sequence[plan.PlannedRun], finished: int, stale: int, out: Path) -> str:
    counts = Counter(part for run in runs for part in run.parts)
    width = max(map(len, counts))
    lines = [f"{part:<{width}}  {count:>6}" for part, count in counts.items() if len(counts) > 1]
    if finished:
        lines.append(f"{finished} finished in {out}")
    if stale:
        lines.append(f"{stale} stale in {out}")
    steps = f"{sum(max(run.steps, 0) for run in runs):,} steps in all"
    if timed := sum(run.steps < 0 for run in runs):
        steps += f", besides {timed} runs that end by the clock"
    return "\n".join([*lines, steps, f"{len(runs)} runs"])


def _conclude(tasks: Sequence[folder.Task], stale: int, outcome: pool.Outcome, out: Path) -> None:
    for task in outcome.failed:
        print(f"failed: {task.log}\n        {task.last_words()}", file=sys.stderr)
    diverged = [task for task in tasks if task.divergence()]
    for task in diverged:
        print(f"diverged: {task.folder}\n          {task.divergence()}", file=sys.stderr)
    finished = sum(task.finished() and not task.divergence() for task in tasks)
    counts = {"diverged": len(diverged), "stale": stale}
    besides = "".join(f" {kind.capitalize()}: {count}." for kind, count in counts.items() if count)
    compare = f" Compare them with: corrdis report {shlex.quote(str(out))}" if finished else ""
    print(f"{finished} of {len(tasks)} runs are finished.{besides}{compare}")
    if outcome.signal is not None:
        print("Stopped. Run the same command to go on.", file=sys.stderr)
        raise SystemExit(128 + outcome.signal)
    if outcome.failed:
        raise CorrdisError(
            f"{len(outcome.failed)} of {len(tasks)} runs failed: "
            "see the logs above, then run the same command to retry them"
        )


def _warn_of_mixed_precision(runs: Sequence[plan.PlannedRun], tasks: Sequence[folder.Task]) -> None:
    counts = Counter(
        scored_protocol(task.folder).get("precision")
        for run, task in zip(runs, tasks, strict=True)
        if run.settings["trainer.precision"] is None and task.finished() and not task.divergence()
    )
    if len(counts) > 1:
        mix = ", ".join(f"{count} in {precision}" for precision, count in counts.items())
        warnings.warn(
            f"the runs trained in different precisions ({mix}), which the report does not "
            "average: for one precision on every machine, set trainer.precision in the study",
            CorrdisWarning,
            stacklevel=1,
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
        "--gpus",
        default="all",
        help="this machine's CUDA devices to use: all (default), none, or 0,1; or mps, for a Mac's",
    )
    stale = parser.add_mutually_exclusive_group()
    stale.add_argument(
        "--redo-stale",
        action="store_true",
        help="train again the runs whose code or data have changed; the old go to DIR/replaced",
    )
    stale.add_argument(
        "--keep-stale", action="store_true", help="leave those runs as they are, and train the rest"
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
