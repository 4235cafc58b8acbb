"""Compare the runs under a folder, in results.csv and one HTML page."""

import argparse
import itertools
import warnings
from pathlib import Path

from lightning_corrdis.errors import CorrdisWarning


def main(argv: list[str]) -> None:
    """Run `corrdis report`."""
    parser = argparse.ArgumentParser(prog="corrdis report", description=__doc__)
    parser.add_argument(
        "folder", type=Path, metavar="DIR", help="a study, finished or not, or any folder of runs"
    )
    parser.add_argument("--plots", type=Path, metavar="DIR", help="also save the plots there")
    args = parser.parse_args(argv)

    from lightning_corrdis.study.report.page import save_plots, write_report

    report = write_report(args.folder)
    if args.plots:
        save_plots(report, args.plots)
    for chapter in report.chapters:
        print(f"{chapter.family.label} (n = {len(chapter.family.runs)})")
        for number, own in itertools.groupby(chapter.findings, lambda finding: finding.number):
            for index, finding in enumerate(own):
                if index == 0:
                    print(f"{number}. {finding.claim}")
                print(f"   {finding.verdict}" + (f": {finding.subject}" if finding.subject else ""))
                print(f"      {finding.evidence}")
        print()
    if missing := report.collection.missing:
        warnings.warn(
            f"runs with no final scores are left out of the figures: the page lists {len(missing)}",
            CorrdisWarning,
            stacklevel=1,
        )
    print(f"{report.page}\n{report.table}")
