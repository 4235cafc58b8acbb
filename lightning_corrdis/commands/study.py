"""Train every run of a study, on this machine or on Slurm."""

import argparse
import re
import shlex
import sys
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

from lightning_corrdis.commands.parsing import CommandParser
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.run_folders import REPLACED
from lightning_corrdis.study import grid, planning, staleness
from lightning_corrdis.study.launch import pool
from lightning_corrdis.study.launch.tasks import Task
from lightning_corrdis.text.phrases import aligned, some

Runs = Mapping[Task, planning.PlannedRun]


def main(argv: list[str]) -> None:
    """Run `corrdis study`."""
    args = _parser().parse_args(argv)
    if args.detach and args.slurm is None:
        raise CorrdisError("--detach leaves jobs in Slurm's queue: add --slurm, or leave it out")
    study = grid.read_study(args.study)
    out = args.out or Path("runs") / re.sub(r"[^\w-]+", "_", study.name)
    planned = planning.plan(study)
    runs = {run.task(out): run for run in planning.select(planned, args.only)}
    stale = staleness.find_stale(runs)
    _name_stale(stale)
    if args.dry_run:
        planning.check(list(runs.values()))
        print(_summary(runs, stale, out))
        return

    redone = stale if args.redo_stale else {}
    planning.check([run for task, run in runs.items() if task in redone or not task.is_over()])
    if args.slurm is None:
        places = pool.slots(args.jobs, args.threads, pool.choose_gpus(args.gpus))
    else:
        from lightning_corrdis.study.launch import slurm

        options = dict(option.partition("=")[::2] for option in args.slurm)
        cluster = slurm.executor(out, study.name, args.threads, args.jobs or 256, options)
    planning.write_manifest(out, study.name, planned)
    staleness.mark(runs, stale)
    if redone:
        place = staleness.set_aside(redone, out)
        print(f"The stale runs are kept in {place}, and start again.", file=sys.stderr)
        stale = {}
    elif stale and not args.keep_stale:
        raise CorrdisError(
            f"{len(stale)} of {len(runs)} runs are stale, so nothing was trained: add "
            f"--redo-stale to train them again and keep their old results in "
            f"{out / REPLACED}, or --keep-stale to leave them and go on with the rest"
        )
    current = [task for task in runs if task not in stale]
    if args.slurm is None:
        outcome = pool.run_locally(current, places)
    else:
        jobs = slurm.submit(current, cluster, args.threads)
        if args.detach:
            print(f"{len(jobs)} runs are in the queue. Run this again to follow or retry them.")
            return
        outcome = slurm.watch(current, jobs)
    _conclude(runs, len(stale), outcome, out)


def _name_stale(stale: Mapping[Task, list[str]]) -> None:
    alike: dict[str, list[str]] = {}
    for task, reasons in stale.items():
        name = task.folder.name + ("" if task.is_over() else " (unfinished)")
        alike.setdefault(" and ".join(reasons), []).append(name)
    for reason, names in alike.items():
        print(f"Stale, since {reason}:", some(names, 20, "\n  "), sep="\n  ", file=sys.stderr)


def _summary(runs: Runs, stale: Collection[Task], out: Path) -> str:
    parts = Counter(part for run in runs.values() for part in run.parts)
    lines = aligned([[part, str(count)] for part, count in parts.items()]) if len(parts) > 1 else []
    finished = sum(task.finished() and task not in stale for task in runs)
    states = {"finished": finished, "stale": len(stale)}
    lines += [f"{count} {state} in {out}" for state, count in states.items() if count]
    steps = f"{sum(max(run.steps, 0) for run in runs.values()):,} steps in all"
    if timed := sum(run.steps < 0 for run in runs.values()):
        steps += f", besides {timed} runs that end by the clock"
    return "\n".join([*lines, steps, f"{len(runs)} runs"])


def _conclude(runs: Runs, stale: int, outcome: pool.Outcome, out: Path) -> None:
    for task in outcome.failed:
        print(f"failed: {task.log}\n        {task.last_log_line()}", file=sys.stderr)
    diverged = {task: cause for task in runs if (cause := task.divergence())}
    for task, cause in diverged.items():
        print(f"diverged: {task.folder}\n          {cause}", file=sys.stderr)
    finished = sum(task.finished() and task not in diverged for task in runs)
    counts = {"Diverged": len(diverged), "Stale": stale}
    besides = "".join(f" {kind}: {count}." for kind, count in counts.items() if count)
    compare = f" Compare them with: corrdis report {shlex.quote(str(out))}" if finished else ""
    print(f"{finished} of {len(runs)} runs are finished.{besides}{compare}")
    if outcome.signal is not None:
        print("Stopped. Run the same command to go on.", file=sys.stderr)
        raise SystemExit(128 + outcome.signal)
    if outcome.failed:
        raise CorrdisError(
            f"{len(outcome.failed)} of {len(runs)} runs failed: "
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
    add = parser.add_argument
    add("study", help=f"a YAML file, or one of {', '.join(grid.bundled_studies())}")
    add("--out", type=Path, metavar="DIR", help="its folder (default: runs/NAME)")
    add("--dry-run", action="store_true", help="check the configs and count runs and steps")
    add(
        "--only",
        action="extend",
        nargs="+",
        default=[],
        metavar="KEY=VALUES",
        help="keep the runs that match all of these, such as part=causal sigma=0.2,inf seed=0",
    )
    add(
        "--jobs",
        type=_count,
        metavar="N",
        help="runs at a time (default: one for each GPU, or else core; 256 an array on Slurm)",
    )
    add("--threads", type=_count, default=1, metavar="N", help="threads a run (default: 1)")
    add(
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
    add(
        "--slurm",
        action="extend",
        nargs="*",
        metavar="OPTION=VALUE",
        help="submit job arrays, with sbatch options such as partition=gpu gres=gpu:1 time=240",
    )
    add("--detach", action="store_true", help="with --slurm: return once the jobs are queued")
    return parser
