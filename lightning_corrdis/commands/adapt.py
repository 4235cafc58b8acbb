"""Disentangle a pair of factors with a few labels, or apply a saved map to new codes."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lightning_corrdis.adaptation import ALL_KINDS, Result, adapt_codes, load_map, save_map, summary
from lightning_corrdis.adaptation.kinds import Kind
from lightning_corrdis.adaptation.result import checked_budgets
from lightning_corrdis.commands.parsing import CommandParser
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.core import Backend
from lightning_corrdis.evaluation.wording import wrapped
from lightning_corrdis.io.run_folders import require_free
from lightning_corrdis.io.tables import CodesFile, read_codes, write_codes
from lightning_corrdis.metrics import BACKENDS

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
_FITTING = ("labels", "pair", "map", "seed", "trees")


def _parser() -> argparse.ArgumentParser:
    parser = CommandParser("adapt", __doc__)
    add = parser.add_argument
    add("input", type=Path, metavar="CHECKPOINT_OR_CODES", help="a .ckpt, an npz or a CSV file")
    add(
        "--labels",
        type=int,
        nargs="+",
        action="extend",
        metavar="M",
        help="how many labelled rows to use, one map for each number "
        "(default: all, in a table that is labelled in part)",
    )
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
        help="where to write; with --apply, an .npz or .csv file",
    )
    for flag, purpose in _COLUMNS.items():
        add(f"--{flag}", nargs="+", action="extend", metavar="NAME", help=purpose)
    return parser


def main(argv: list[str]) -> None:
    """Run `corrdis adapt`."""
    args = _parser().parse_args(argv)
    if args.input.is_dir():
        raise CorrdisError(
            f"{args.input} is a folder: give a codes file, or a checkpoint such as "
            f"{args.input / 'checkpoints' / 'last.ckpt'}"
        )
    if args.apply:
        _apply(args)
        return
    if args.labels:
        checked_budgets(args.labels)
    _require_free(args.out, args.input)
    result = _from_checkpoint(args) if _is_checkpoint(args.input) else _from_file(args)
    # A run may have taken the folder in the meantime.
    _require_free(args.out, args.input)
    _write(result, args.out, ".npz" if args.input.suffix.lower() in _BINARY else ".csv")


def _is_checkpoint(path: Path) -> bool:
    return path.suffix.lower() == ".ckpt"


def _from_file(args: argparse.Namespace) -> Result:
    file = _read(args)
    trees: Backend = args.trees or "xgboost"
    kind: Kind = args.map or "linear"
    result = adapt_codes(file, args.labels, args.pair, kind, trees=trees, seed=args.seed or 0)
    result.record.protocol |= {"source": str(args.input), "notes": list(file.notes)}
    return result


def _from_checkpoint(args: argparse.Namespace) -> Result:
    _refuse(args, list(_COLUMNS), "is for a codes file, not for a checkpoint")
    if not args.labels:
        raise CorrdisError("a checkpoint needs a number of labels: pass one, as in --labels 100")
    from lightning_corrdis.adaptation.encoder import adapt_encoder
    from lightning_corrdis.training.runs import load_run

    run = load_run(args.input)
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
    file = _read(args)
    write_codes(args.out, fitted.apply(file))
    print(
        wrapped(f"In all {len(file.codes):,} rows, {fitted.describe()}."),
        *map(wrapped, file.notes),
        sep="\n",
    )
    print(f"\nAdapted codes: {args.out}")


def _read(args: argparse.Namespace) -> CodesFile:
    return read_codes(
        args.input,
        codes=args.codes,
        factors=args.factors,
        continuous=args.continuous or (),
        discrete=args.discrete or (),
        partial=True,
    )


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
