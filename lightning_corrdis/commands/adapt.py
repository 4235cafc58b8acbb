"""Mend a code with a few labels, suggest rows to label, or apply a saved map to new codes."""

import argparse
import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lightning_corrdis.adaptation import ALL_KINDS, Result, adapt_codes, load_map, save_map, summary
from lightning_corrdis.adaptation.kinds import Kind
from lightning_corrdis.adaptation.label_tables import LabelTable, with_tables, write_suggestions
from lightning_corrdis.adaptation.result import checked_budgets
from lightning_corrdis.adaptation.suggestions import labels_so_far, suggest_rows
from lightning_corrdis.arrays import IntArray
from lightning_corrdis.commands.parsing import CommandParser
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.core import Backend
from lightning_corrdis.evaluation.wording import wrapped
from lightning_corrdis.factors.splits import describe_split
from lightning_corrdis.io.run_folders import require_free
from lightning_corrdis.io.tables import CodesFile, read_codes, write_codes
from lightning_corrdis.io.tables.columns import SUFFIXES
from lightning_corrdis.metrics import BACKENDS
from lightning_corrdis.metrics.readout import WIDE

_COLUMNS = {
    "codes": "the code columns, or a pattern such as 'mu_*' (default: z0, z1, ...)",
    "factors": "the factors to score (default: all other columns but ids)",
    "continuous": "factors to take as quantities, whatever their values",
    "discrete": "factors to take as classes, whatever their values",
}
_MAPS = (
    "linear (the default), mlp and gp overwrite two latents. unmix adds two that leak less. "
    "reweight adds a last layer for A that does not lean on B, and erase removes B"
)
_BINARY = (".ckpt", ".npz", ".npy")
_FITTING = ("labels", "pair", "map", "seed", "trees", "suggest")


def _parser() -> argparse.ArgumentParser:
    parser = CommandParser("adapt", __doc__)
    add = parser.add_argument
    add("input", type=Path, metavar="CHECKPOINT_OR_CODES", help="a .ckpt, an npz or a CSV file")
    add(
        "--labels",
        type=_count_or_table,
        nargs="+",
        action="extend",
        metavar="M|TABLE",
        help="how many labelled rows to use, one map for each number (default: all but the test "
        "rows); or tables from --suggest that you have filled in",
    )
    add("--suggest", type=int, metavar="N", help="write the N rows that are most worth labelling")
    add("--pair", nargs=2, metavar=("A", "B"), help="default: the run's, or the most correlated")
    add("--map", choices=ALL_KINDS, type=str.lower, help=_MAPS)
    add("--seed", type=int, metavar="N", help="seeds the draw of labels (default: the run's, or 0)")
    add("--trees", choices=BACKENDS, help="sklearn is the reference's, and slow")
    add("--apply", type=Path, metavar="MAP", help="apply a saved map to the codes, and fit none")
    add(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="where to write; with --apply, an .npz or .csv file; with --suggest, a .csv file",
    )
    for flag, purpose in _COLUMNS.items():
        add(f"--{flag}", nargs="+", action="extend", metavar="NAME", help=purpose)
    add("--encoding", metavar="NAME", help="of a text file of codes that is not UTF-8")
    add("--trust", action="store_true", help="import whatever code the checkpoint names")
    return parser


def _count_or_table(text: str) -> int | Path:
    if text.lower().endswith(SUFFIXES):
        return Path(text)
    try:
        return int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is no whole number and no .csv file") from None


def main(argv: list[str]) -> None:
    """Run `corrdis adapt`."""
    args = _parser().parse_args(argv)
    if args.input.is_dir():
        raise CorrdisError(
            f"{args.input} is a folder: give a codes file, or a checkpoint such as "
            f"{args.input / 'checkpoints' / 'last.ckpt'}"
        )
    args.tables = [each for each in args.labels or () if isinstance(each, Path)]
    args.budgets = [each for each in args.labels or () if isinstance(each, int)] or None
    if _is_checkpoint(args.input) and (args.tables or args.suggest is not None):
        raise CorrdisError(
            "--suggest and its tables go with a codes file: write one with corrdis encode"
        )
    if args.apply or args.suggest is not None:
        (_apply if args.apply else _suggest)(args)
        return
    if args.budgets:
        checked_budgets(args.budgets)
    _require_free(args.out, args.input)
    result = _from_checkpoint(args) if _is_checkpoint(args.input) else _from_file(args)
    # A run may have taken the folder in the meantime.
    _require_free(args.out, args.input)
    _write(result, args.out, ".npz" if args.input.suffix.lower() in _BINARY else ".csv")


def _is_checkpoint(path: Path) -> bool:
    return path.suffix.lower() == ".ckpt"


def _from_file(args: argparse.Namespace) -> Result:
    file, rows, labelled = _read(args)
    pair = args.pair or (labelled if len(labelled) == 2 else None)
    trees: Backend = args.trees or "xgboost"
    kind: Kind = args.map or "linear"
    result = adapt_codes(
        file, args.budgets, pair, kind, trees=trees, seed=args.seed or 0, rows=rows
    )
    result.record.protocol["source"] = str(args.input)
    return result


