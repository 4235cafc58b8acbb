"""Mend a code with a few labels, suggest rows to label, or apply a saved map to new codes."""

import argparse
import re
import shlex
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from lightning_corrdis.adaptation import MAPS, Result, adapt, load_map, save_map, suggest_rows
from lightning_corrdis.adaptation.suggestions import read_labelled, write_suggestions
from lightning_corrdis.commands.parsing import CommandParser, column_options
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.ownership import Output
from lightning_corrdis.io.run_folders import SCORES, new_folder, require_free
from lightning_corrdis.io.tables import TABLE_SUFFIXES, read_codes, write_codes
from lightning_corrdis.metrics import BACKENDS
from lightning_corrdis.metrics.readout import WIDE
from lightning_corrdis.text.phrases import wrapped

_MAPS = (
    "reweight (the default for a wide code) adds a last layer for A that does not lean on B; "
    "group_weights, dfr, group_dro, jtt and afr do so as published. erase removes B. linear (the "
    "default otherwise), mlp and gp overwrite two latents. unmix adds two that leak less"
)
_LABELS = (
    "how many labelled rows to use, one map for each number (default: all but the test rows); "
    "or tables from --suggest that you have filled in"
)
_OUT = "a folder (default: a new one in runs/); with --apply or --suggest, a file"


def _parser() -> argparse.ArgumentParser:
    parser = CommandParser("adapt", __doc__)
    add = parser.add_argument
    add("input", type=Path, metavar="CHECKPOINT_OR_CODES", help="a .ckpt, or a codes file")
    add("--labels", type=_budget, nargs="+", action="extend", metavar="M|TABLE", help=_LABELS)
    add("--suggest", type=int, metavar="N", help="write the N rows that are most worth labelling")
    add("--pair", nargs=2, metavar=("A", "B"), help="default: the run's, or the most correlated")
    add("--map", choices=MAPS, type=str.lower, help=_MAPS)
    add("--seed", type=int, metavar="N", help="seeds the draw of labels (default: the run's, or 0)")
    add("--trees", choices=BACKENDS, help="sklearn is the reference's, and slow")
    add("--apply", type=Path, metavar="MAP", help="apply a saved map to the codes, and fit none")
    add("--out", type=Path, metavar="PATH", help=_OUT)
    add("--trust", action="store_true", help="import whatever code the checkpoint names")
    add("--verbose", action="store_true", help="print every group, score and note")
    parser.add_column_flags()
    return parser


def _budget(text: str) -> int | Path:
    if text.lower().endswith(TABLE_SUFFIXES):
        return Path(text)
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is no whole number and no .csv file")
    return int(text)


def main(argv: list[str]) -> None:
    """Run `corrdis adapt`."""
    args = _parser().parse_args(argv)
    args.tables = [each for each in args.labels or () if isinstance(each, Path)]
    args.budgets = [each for each in args.labels or () if isinstance(each, int)] or None
    args.inputs = [args.input, args.apply, *args.tables, *(args.factors or ())]
    if args.input.is_dir():
        raise CorrdisError(f"{args.input} is a folder: give codes, or its checkpoints/last.ckpt")
    if is_checkpoint := args.input.suffix.lower() == ".ckpt":
        flags = ["suggest", "apply", *column_options(args)]
        _refuse(args, flags, "takes a codes file, such as corrdis encode writes")
    if args.apply or args.suggest is not None:
        (_apply if args.apply else _suggest)(args)
        return
    suffix = ".npz" if args.input.suffix.lower() in (".ckpt", ".npz", ".npy") else ".csv"
    if args.out:
        _require_free(args, suffix)
    result = _from_checkpoint(args) if is_checkpoint else _from_file(args)
    output = Output(args.out or new_folder(f"adapt-{args.input.stem}"), "adapt", args.inputs)
    output.write(SCORES, result.record.write)
    for budget, fit in result.fits.items():
        output.write(f"map_{budget}.npz", partial(save_map, fitted=fit.map))
        output.write(f"{fit.name}{suffix}", partial(write_codes, file=result.adapted(budget)))
    print(result.record.text(args.verbose), flush=True)

    # Imported last, so that a mistake is reported without waiting for matplotlib.
    from lightning_corrdis.figures.canvas import save_result
    from lightning_corrdis.figures.scores import adaptation_figures

    for name, figure in adaptation_figures(result).items():
        save_result(figure, output, name)
    output.remove_older()
    output.sweep("figures")
    print(f"Scores, adapted codes, maps and figures: {output.folder}")


