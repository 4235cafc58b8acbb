"""Score any model's codes from a file, draw the figures, and say what was found."""

import argparse
import itertools
import re
import sys
import warnings
from pathlib import Path
from typing import get_args

from lightning_corrdis.commands.parsing import CommandParser
from lightning_corrdis.evaluation import Evaluation, Metric
from lightning_corrdis.evaluation.audit import audit_record, evaluate_codes, require_enough_rows
from lightning_corrdis.evaluation.groups import GROUPS, find_metrics
from lightning_corrdis.evaluation.judgement import View
from lightning_corrdis.evaluation.wording import paragraph, summary
from lightning_corrdis.io.run_folders import SCORES, new_folder, require_free
from lightning_corrdis.io.tables import read_codes
from lightning_corrdis.metrics import BACKENDS, warn_if_few_rows


def _parser() -> argparse.ArgumentParser:
    parser = CommandParser("audit", __doc__)
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="an npz file or a CSV table of codes and factors")
    add("--pair", nargs=2, metavar=("A", "B"), help="two factors; without it, all pairs are judged")
    add("--out", type=Path, metavar="DIR", help="where to write (default: a new folder in runs/)")
    add("--trees", choices=BACKENDS, default="xgboost", help="sklearn is the reference's, and slow")
    add("--seed", type=int, default=0, metavar="N", help="seeds the split, if the file has none")
    add(
        "--metrics",
        nargs="+",
        action="extend",
        metavar="NAME",
        help=f"what to compute (default: all): {', '.join(GROUPS)}, or your my_file.MyMetric",
    )
    add("--view", choices=get_args(View), default="auto", help="judge latents, or a wide code")
    add("--force", action="store_true", help="compute even the scores that would take minutes")
    add("--encoding", metavar="NAME", help="of a text table that is not UTF-8, such as cp1250")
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
        require_free(args.out, "audit")
    chosen = find_metrics(re.findall(r"[^\s,\[\]]+", " ".join(args.metrics or ["all"])))
    file = read_codes(
        args.file,
        codes=args.codes,
        factors=args.factors,
        continuous=args.continuous or (),
        discrete=args.discrete or (),
        partial=True,
        encoding=args.encoding,
    )
    require_enough_rows(file, args.file)
    evaluation = evaluate_codes(
        file, args.pair, trees=args.trees, seed=args.seed, force=args.force, view=args.view
    )
    out = args.out or new_folder(f"audit-{args.file.stem}")
    rows, latents = file.codes.shape
    sizes = f"rows: {rows:,}, latents: {latents:,}, factors: {len(evaluation.names)}"
    print(f"Scoring {args.file} ({sizes})", file=sys.stderr)
    warn_if_few_rows(len(evaluation.train.codes))
    with warnings.catch_warnings():
        # Each metric would repeat that warning.
        warnings.filterwarnings("ignore", module=warn_if_few_rows.__module__)
        _measure_aloud(evaluation, chosen, file.code_names)
        record = audit_record(evaluation, file, args.file, chosen)
    # A run may have taken the folder in the meantime.
    require_free(out, "audit")
    replacing = (out / SCORES).exists()
    record.write(out / SCORES)
    print(summary(evaluation, record, headlines=False), flush=True)

    # Imported last, so that a mistake is reported without waiting for matplotlib.
    from lightning_corrdis.figures import SCORE_FIGURES, save, score_figures

    figures = score_figures(evaluation, record)
    if replacing:
        for name, suffix in itertools.product({*SCORE_FIGURES} - {*figures}, ("png", "pdf")):
            (out / "figures" / f"{name}.{suffix}").unlink(missing_ok=True)
    for name, figure in figures.items():
        save(figure, out / "figures", name)
    print(f"\nScores: {out / SCORES}")
    if figures:
        print(f"Figures: {out / 'figures'}")


def _measure_aloud(evaluation: Evaluation, chosen: list[Metric], latents: tuple[str, ...]) -> None:
    """Name each metric as it starts, and print its verdicts as soon as they are known."""
    record = evaluation.record(())
    record.protocol["latents"] = list(latents)
    for stage, metric in enumerate(chosen, 1):
        print(f"  {stage}/{len(chosen)} {metric.name}", file=sys.stderr, flush=True)
        evaluation.add_to(record, metric)
        measured = metric in evaluation.metrics_in(record)
        if measured and (lines := paragraph(metric.headline(evaluation, record))):
            print(lines, end="\n\n", flush=True)
