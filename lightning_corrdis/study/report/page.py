"""Write a folder's report: one self-contained page, `results.csv`, and the files for a paper."""

import base64
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from lightning_corrdis import __version__
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.atomic import atomic, write_text
from lightning_corrdis.study.report import claims, methods, one_run, plots
from lightning_corrdis.study.report.chapters import Chapter, Question, chapters
from lightning_corrdis.study.report.cohorts import order
from lightning_corrdis.study.report.markup import latex, markdown
from lightning_corrdis.study.report.results import Collection, RunRecord, collect, write_csv
from lightning_corrdis.study.report.views import Chart

MAX_PLOTTED_COHORTS = 12
MAX_EMBEDDED_BYTES = 30_000_000
_WRITTEN = ".written.json"
_FIRST_FIGURES = ("leak", "adaptation", "loss", "traversals", "pair_latents", "probe")

Figures = list[tuple[str, bytes | None]]


@dataclass(frozen=True)
class Report:
    """What was read, what was found, and where it is written.

    Attributes:
        run: The folder's own record, where it is the folder of one run, audit or adaptation.
        export: The folder of tables, figures and methods paragraphs; one run has none.
    """

    collection: Collection
    chapters: list[Chapter]
    page: Path
    table: Path
    run: RunRecord | None = None
    export: Path | None = None


def write_report(root: Path, question: Question | None = None) -> Report:
    """Report on the run in `root`, or compare the runs under it, and write the files there."""
    collection, question = collect(root), question or Question()
    if not collection.results and not collection.missing:
        raise CorrdisError(f"{root} holds no runs: give a study's --out, or a folder of runs")
    places = root / "report.html", root / "results.csv"
    run = next((run for run in collection.results if run.name == "."), None)
    files: dict[str, bytes] = {}
    if run and question == Question():
        report = Report(collection, [], *places, run)
        ((_, figures),) = _gallery(root, [run])
        page = _render("run", report, run=run, figures=figures)
    else:
        found = chapters(collection, question)
        report = Report(collection, found, *places, export=root / "export" if found else None)
        drawn = {name: plots.render(chart, "svg", "pdf") for name, chart in _charts(report)}
        files = {f"{name}.pdf": own["pdf"] for name, own in drawn.items()} | dict(_texts(found))
        gallery = _gallery(root, collection.results)
        page = _render("study", report, drawn=drawn, gallery=gallery, claims=claims)
    try:
        write_csv(report.table, collection.results)
        write_text(report.page, page)
        if report.export:
            _replace_files(report.export, files)
    except OSError as error:
        raise CorrdisError(
            f"cannot write in {root} ({error.strerror}): link its runs into a folder of your own"
        ) from None
    return report


def save_plots(report: Report, folder: Path) -> None:
    """Write the page's plots as `N-NAME.png`, where N counts the page's sections from 1."""
    try:
        for name, chart in _charts(report):
            with atomic(folder / f"{name}.png") as partial:
                partial.write_bytes(plots.render(chart, "png")["png"])
    except OSError as error:
        raise CorrdisError(f"cannot write in {folder} ({error.strerror}): change --plots") from None


def _charts(report: Report) -> Iterator[tuple[str, Chart]]:
    for index, chapter in enumerate(report.chapters[:MAX_PLOTTED_COHORTS], 1):
        yield from ((f"{index}-{chart.name}", chart) for chart in chapter.charts)


def _texts(found: list[Chapter]) -> Iterator[tuple[str, bytes]]:
    for index, chapter in enumerate(found, 1):
        texts = {}
        for table in chapter.tables + chapter.further:
            texts[f"{table.name}.md"] = table.as_markdown()
            texts[f"{table.name}.tex"] = table.as_latex()
        paragraphs = [chapter.methods, *methods.references(chapter.methods)]
        for suffix, escape in ("md", markdown), ("tex", latex):
            texts[f"methods.{suffix}"] = "\n\n".join(map(escape, paragraphs)) + "\n"
        yield from ((f"{index}-{name}", text.encode()) for name, text in texts.items())


def _replace_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write these files, and remove only those that an earlier report wrote and this one lacks."""
    earlier: set[str] = set()
    with suppress(FileNotFoundError, ValueError):
        earlier = set(json.loads((folder / _WRITTEN).read_bytes()))
    for name, content in files.items():
        with atomic(folder / name) as partial:
            partial.write_bytes(content)
    for path in folder.glob("*"):
        if path.name in earlier - files.keys():
            path.unlink()
    write_text(folder / _WRITTEN, json.dumps(sorted(files)))


def _gallery(root: Path, runs: list[RunRecord]) -> list[tuple[RunRecord, Figures]]:
    """Each run's figures, the evidence first: their bytes while the page has room."""

    def place(path: Path) -> tuple[int, str]:
        leads = (i for i, word in enumerate(_FIRST_FIGURES) if path.stem.startswith(word))
        return next(leads, len(_FIRST_FIGURES)), path.name

    room, gallery = MAX_EMBEDDED_BYTES, []
    for run in sorted(runs, key=lambda run: order(run.seed)):
        paths = sorted(filter(Path.is_file, (root / run.name).glob("figures/[!.]*.png")), key=place)
        room -= sum(path.stat().st_size for path in paths)
        gallery.append((run, [(p.name, p.read_bytes() if room >= 0 else None) for p in paths]))
    return gallery


def _render(template: str, report: Report, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lightning_corrdis.study.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["one_run"] = one_run
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    environment.filters["references"] = methods.references
    return environment.get_template(f"{template}.html.jinja").render(
        collection=report.collection, chapters=report.chapters, version=__version__, **values
    )
