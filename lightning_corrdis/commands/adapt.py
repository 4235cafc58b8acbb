"""Mend a code with a few labels, suggest rows to label, or apply a saved map to new codes."""

import argparse
import shlex
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from lightning_corrdis.adaptation import MAPS, Result, adapt, load_map, save_map, suggest_rows
from lightning_corrdis.adaptation.suggestions import read_labelled, write_suggestions
from lightning_corrdis.commands.parsing import CommandParser, column_options
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.run_folders import SCORES, new_folder, require_free
from lightning_corrdis.io.tables import TABLE_SUFFIXES, read_codes, write_codes
from lightning_corrdis.metrics import BACKENDS
from lightning_corrdis.metrics.readout import WIDE
from lightning_corrdis.text.phrases import wrapped

_MAPS = (
    "linear (the default), mlp and gp overwrite two latents. unmix adds two that leak less. "
    "reweight adds a last layer for A that does not lean on B, and erase removes B"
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
    if args.input.is_dir():
        raise CorrdisError(f"{args.input} is a folder: give codes, or its checkpoints/last.ckpt")
    if is_checkpoint := args.input.suffix.lower() == ".ckpt":
        flags = ["suggest", "apply", *column_options(args)]
        _refuse(args, flags, "takes a codes file, such as corrdis encode writes")
    if args.apply or args.suggest is not None:
        (_apply if args.apply else _suggest)(args)
        return
    _require_free(args)
    result = _from_checkpoint(args) if is_checkpoint else _from_file(args)
    _require_free(args)  # A run may have taken the folder in the meantime.
    out = args.out or new_folder(f"adapt-{args.input.stem}")
    suffix = ".npz" if args.input.suffix.lower() in (".ckpt", ".npz", ".npy") else ".csv"
    result.record.write(out / SCORES)  # First, since it marks the folder as this command's.
    for budget, fit in result.fits.items():
        save_map(out / f"map_{budget}.npz", fit.map)
        write_codes(out / f"{fit.name}{suffix}", result.adapted(budget))
    print(result.record.text(args.verbose), flush=True)

    # Imported last, so that a mistake is reported without waiting for matplotlib.
    from lightning_corrdis.figures import save
    from lightning_corrdis.figures.scores import adaptation_figures

    for name, figure in adaptation_figures(result).items():
        save(figure, out / "figures", name)
    print(f"Scores, adapted codes, maps and figures: {out}")


def _from_file(args: argparse.Namespace) -> Result:
    file, rows, labelled = read_labelled(
        args.input, args.tables, pair=args.pair, **column_options(args)
    )
    pair, kind = args.pair or (labelled if len(labelled) == 2 else None), args.map or "linear"
    options: dict[str, Any] = {"trees": args.trees or "xgboost", "seed": args.seed or 0}
    result = adapt(file, pair, kind=kind, labels=args.budgets, rows=rows, **options)
    result.record.protocol["source"] = str(args.input)
    return result


def _from_checkpoint(args: argparse.Namespace) -> Result:
    if args.tables or not args.budgets:
        raise CorrdisError("a checkpoint takes numbers of labels alone, as in --labels 100")
    from lightning_corrdis.adaptation.encoder import adapt_encoder
    from lightning_corrdis.training.runs import load_run

    run = load_run(args.input, trust=args.trust)
    if reason := run.protocol.get("diverged"):
        raise CorrdisError(f"this run diverged ({reason.rstrip('.')}): train it again, then adapt")
    plan, kind = replace(run.plan, trees=args.trees or run.plan.trees), args.map or "linear"
    given = run.model.represent, run.population, args.budgets, args.pair, kind
    result = adapt_encoder(*given, plan=plan, seed=args.seed)
    result.record.protocol = run.protocol | result.record.protocol | {"checkpoint": str(args.input)}
    return result


def _apply(args: argparse.Namespace) -> None:
    _refuse(args, ("labels", "pair", "map", "seed", "trees", "suggest"), "does not go with --apply")
    if not args.out or args.out.exists():
        raise CorrdisError("--apply writes a new file: give --out a name that does not exist")
    fitted = load_map(args.apply)
    file = read_codes(args.input, partial=True, **column_options(args))
    write_codes(args.out, fitted.apply(file))
    said = f"In all {len(file.codes):,} rows, {fitted.describe()}."
    print(*map(wrapped, [said, *file.notes]), f"Adapted codes: {args.out}", sep="\n")


def _suggest(args: argparse.Namespace) -> None:
    _refuse(args, ("map", "trees"), "does not go with --suggest")
    if args.budgets:
        raise CorrdisError("with --suggest, --labels takes only tables: leave the number out")
    if not args.out or args.out.suffix.lower() != ".csv" or args.out.exists():
        raise CorrdisError("--suggest writes a new table: give --out a .csv that does not exist")
    options = column_options(args)
    file, _, labelled = read_labelled(args.input, args.tables, pair=args.pair, **options)
    pair = args.pair or labelled or file.labels.names
    if len(pair) != 2 or pair[0].casefold() == pair[1].casefold():
        raise CorrdisError("name the two factors that you will label, as in --pair size angle")
    write_suggestions(args.out, file, suggest_rows(file, args.suggest, pair, args.seed or 0), pair)
    words = ["corrdis", "adapt", args.input, "--labels", *args.tables, args.out, "--pair", *pair]
    words += ["--map", "reweight" if len(file.code_names) >= WIDE else "unmix"]
    for flag, value in options.items():
        words += [
            _flag(flag),
            *([] if value is True else [value] if isinstance(value, str) else value),
        ]
    said = f"{args.out} has {args.suggest:,} rows to label, the most useful first. Fill it in."
    print(*map(wrapped, [said, *file.notes]), f"Next: {shlex.join(map(str, words))}", sep="\n")


def _refuse(args: argparse.Namespace, flags: Iterable[str], reason: str) -> None:
    for flag in flags:
        if getattr(args, flag) is not None:
            raise CorrdisError(f"{_flag(flag)} {reason}: leave it out")


def _flag(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def _require_free(args: argparse.Namespace) -> None:
    if not args.out:
        return
    require_free(args.out, "adapt")
    inside = args.input.resolve().parent == args.out.resolve()
    if inside and args.input.stem.startswith(("adapted_", "map_")):
        raise CorrdisError(f"{args.input} could be replaced: choose another folder for --out")
