"""Score any model's codes from a file, draw the figures, and say what was found."""

import re
import warnings
from pathlib import Path
from typing import get_args

from lightning_corrdis.commands.parsing import CommandParser, column_options
from lightning_corrdis.evaluation.audit import ScoreWarning, audit
from lightning_corrdis.evaluation.core import GROUPS
from lightning_corrdis.evaluation.judgement import View
from lightning_corrdis.io.ownership import Output
from lightning_corrdis.io.run_folders import SCORES, new_folder, require_free
from lightning_corrdis.metrics import BACKENDS


def _parser() -> CommandParser:
    parser = CommandParser("audit", __doc__)
    add = parser.add_argument
    add(
        "files",
        type=Path,
        nargs="+",
        metavar="FILE",
        help="codes and factors; several are compared",
    )
    add("--target", metavar="Y", help="rank the other factors as shortcuts for a classifier of Y")
    add("--pair", nargs=2, metavar=("A", "B"), help="two factors; without it, all pairs are judged")
    add("--out", type=Path, metavar="DIR", help="where to write (default: a new folder in runs/)")
    add("--verbose", action="store_true", help="print every score, group and note")
    parser.add_column_flags()
    add(
        "--metrics",
        nargs="+",
        action="extend",
        metavar="NAME",
        help=f"if not what suits the code: all, {', '.join(GROUPS)}, or your my_file.MyMetric",
    )
    add("--view", choices=get_args(View), default="auto", help="judge latents, or a wide code")
    add("--force", action="store_true", help="compute even the scores that would take minutes")
    add("--trees", choices=BACKENDS, default="xgboost", help="sklearn is the reference's, and slow")
    add("--seed", type=int, default=0, metavar="N", help="seeds the split, if the file has none")
    return parser


def main(argv: list[str]) -> None:
    """Run `corrdis audit`."""
    args = _parser().parse_args(argv)
    inputs = [*args.files, *(args.factors or ())]
    if args.out:
        require_free(args.out, "audit")
        Output(args.out, "audit", inputs).require(SCORES, "figures/leak.png", "figures/leak.pdf")
    metrics = re.findall(r"[^\s,\[\]]+", " ".join(args.metrics)) if args.metrics else None
    options = {name: getattr(args, name) for name in ("target", "trees", "seed", "force", "view")}
    with warnings.catch_warnings(action="ignore", category=ScoreWarning):  # The summary has them.
        record = audit(args.files, args.pair, metrics=metrics, **options, **column_options(args))
    output = Output(args.out or new_folder(f"audit-{args.files[0].stem}"), "audit", inputs)
    output.write(SCORES, record.write)
    print(record.text(args.verbose), flush=True)

    # Imported last, so that neither a mistake nor the verdict waits for matplotlib.
    from lightning_corrdis.figures import score_figures
    from lightning_corrdis.figures.canvas import save_result

    figures = score_figures(record.details, record) if record.details else {}
    if record.protocol.get("leads") and "made_by" in record.protocol:
        from lightning_corrdis.figures.leads import lead_figures

        figures |= lead_figures(record.protocol)
    for name, figure in figures.items():
        save_result(figure, output, name)
    output.remove_older()
    output.sweep("figures")
    print(f"Scores and figures: {output.folder}")
