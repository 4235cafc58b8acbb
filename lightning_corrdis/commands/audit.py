"""Score any model's codes from a file, draw the figures, and say what was found."""

import argparse
import itertools
import re
import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.audit import audit_record, evaluate_codes
from lightning_corrdis.evaluation.wording import summary
from lightning_corrdis.io.record import read_scores
from lightning_corrdis.io.tables import read_codes
from lightning_corrdis.metrics import BACKENDS, warn_if_few_rows


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CorrdisError(f"{message}: see corrdis audit --help")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="corrdis audit", description=__doc__)
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="an npz file or a CSV table of codes and factors")
    add("--pair", nargs=2, metavar=("A", "B"), help="two factors; without it, all pairs are ranked")
    add("--out", type=Path, metavar="DIR", help="where to write (default: a new folder in runs/)")
    add("--trees", choices=BACKENDS, default="xgboost", help="sklearn is the reference's, and slow")
    add("--seed", type=int, default=0, metavar="N", help="seeds the split, if the file has none")
    columns = {
        "--codes": "the code columns, or a pattern such as 'mu_*' (default: z0, z1, ...)",
        "--factors": "the factors to score (default: all other columns but ids)",
        "--continuous": "factors to take as quantities, whatever their values",
        "--discrete": "factors to take as classes, whatever their values",
    }
    for flag, purpose in columns.items():
        add(flag, nargs="+", action="extend", metavar="NAME", help=purpose)
    return parser


def main(argv: list[str]) -> None:
    """Run `corrdis audit`."""
    args = _parser().parse_args(argv)
    if args.out:
        _require_free(args.out)
    file = read_codes(
        args.file,
        codes=args.codes,
        factors=args.factors,
        continuous=args.continuous or (),
        discrete=args.discrete or (),
    )
    evaluation = evaluate_codes(file, args.pair, trees=args.trees, seed=args.seed)
    out = _writable(args.out or _new_folder(args.file))
    rows, latents = file.codes.shape
    sizes = f"rows: {rows:,}, latents: {latents:,}, factors: {len(evaluation.names)}"
    print(f"Scoring {args.file} ({sizes})", file=sys.stderr)
    warn_if_few_rows(len(evaluation.train.codes))
    with warnings.catch_warnings():
        # Each metric would repeat that warning.
        warnings.filterwarnings("ignore", module=warn_if_few_rows.__module__)
        record = audit_record(evaluation, file, args.file)
    # A run may have taken the folder in the meantime.
    _require_free(out)
    replacing = (out / "scores.json").exists()
    record.write(out / "scores.json")
    print(summary(evaluation, record), flush=True)

    # Imported last, so that a mistake is reported without waiting for matplotlib.
    from lightning_corrdis.figures import SCORE_FIGURES, save, score_figures

    figures = score_figures(evaluation, record)
    if replacing:
        for name, suffix in itertools.product({*SCORE_FIGURES} - {*figures}, ("png", "pdf")):
            (out / "figures" / f"{name}.{suffix}").unlink(missing_ok=True)
    for name, figure in figures.items():
        save(figure, out / "figures", name)
    print(f"\nScores: {out / 'scores.json'}")
    if figures:
        print(f"Figures: {out / 'figures'}")


def _require_free(out: Path) -> None:
    """Refuse a folder that holds a training run, or any scores but an earlier audit's."""
    if (out / "config.yaml").exists() and (out / "checkpoints").exists():
        found = "a training run"
    elif (out / "scores.json").exists() and not _is_audit(out / "scores.json"):
        found = "a scores.json that no audit wrote"
    else:
        return
    raise CorrdisError(f"{out} holds {found}: give another folder, such as --out {out / 'audit'}")


def _is_audit(scores: Path) -> bool:
    try:
        protocol = read_scores(scores).get("protocol")
    except CorrdisError:
        return False
    return isinstance(protocol, dict) and protocol.get("command") == "audit"


def _new_folder(file: Path) -> Path:
    """Make a folder under runs/ that no other process has."""
    name = "audit-" + re.sub(r"[^\w-]+", "_", file.stem)[:50]
    runs, number = _writable(Path("runs")), 1
    while True:
        folder = runs / (name if number == 1 else f"{name}-{number}")
        with suppress(FileExistsError):
            folder.mkdir()
            return folder
        number += 1


def _writable(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise CorrdisError(
            f"cannot write into {folder} ({error.strerror}): name another folder with --out"
        ) from error
    return folder
