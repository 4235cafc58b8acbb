"""Compare the runs under a folder, or show one run, audit or adaptation, on one HTML page."""

import warnings
from pathlib import Path

from lightning_corrdis.commands.parsing import CommandParser
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.text.phrases import wrapped


def _parser() -> CommandParser:
    parser = CommandParser("report", __doc__)
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="a study, any folder of runs, or one run's folder")
    add("--baseline", metavar="METHOD", help="add each method's differences from this one")
    add(
        "--scores",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY",
        help="compare only these, such as leak mig elbo, or any key of scores.json",
    )
    add("--pick", metavar="SCORE", help="report one setting a method, picked by udr or by a score")
    add("--pick-seeds", type=int, metavar="N", help="the lowest N seeds pick (default: 2)")
    add("--plots", type=Path, metavar="DIR", help="also save the plots there as PNG files")
    return parser


def main(argv: list[str]) -> None:
    """Run `corrdis report`."""
    args = _parser().parse_args(argv)
    if args.pick_seeds is not None and not args.pick:
        raise CorrdisError("--pick-seeds says which seeds pick a setting: add --pick udr, say")

    from lightning_corrdis.study.report import compare, report_output, template, write_report
    from lightning_corrdis.study.report.runs import read_runs

    root, runs = args.folder, read_runs(args.folder)
    report_output(root)
    if (record := runs.record.get(".")) and not (args.baseline or args.scores or args.pick):
        written = write_report(runs, root, None)
        remarks = filter(None, [runs.missing["."], runs.remarks["."]])
        print(record.summary, *map(wrapped, remarks), "", *written, sep="\n")
        return

    seeds = 2 if args.pick_seeds is None else args.pick_seeds
    sections = compare(runs, root, args.baseline, args.scores, args.pick, seeds)
    written = write_report(runs, root, sections, args.plots)
    print(template("terminal.txt").render(sections=sections, baseline=args.baseline), end="")
    print(*written, sep="\n")
    stale = runs.stale[~runs.replaced].sum()
    for count, state in (runs.missing.count(), "have no final scores"), (stale, "are stale"):
        if count:
            warnings.warn(f"{count} runs {state}: the page names them", CorrdisWarning, 1)
