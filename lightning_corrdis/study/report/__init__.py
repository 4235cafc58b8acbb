"""Compare a folder's runs, and write one self-contained page, `results.csv` and a paper's files.

The sentences, and the order of the tables and of the page, are in this folder's templates.
"""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from lightning_corrdis import __version__
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.ownership import Output
from lightning_corrdis.study.folder import read_manifest
from lightning_corrdis.study.report import grouping, paper, plots, remedies, statistics, tables
from lightning_corrdis.study.report.grouping import order, spelled
from lightning_corrdis.study.report.runs import pairs_of, write_csv
from lightning_corrdis.study.report.statistics import Score, find_score, present
from lightning_corrdis.study.report.tables import Table
from lightning_corrdis.text.phrases import wrapped

_MOST_PLOTTED_SECTIONS = 12
_MOST_EMBEDDED_BYTES = 30_000_000
_FIRST_FIGURES = ("leak", "adaptation", "loss", "traversals", "pair_latents", "probe")
_TABLE, _PAGE = "results.csv", "report.html"

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=jinja2.select_autoescape(["html.jinja"]),
    undefined=jinja2.StrictUndefined,
    extensions=["jinja2.ext.do"],
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.globals.update(grouping=grouping, paper=paper, statistics=statistics, tables=tables)
_TEMPLATES.globals.update(version=__version__, pairs_of=pairs_of)
_TEMPLATES.filters.update(
    base64=lambda data: base64.b64encode(data).decode(),
    distinct=lambda values: sorted(set(map(spelled, values)) - {"none"}, key=order),
    latex=tables.latex,
    markdown=tables.markdown,
    spelled=spelled,
    squeezed=lambda text: " ".join(text.split()),
    wrapped=wrapped,
)


@dataclass
class Section:
    """All that the report says of runs that share their data and their way of scoring."""

    title: str
    runs: pd.DataFrame
    charts: list[plots.Chart]
    tables: list[Table]
    further: list[Table]
    findings: list[Table]
    notes: str
    paragraph: str

    @property
    def methods(self) -> list[str]:
        """The paragraph for a paper, and then each work that it cites."""
        cited = template("works.txt").render(paragraph=self.paragraph)
        return [self.paragraph, *cited.splitlines()]


def compare(
    runs: pd.DataFrame,
    root: Path,
    baseline: str | None = None,
    chosen: Sequence[str] = (),
    pick: str | None = None,
    pick_seeds: int = 2,
) -> list[Section]:
    """The report on the runs under `root`. The tests of all its sections share one correction.

    Args:
        baseline: The method from which the others' differences are taken.
        chosen: The scores to compare, in place of the usual ones.
        pick: What picks one setting for each method: "udr", or a score.
        pick_seeds: How many of the lowest seeds pick.
    """
    outcomes = pd.DataFrame() if baseline or chosen or pick else remedies.outcomes(runs)
    every = grouping.by_section(runs.drop(outcomes.index))
    wanted = list(dict.fromkeys(find_score(name, every.values()) for name in chosen))
    by = statistics.UDR
    if pick and pick.casefold() != by.key:
        by = find_score(pick, every.values())
    parts: dict[str, dict[str, Any]] = {}
    found = []
    for title, own in every.items():
        left, settings = own, pd.DataFrame()
        if pick:
            left, settings = statistics.pick_settings(own, by, pick_seeds, root)
        groups = _score_groups(own, wanted)
        shown = [score for some in groups.values() for score in some]
        parts[title] = {"runs": own, "reported": left, "settings": settings}
        parts[title] |= {"groups": groups, "shown": shown}
        if baseline:
            found += [{"of": title} | row for row in statistics.differences(left, baseline, shown)]
    if pick and all(part["settings"].empty for part in parts.values()):
        raise CorrdisError("no method has two settings to pick from: leave out --pick")
    if baseline and not found:
        labels = list(dict.fromkeys(label for own in every.values() for label in own.label))
        raise CorrdisError(
            f"--baseline {baseline!r} names no runs that share their data and σ with another "
            f"method's: give a method or one of its settings (there are: {'; '.join(labels[:12])})"
        )
    paired = pd.DataFrame(found, columns=["of", "sigma", "label", "baseline", "score", "values"])
    paired["p"] = statistics.corrected_p(paired["values"])
    diverged = runs.loc[runs.diverged.notna() & ~runs.replaced, ["method", "strength"]]

    by_pair = outcomes.groupby("pair") if len(outcomes) else ()
    sections = [_remedies(runs, pair, own) for pair, own in by_pair]
    for title, part in parts.items():
        part.update(by=by, differences=paired[paired.of == title], tests=paired.p.count())
        text = vars(template("section.txt").make_module(part | {"diverged": diverged}))
        has_room = len(sections) < _MOST_PLOTTED_SECTIONS
        charts = plots.charts(part["runs"], part["shown"]) if has_room else []
        said = (text[name] for name in ("main", "further", "findings", "notes", "paragraph"))
        sections.append(Section(title, part["runs"], charts, *said))
    return sections