def _from_checkpoint(args: argparse.Namespace) -> Result:
    _refuse(args, [*_COLUMNS, "encoding"], "is for a codes file, not for a checkpoint")
    if not args.labels:
        raise CorrdisError("a checkpoint needs a number of labels: pass one, as in --labels 100")
    from lightning_corrdis.adaptation.encoder import adapt_encoder
    from lightning_corrdis.training.runs import load_run

    run = load_run(args.input, trust=args.trust)
    if reason := run.protocol.get("diverged"):
        raise CorrdisError(f"this run diverged ({reason.rstrip('.')}): train it again, then adapt")
    population = run.population
    kind: Kind = args.map or "linear"
    plan = replace(run.plan, trees=args.trees or run.plan.trees)
    print(f"Adapting {args.input}", file=sys.stderr)
    result = adapt_encoder(
        run.model.represent, population, args.labels, args.pair, kind, plan=plan, seed=args.seed
    )
    protocol = result.record.protocol
    result.record.protocol = run.protocol | protocol | {"checkpoint": str(args.input)}
    return result


def _apply(args: argparse.Namespace) -> None:
    _refuse(args, _FITTING, "has no effect with --apply")
    if _is_checkpoint(args.input):
        raise CorrdisError(
            "--apply takes a codes file: for images, call "
            "lightning_corrdis.adaptation.encoder.load_encoder in Python"
        )
    for kept in args.input, args.apply:
        if args.out.resolve() == kept.resolve():
            raise CorrdisError(f"--out would replace {kept}: name a new file")
    fitted = load_map(args.apply)
    file = _read(args)[0]
    write_codes(args.out, fitted.apply(file))
    print(
        wrapped(f"In all {len(file.codes):,} rows, {fitted.describe()}."),
        *map(wrapped, file.notes),
        sep="\n",
    )
    print(f"\nAdapted codes: {args.out}")


def _suggest(args: argparse.Namespace) -> None:
    _refuse(args, ("map", "trees"), "has no effect with --suggest")
    if args.budgets:
        raise CorrdisError("with --suggest, --labels takes only tables: leave the number out")
    if args.out.suffix.lower() != ".csv":
        raise CorrdisError("--suggest writes a table: end --out with .csv, as in --out rows.csv")
    if args.out.exists():
        raise CorrdisError(f"{args.out} exists, and may hold your labels: name a new file")
    file, _, labelled = _read(args)
    pair = args.pair or labelled or file.labels.names
    if len(pair) != 2 or pair[0].casefold() == pair[1].casefold():
        raise CorrdisError("name the two factors that you will label, as in --pair size angle")
    rows = suggest_rows(file, args.suggest, pair, args.seed or 0)
    write_suggestions(args.out, file, rows, pair)
    known = np.isfinite(labels_so_far(file, pair).values).sum(1) == 2
    known = known if file.is_test is None else known & ~file.is_test
    lines = [
        f"{len(rows):,} rows to label, the most useful first, chosen from the codes"
        + f" and {known.sum():,} rows that have both labels" * bool(known.any())
        + ". Rows are counted from 0.",
        *(
            []
            if file.split is None
            else [f"{describe_split(file.split)} No test row is suggested."]
        ),
        *file.notes,
        f"Fill in {pair[0]} and {pair[1]}, and then run:",
    ]
    columns = [w for f in _COLUMNS if getattr(args, f) for w in (f"--{f}", *getattr(args, f))]
    tables = map(str, [*args.tables, args.out])
    kind = "reweight" if len(file.code_names) >= WIDE else "unmix"
    command = [str(args.input), *columns, "--labels", *tables, "--map", kind, "--out", "adapted"]
    print(*map(wrapped, lines), f"  corrdis adapt {shlex.join(command)}", sep="\n")
    print(f"\nRows: {args.out}")


def _read(args: argparse.Namespace) -> tuple[CodesFile, IntArray, list[str]]:
    """The file with the labels of any tables, the rows that those name, and their factors."""
    tables = [LabelTable(path) for path in args.tables]
    factors = list({c.name.casefold(): c.name for table in tables for c in table.factors}.values())
    kinds = {"continuous": args.continuous or (), "discrete": args.discrete or ()}
    options = {"codes": args.codes, "factors": args.factors, "encoding": args.encoding}
    # A factor that these flags name may be in the tables alone.
    tabled = {name.casefold() for name in factors}
    options |= {k: [n for n in names if n.casefold() not in tabled] for k, names in kinds.items()}
    file = read_codes(args.input, partial=True, **options)
    if not tables:
        return file, np.empty(0, int), factors
    return *with_tables(file, tables, **kinds), factors


def _write(result: Result, out: Path, suffix: str) -> None:
    # First, since it is what marks the folder as this command's.
    result.record.write(out / "scores.json")
    lines = [f"Scores: {out / 'scores.json'}"]
    for budget, fit in result.fits.items():
        codes, saved = out / f"{fit.name}{suffix}", out / f"map_{budget}.npz"
        save_map(saved, fit.map)
        write_codes(codes, result.adapted(budget))
        lines += [f"Adapted codes: {codes}", f"Map: {saved}"]
    print(summary(result), *map(wrapped, result.file.notes), sep="\n", flush=True)

    # Imported last, so that a mistake is reported without waiting for matplotlib.
    from lightning_corrdis.figures import save
    from lightning_corrdis.figures.before_after import adaptation_figures

    for name, figure in adaptation_figures(result).items():
        save(figure, out / "figures", name)
    print("", *lines, f"Figures: {out / 'figures'}", sep="\n")


def _refuse(args: argparse.Namespace, flags: Sequence[str], reason: str) -> None:
    for flag in flags:
        if getattr(args, flag) is not None:
            raise CorrdisError(f"--{flag} {reason}: leave it out")


def _require_free(out: Path, source: Path) -> None:
    require_free(out, "adapt")
    if source.resolve().parent == out.resolve() and source.stem.startswith(("adapted_", "map_")):
        raise CorrdisError(
            f"{out} holds the input, and {source.name} could be replaced: "
            f"choose another folder, such as --out {out / 'adapt'}"
        )
