"""Compare the runs under a folder, or show one run, audit or adaptation, on one HTML page."""

import itertools
import textwrap
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from lightning_corrdis.commands.parsing import CommandParser
from lightning_corrdis.errors import CorrdisError, CorrdisWarning

if TYPE_CHECKING:
    from lightning_corrdis.study.report.chapters import Chapter

_MOST_FINDINGS = 8
"""Of one claim. Past so many, the terminal gets their tally and the page the rest."""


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
        raise CorrdisError(
            "--pick-seeds says which seeds pick a setting: add --pick, as in --pick udr"
        )

    from lightning_corrdis.study.report import one_run
    from lightning_corrdis.study.report.chapters import Question
    from lightning_corrdis.study.report.page import save_plots, write_report

    seeds = Question.pick_seeds if args.pick_seeds is None else args.pick_seeds
    report = write_report(
        args.folder, Question(args.baseline, tuple(args.scores), args.pick, seeds)
    )
    if args.plots:
        save_plots(report, args.plots)
    if run := report.run:
        texts = [one_run.title(run), *(text for _, text in one_run.headlines(run)), *run.remarks]
        print(*map(_wrapped, texts), sep="\n", end="\n\n")
    for chapter in report.chapters:
        print(f"{chapter.cohort.label} (n = {len(chapter.cohort.runs)})\n")
        for table in chapter.tables:
            print(f"{table.as_text()}\n{_wrapped(table.caption)}\n")
        if not args.baseline and (lines := list(_findings(chapter))):
            print("The paper's findings", *lines, sep="\n", end="\n\n")
    if (missing := report.collection.missing) and not report.run:
        warnings.warn(
            f"runs with no final scores are left out of the figures: the page lists {len(missing)}",
            CorrdisWarning,
            stacklevel=1,
        )
    stale = [run for run in report.collection.results if run.stale and not run.replaced]
    if stale and not report.run:
        warnings.warn(
            f"the code or the data of {len(stale)} runs have changed since they were trained, and "
            "the page marks them as stale: corrdis study --redo-stale trains them again",
            CorrdisWarning,
            stacklevel=1,
        )
    print(*filter(None, [report.page, report.table, report.export]), sep="\n")


def _findings(chapter: "Chapter") -> Iterator[str]:
    from lightning_corrdis.study.report.claims import tally

    judged = [finding for finding in chapter.findings if finding.judged]
    for number, group in itertools.groupby(judged, lambda finding: finding.number):
        own = list(group)
        yield _wrapped(f"{number}. {own[0].claim}: {tally(own)}")
        for finding in own if len(own) <= _MOST_FINDINGS else ():
            yield f"   {finding.subject}" + " (the two disagree)" * (len(finding.judged) > 1)
            for measure, ruling in finding.rulings.items():
                yield _wrapped(f"{ruling.verdict}, by {measure}: {ruling.evidence}", " " * 6)


def _wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, 100, initial_indent=indent, subsequent_indent=indent and f"{indent}  "
    )
