"""Write `results.csv` and one self-contained page for a folder of runs."""

import base64
import io
from dataclasses import dataclass
from pathlib import Path

import jinja2

from lightning_corrdis import __version__
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.atomic import atomic, write_text
from lightning_corrdis.study.report import claims as findings
from lightning_corrdis.study.report import plots, published
from lightning_corrdis.study.report.cohorts import Family, families, order
from lightning_corrdis.study.report.results import Collection, Result, collect, write_csv
from lightning_corrdis.study.report.views import View, views

MAX_PLOTTED_FAMILIES = 12
MAX_EMBEDDED_BYTES = 30_000_000


@dataclass(frozen=True)
class Chapter:
    """All that the page says of one family: each view comes with its PNG, if it is drawn."""

    family: Family
    findings: list[findings.Finding]
    variant: str | None
    differences: list[tuple[str, str, str]]
    views: list[tuple[View, bytes | None]]


@dataclass(frozen=True)
class Report:
    """What was read, what was found, and where it is written."""

    collection: Collection
    chapters: list[Chapter]
    page: Path
    table: Path


def write_report(root: Path) -> Report:
    """Compare the runs under `root`, and write the two files there."""
    collection = collect(root)
    if not collection.results and not collection.missing:
        raise CorrdisError(f"{root} holds no runs: give a study's --out, or a folder of runs")
    chapters = [
        _chapter(family, drawn=index < MAX_PLOTTED_FAMILIES)
        for index, family in enumerate(families(collection.results))
    ]
    report = Report(collection, chapters, root / "report.html", root / "results.csv")
    page = _render(report)
    try:
        write_csv(report.table, collection.results)
        write_text(report.page, page)
    except OSError as error:
        raise CorrdisError(
            f"cannot write in {root} ({error.strerror}): link its runs into a folder of your own"
        ) from None
    return report


def save_plots(report: Report, folder: Path) -> None:
    """Write the page's plots as `N-VIEW.png`, where N counts the page's sections from 1."""
    try:
        for index, chapter in enumerate(report.chapters, 1):
            for view, image in chapter.views:
                if image:
                    with atomic(folder / f"{index}-{view.name}.png") as partial:
                        partial.write_bytes(image)
    except OSError as error:
        raise CorrdisError(f"cannot write in {folder} ({error.strerror}): change --plots") from None


def _chapter(family: Family, drawn: bool) -> Chapter:
    return Chapter(
        family,
        findings.judge(family),
        published.variant_of(family),
        published.differences(family),
        [(view, _png(view) if drawn and view.panels else None) for view in views(family)],
    )


def _png(view: View) -> bytes:
    buffer = io.BytesIO()
    plots.plot(view).savefig(buffer, format="png", dpi=150)
    return buffer.getvalue()


def _gallery(collection: Collection) -> list[tuple[Result, list[tuple[str, bytes | None]]]]:
    """Each run's figures: their bytes while the page has room, first seeds first."""
    room, gallery = MAX_EMBEDDED_BYTES, []
    for run in sorted(collection.results, key=lambda run: order(run.protocol.get("seed"))):
        folder = collection.root / run.name / "figures"
        paths = [path for path in sorted(folder.glob("[!.]*.png")) if path.is_file()]
        room -= sum(path.stat().st_size for path in paths)
        gallery.append((run, [(p.name, p.read_bytes() if room >= 0 else None) for p in paths]))
    return gallery


def _render(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lightning_corrdis.study.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["png"] = lambda data: (
        "data:image/png;base64," + base64.b64encode(data).decode()
    )
    return environment.get_template("report.html.jinja").render(
        collection=report.collection,
        chapters=report.chapters,
        gallery=_gallery(report.collection),
        rules=findings.RULES,
        min_seeds=findings.MIN_SEEDS,
        max_panels=plots.MAX_PANELS,
        version=__version__,
    )
