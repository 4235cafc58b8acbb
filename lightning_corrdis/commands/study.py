"""Train every run of a study, on this machine or on Slurm."""

import argparse
import re
import shlex
import sys
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

import yaml

from lightning_corrdis.commands.parsing import CommandParser
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.run_folders import REPLACED
from lightning_corrdis.study import folder, grid, launch
from lightning_corrdis.study.launch import Task
from lightning_corrdis.text.phrases import aligned, some
from lightning_corrdis.training.config_diff import canonical

Runs = Mapping[Task, grid.PlannedRun]


def main(argv: list[str]) -> None:
    """Run `corrdis study`."""
    args = _parser().parse_args(argv)
    if args.detach and args.slurm is None:
        raise CorrdisError("--detach leaves jobs in Slurm's queue: add --slurm, or leave it out")
    study = grid.read_study(args.study)
    out = args.out or Path("runs") / re.sub(r"[^\w-]+", "_", study.name)
    planned = folder.plan(study, out)
    runs = {run.task(out): run for run in _select(planned, args.only)}
    stale = folder.find_stale(runs)
    for task, reasons in stale.items():
        name = task.folder.name + ("" if task.is_over() else " (unfinished)")
        print(f"stale: {name}: {' and '.join(reasons)}", file=sys.stderr)
    if args.dry_run:
        grid.check(list(runs.values()))
        print(_summary(runs, stale, out))
        return

    redone = stale if args.redo_stale else {}
    grid.check([run for task, run in runs.items() if task in redone or not task.is_over()])
    if args.slurm is None:
        places = launch.slots(args.jobs, args.threads, launch.choose_gpus(args.gpus))
    else:
        from lightning_corrdis.study import slurm

        options = dict(option.partition("=")[::2] for option in args.slurm)
        cluster = slurm.executor(out, study.name, args.threads, args.jobs or 256, options)
    folder.write_manifest(out, study.name, planned)
    folder.mark(runs, stale)
    if redone:
        place = folder.set_aside(redone, out)
        print(f"The stale runs are kept in {place}, and start again.", file=sys.stderr)
        stale = {}
    elif stale and not args.keep_stale:
        raise CorrdisError(
            f"{len(stale)} of {len(runs)} runs are stale, so nothing was trained: add "
            f"--redo-stale to train them again and keep their old results in "
            f"{out / REPLACED}, or --keep-stale to leave them and go on with the rest"
        )
    from lightning_corrdis.study.stacking import in_stacks

    fresh = {task: run for task, run in runs.items() if task not in stale}
    if args.slurm is None:
        current = in_stacks(fresh, args.stack, len(places), places[0].accelerator != "cpu")
        outcome = launch.run_locally(current, places)
    else:
        current = in_stacks(fresh, args.stack, args.jobs or 1, "gpu" in " ".join(args.slurm))
        jobs = slurm.submit(current, cluster, args.threads)
        if args.detach:
            print(f"{len(jobs)} runs are in the queue. Run this again to follow or retry them.")
            return
        outcome = slurm.watch(current, jobs)
    _conclude(runs, outcome, out)


def _select(runs: list[grid.PlannedRun], filters: list[str]) -> list[grid.PlannedRun]:
    """Keep the runs that pass every filter, such as `sigma=0.2,inf` or `part=causal`."""
    for text in filters:
        key, _, values = (piece.strip() for piece in text.partition("="))
        wanted = set()
        with suppress(yaml.YAMLError):
            wanted = {str(value).casefold() for value in canonical(yaml.safe_load(f"[{values}]"))}
        held = [(run, value) for run in runs for value in _values(run, key)]
        runs = list({run.name: run for run, value in held if value.casefold() in wanted}.values())
        if not runs:
            options = some(sorted({value for _, value in held}), 20)
            remedy = f"{key} takes {options}" if held else "write KEY=VALUES with a config key"
            raise CorrdisError(f"no run has {text}: {remedy}")
    return runs


def _values(run: grid.PlannedRun, key: str) -> set[str]:
    if key == "part":
        return set(run.parts)
    settings = run.settings | {"config": run.flags["config"]}
    for name in ({"seed": "seed_everything"}.get(key, key), f"data.{key}", f"model.{key}"):
        if name in settings:
            return {str(settings[name])}
    return set()


def _summary(runs: Runs, stale: Collection[Task], out: Path) -> str:
    parts = Counter(part for run in runs.values() for part in run.parts)
    lines = aligned([[part, str(count)] for part, count in parts.items()]) if len(parts) > 1 else []
    finished = sum(task.finished() and task not in stale for task in runs)
    steps = sum(max(run.steps, 0) for run in runs.values())
    lines += [f"{finished} finished and {len(stale)} stale in {out}", f"{steps:,} planned steps"]
    return "\n".join([*lines, f"{len(runs)} runs"])


def _conclude(runs: Runs, outcome: launch.Outcome, out: Path) -> None:
    from lightning_corrdis.study.overview import overview

    for task in runs:
        if cause := task.divergence():
            print(f"diverged: {task.folder}\n          {cause}", file=sys.stderr)
        elif task in outcome.failed:
            print(f"failed: {task.log}\n        {task.last_log_line()}", file=sys.stderr)
    finished = sum(task.finished() and not task.divergence() for task in runs)
    if finished and outcome.signal is None:
        for line in overview(out):
            print(line)
    print(f"{finished} of {len(runs)} runs are finished: corrdis report {shlex.quote(str(out))}")
    if outcome.signal is not None:
        print("Stopped. Run the same command to go on.", file=sys.stderr)
        raise SystemExit(128 + outcome.signal)
    if outcome.failed:
        raise CorrdisError(f"{len(outcome.failed)} runs failed: the same command retries them")


def _count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 10_000:
        raise argparse.ArgumentTypeError(f"give a whole number from 1 to 10000, not {text!r}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = CommandParser("study", f"{__doc__} Run again, it trains only what is unfinished.")
    add, either = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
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
    add("--jobs", type=_count, help="processes (default: one a GPU, or a core; 256 on Slurm)")
    add("--threads", type=_count, default=1, help="threads a process (default: 1)")
    add("--stack", type=_count, default=24, help="the most runs in one stack (default: 24)")
    add("--gpus", default="all", help="CUDA devices: all (default), none, or 0,1; or a Mac's mps")
    either("--redo-stale", action="store_true", help="retrain runs whose code or data have changed")
    either("--keep-stale", action="store_true", help="leave those as they are, and train the rest")
    add(
        "--slurm",
        action="extend",
        nargs="*",
        metavar="OPTION=VALUE",
        help="submit job arrays, with sbatch options such as partition=gpu gres=gpu:1 time=240",
    )
    add("--detach", action="store_true", help="with --slurm: return once the jobs are queued")
    return parser
