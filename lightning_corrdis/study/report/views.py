"""What the report's figures show, as numbers."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lightning_corrdis.study.report import published
from lightning_corrdis.study.report.cohorts import Series, at_each_sigma, grouped
from lightning_corrdis.study.report.results import adaptations, adapted_key
from lightning_corrdis.study.report.score_columns import LEAK, PAPER, RECONSTRUCTION, ScoreColumn
from lightning_corrdis.study.report.spread import Spread

MOST_LINES = 7
MOST_CHARTS = 12
"""Of one kind. The tables hold every number."""


@dataclass(frozen=True)
class Mark:
    """A score at a named tick or at another score, and the word beside it."""

    x: str | Spread
    y: Spread
    tag: str = ""


@dataclass(frozen=True)
class Line:
    """Marks that are joined. `style` numbers its look, which a series keeps in every chart."""

    label: str
    style: int
    marks: list[Mark]
    published: bool = False


@dataclass(frozen=True)
class Chart:
    """One figure, a column wide. `name` names its files."""

    name: str
    title: str
    x: str
    y: str
    lines: list[Line]


def charts(compared: Sequence[Series], columns: Sequence[ScoreColumn]) -> list[Chart]:
    """The first score by σ, the methods across their settings, the other scores, adaptation."""
    runs = [run for series in compared for run in series.runs]
    main = LEAK if any(LEAK.key in run.scores for run in runs) else PAPER
    if len(compared) <= MOST_LINES:
        kinds = [[_by_sigma(compared, column)] for column in columns]
    else:
        sweeps = grouped(compared, lambda series: series.recipe).values()
        kinds = [
            [_by_sigma(sweep, column, index) for index, sweep in enumerate(sweeps, 1)]
            for column in columns
            if column in (LEAK, PAPER)
        ]
    kinds.insert(1, list(_trade_offs(compared, main)))
    kinds.append(list(_adaptation(compared, main)))
    return [c for kind in kinds for c in kind[:MOST_CHARTS] if any(line.marks for line in c.lines)]


def _by_sigma(compared: Sequence[Series], column: ScoreColumn, index: int = 0) -> Chart:
    lines = []
    theirs: dict[str, Line] = {}
    for style, series in enumerate(compared):
        spreads = {sigma: Spread.of(runs, column.key) for sigma, runs in series.by_sigma.items()}
        lines.append(
            Line(series.label, style, [Mark(*item) for item in spreads.items() if item[1]])
        )
        figures = published.pair_scores(series) if column == PAPER else {}
        marks = [
            Mark(sigma, Spread((value,))) for sigma, value in figures.items() if sigma in spreads
        ]
        theirs.setdefault(series.method, Line(f"{series.method}, published", style, marks, True))
    name = re.sub(r"\W+", "-", column.key.removesuffix("/pair").removeprefix("validation/"))
    return Chart(
        f"{name}-{index}" if index else name,
        f"{column.title} by σ" + (f": {compared[0].recipe}" if index else ""),
        "σ (smaller is more correlated)",
        column.axis,
        lines + list(theirs.values()),
    )


def _trade_offs(compared: Sequence[Series], column: ScoreColumn) -> Iterator[Chart]:
    """A stronger regularizer can lower the leak by learning less, which this shows."""
    recipes = list(grouped(compared, lambda series: series.recipe))
    for sigma, runs in at_each_sigma(compared).items():
        lines = []
        for recipe, sweep in grouped(runs, lambda series: series.recipe).items():
            marks = []
            for series in sweep:
                both = [run for run in runs[series] if column.key in run.scores]
                if error := Spread.of(both, RECONSTRUCTION.key):
                    marks.append(Mark(error, Spread.of(both, column.key), series.setting))
            lines.append(Line(recipe, recipes.index(recipe), marks))
        if len(runs) > 1:
            title = f"{column.title} against reconstruction at σ = {sigma}, with each setting"
            x = "Reconstruction error in nats (lower is better)"
            yield Chart(f"strength-sigma{sigma}", title, x, column.axis, lines)


def _adaptation(compared: Sequence[Series], column: ScoreColumn) -> Iterator[Chart]:
    cells = [(s, sigma, runs) for s in compared for sigma, runs in s.by_sigma.items()]
    for index, (series, sigma, runs) in enumerate([c for c in cells if adaptations(c[2])], 1):
        lines = []
        for style, (kind, done) in enumerate(grouped(adaptations(runs), lambda a: a[0]).items()):
            keys = {str(labels): adapted_key(column.key, labels, kind) for _, labels in done}
            adapted = [run for run in runs if not run.scores.keys().isdisjoint(keys.values())]
            marks = [
                Mark(n, Spread.of(adapted, key)) for n, key in ({"0": column.key} | keys).items()
            ]
            lines.append(Line(f"{kind} map", style, [mark for mark in marks if mark.y]))
        title = f"Adaptation of {series.label} at σ = {sigma}"
        yield Chart(f"adaptation-{index}", title, "Labels", column.axis, lines)