def _from_file(args: argparse.Namespace) -> Result:
    file, rows, labelled = read_labelled(
        args.input, args.tables, pair=args.pair, **column_options(args)
    )
    pair = args.pair or (labelled if len(labelled) == 2 else None)
    options: dict[str, Any] = {"trees": args.trees or "xgboost", "seed": args.seed or 0}
    result = adapt(file, pair, kind=args.map, labels=args.budgets, rows=rows, **options)
    result.record.protocol["source"] = str(args.input)
    return result


def _from_checkpoint(args: argparse.Namespace) -> Result:
    if args.tables or not args.budgets:
        raise CorrdisError("a checkpoint takes numbers of labels alone, as in --labels 100")
    from lightning_corrdis.adaptation.encoder import adapt_encoder, name_of
    from lightning_corrdis.training.runs import load_run

    run = load_run(args.input, trust=args.trust)
    if reason := run.protocol.get("diverged"):
        raise CorrdisError(f"this run diverged ({reason.rstrip('.')}): train it again, then adapt")
    plan, kind = replace(run.plan, trees=args.trees or run.plan.trees), args.map or "linear"
    given = run.model.represent, run.population, args.budgets, args.pair, kind
    result = adapt_encoder(
        *given, plan=plan, seed=args.seed, encoder=name_of(args.input, run.model)
    )
    result.record.protocol = run.protocol | result.record.protocol | {"checkpoint": str(args.input)}
    return result


def _apply(args: argparse.Namespace) -> None:
    _refuse(args, ("labels", "pair", "map", "seed", "trees", "suggest"), "does not go with --apply")
    if not args.out or args.out.suffix.lower() not in (".npz", ".csv"):
        raise CorrdisError("--apply writes codes: give --out a name that ends in .npz or .csv")
    output = Output(args.out.parent, "adapt --apply", args.inputs)
    output.require(args.out.name)
    fitted = load_map(args.apply)
    file = read_codes(args.input, partial=True, **column_options(args))
    out = output.write(args.out.name, partial(write_codes, file=fitted.apply(file)))
    said = f"In all {len(file.codes):,} rows, {fitted.describe()}."
    if fitted.encoder and not file.encoder:
        said += f" They name no encoder, so make sure that they are from {fitted.encoder}."
    print(*map(wrapped, [said, *file.notes]), f"Adapted codes: {out}", sep="\n")


def _suggest(args: argparse.Namespace) -> None:
    _refuse(args, ("map", "trees"), "does not go with --suggest")
    if args.budgets:
        raise CorrdisError("with --suggest, --labels takes only tables: leave the number out")
    if not args.out or args.out.suffix.lower() != ".csv":
        raise CorrdisError("--suggest writes a table: give --out a name that ends in .csv")
    output = Output(args.out.parent, "adapt --suggest", args.inputs)
    output.require(args.out.name)
    options = column_options(args)
    file, _, labelled = read_labelled(args.input, args.tables, pair=args.pair, **options)
    pair = args.pair or labelled or file.labels.names
    if len(pair) != 2 or pair[0].casefold() == pair[1].casefold():
        raise CorrdisError("name the two factors that you will label, as in --pair size angle")
    rows = suggest_rows(file, args.suggest, pair, args.seed or 0)
    out = output.write(args.out.name, lambda path: write_suggestions(path, file, rows, pair))
    words = ["corrdis", "adapt", args.input, "--labels", *args.tables, out, "--pair", *pair]
    words += ["--map", "reweight" if len(file.code_names) >= WIDE else "unmix"]
    for flag, value in options.items():
        words += [
            _flag(flag),
            *([] if value is True else [value] if isinstance(value, str) else value),
        ]
    said = f"{out} has {args.suggest:,} rows to label, the most useful first. Fill it in."
    print(*map(wrapped, [said, *file.notes]), f"Next: {shlex.join(map(str, words))}", sep="\n")


def _refuse(args: argparse.Namespace, flags: Iterable[str], reason: str) -> None:
    for flag in flags:
        if getattr(args, flag) is not None:
            raise CorrdisError(f"{_flag(flag)} {reason}: leave it out")


def _flag(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def _require_free(args: argparse.Namespace, suffix: str) -> None:
    require_free(args.out, "adapt")
    output = Output(args.out, "adapt", args.inputs)
    output.require_inside("figures")
    output.require(SCORES)
    # Without --labels, the number in a file's name is known only once the labels are read.
    present = " ".join(path.name for path in args.out.glob("*"))
    for number in args.budgets or re.findall(r"(?:map|adapted)_(\d+)", present):
        output.require(f"map_{number}.npz", f"adapted_{number}{suffix}")