def _remedies(runs: pd.DataFrame, pair: Any, outcomes: pd.DataFrame) -> Section:
    cells = remedies.table(outcomes)
    text = vars(template("remedies.txt").make_module({"pair": pair, "cells": cells}))
    table = Table("remedies", "After each remedy", cells, "", text["notes"])
    title, own = f"{pair[0]} against {pair[1]}", runs.loc[outcomes.index.unique()]
    return Section(title, own, [], [table], [], [], text["notes"], text["paragraph"])


def report_output(root: Path) -> Output:
    """Where the report on a folder goes. It refuses a table or a page that is the user's."""
    output = Output(root, "report", remedy="rename it")
    output.require(_TABLE, _PAGE)
    return output


def write_report(
    runs: pd.DataFrame, root: Path, sections: Sequence[Section] | None, pngs: Path | None = None
) -> list[Path]:
    """Write the report into `root`, and say where. With no `sections`, it shows that folder's run.

    The files of the page's Nth section are named `N-NAME`. Its charts also go into `pngs`.
    """
    images, export, pictures = {}, dict[str, bytes](), dict[str, bytes]()
    for index, section in enumerate(sections or (), 1):
        export |= {f"export/{index}-{name}": text.encode() for name, text in _texts(section)}
        for chart in section.charts:
            files = chart.files("svg", "pdf", *["png"] * bool(pngs))
            images[index, chart.name] = files["svg"]
            export[f"export/{index}-{chart.name}.pdf"] = files["pdf"]
            if pngs:
                pictures[f"{index}-{chart.name}.png"] = files["png"]
    scored = runs[runs.record.notna()] if sections is not None else runs.loc[["."]]
    page = template("page.html").render(
        title=read_manifest(root).get("name") or root.resolve().name,
        runs=runs,
        sections=sections,
        images=images,
        gallery=list(_gallery(root, scored)),
    )
    output = report_output(root)
    output.require(*export)
    if pngs:
        plotted = Output(pngs, "report --plots", remedy="choose another folder for --plots")
        plotted.require(*pictures)
        for name, content in pictures.items():
            plotted.write(name, content)
    output.write(_TABLE, lambda path: write_csv(path, runs))
    for name, content in {_PAGE: page.encode(), **export}.items():
        output.write(name, content)
    if export:
        output.remove_older()
    output.sweep("export")
    return [root / name for name in (_PAGE, _TABLE, *["export"] * bool(export))]


def template(name: str) -> jinja2.Template:
    """One of this folder's templates, such as `page.html`."""
    return _TEMPLATES.get_template(f"{name}.jinja")


def _score_groups(runs: pd.DataFrame, wanted: list[Score]) -> dict[str, list[Score]]:
    """The scores of each main table, by its name."""
    if wanted:
        return {"scores": present(wanted, runs)}
    pair, model = statistics.of_the_pair(runs), statistics.in_tables("model", "conditional")
    return {"pair": present(pair, runs), "model": present(model, runs)}


def _texts(section: Section) -> Iterator[tuple[str, str]]:
    for suffix, escape in ("md", tables.markdown), ("tex", tables.latex):
        for table in section.tables + section.further:
            yield f"{table.name}.{suffix}", template(f"table.{suffix}").render(table=table)
        yield f"methods.{suffix}", "\n\n".join(map(escape, section.methods)) + "\n"


def _gallery(root: Path, runs: pd.DataFrame) -> Iterator[tuple[pd.Series, dict[str, bytes | None]]]:
    """Each run's figures, the evidence first: their bytes while the page has room."""

    def place(path: Path) -> tuple[int, str]:
        leads = (i for i, word in enumerate(_FIRST_FIGURES) if path.stem.startswith(word))
        return next(leads, len(_FIRST_FIGURES)), path.name

    room = _MOST_EMBEDDED_BYTES
    for name, run in sorted(runs.iterrows(), key=lambda row: order(row[1].seed)):
        paths = sorted(filter(Path.is_file, (root / name).glob("figures/[!.]*.png")), key=place)
        room -= sum(path.stat().st_size for path in paths)
        yield run.dropna(), {path.name: path.read_bytes() if room >= 0 else None for path in paths}
