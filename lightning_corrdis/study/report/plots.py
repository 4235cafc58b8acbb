"""The report's charts, at the width of a paper's column.

Lines differ in marker and dashes as well as in colour, so that they read in grey.
"""

import io
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from lightning_corrdis.schema import SHIFTS
from lightning_corrdis.study.report import paper
from lightning_corrdis.study.report.grouping import order
from lightning_corrdis.study.report.runs import pairs_of
from lightning_corrdis.study.report.statistics import (
    LEAK,
    PAPER,
    READ_OUTS,
    Score,
    capped,
    centre,
    is_leak,
    margin,
)

_MOST_LINES, _MOST_DOTS = 7, 12
_MOST_CHARTS = 12
"""Of one kind. The tables hold every number."""
_WIDTH, _HEIGHT, _LEGEND_LINE = 3.25, 2.1, 0.135
# Okabe and Ito's colours, which the colour-blind can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#000000", "#cc79a7", "#e69f00", "#56b4e9")
_MARKERS = "os^DvPX*<>h"
_DASHES = ("-", "--", "-.", (0, (5, 1, 1, 1, 1, 1)))
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # Names are users' text.
    "font.size": 8,
    "legend.fontsize": 7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3 fonts.
    "svg.hashsalt": "report",
}


@dataclass(frozen=True)
class Chart:
    """Curves through the centres of the seeds. `name` names its files.

    Attributes:
        points: A row for each seed, with its `line`, its `step` along the line, and `y`. The steps
            are the ticks, unless `x` is given: then they are written beside the means. `style`
            numbers a line's look, which it keeps in every chart, and a `published` line is dotted.
        axis: What the steps are.
        ticks: The steps in their order, if they are no numbers.
    """

    name: str
    title: str
    score: Score
    points: pd.DataFrame
    axis: str = "σ (smaller is more correlated)"
    ticks: tuple[str, ...] = ()

    def files(self, *formats: str) -> dict[str, bytes]:
        """Its file in each of svg, pdf and png."""
        files = {}
        with rc_context(_STYLE):
            figure = _figure(self)
            for suffix in formats:
                undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(suffix)
                figure.savefig(buffer := io.BytesIO(), format=suffix, dpi=300, metadata=undated)
                figure.set_layout_engine("none")
                files[suffix] = buffer.getvalue()
        return files


def charts(runs: pd.DataFrame, shown: Sequence[Score]) -> list[Chart]:
    """The first score by σ, the methods across their settings, and the other scores."""
    main = LEAK if capped(runs, LEAK.key).count() else PAPER
    sweeps = {"": runs}
    if runs.label.nunique() > _MOST_LINES:
        groups = enumerate(runs.groupby("recipe", sort=False), 1)
        sweeps = {f"-{index}": own for index, (_, own) in groups}
        shown = [score for score in shown if score in (LEAK, PAPER)]
    kinds = [_by_sigma(sweeps, score) for score in shown]
    kinds.insert(1, _trade_offs(runs, main))
    kinds += [_shifts(runs, kind) for kind in READ_OUTS]
    return [c for kind in kinds for c in islice(kind, _MOST_CHARTS) if not c.points.empty]


def _by_sigma(sweeps: dict[str, pd.DataFrame], score: Score) -> Iterator[Chart]:
    name = score.key.removesuffix("/pair").removeprefix("validation/")
    for suffix, runs in sweeps.items():
        points = _points(runs.label, runs.sigma, capped(runs, score.key))
        if score == PAPER:
            firsts = runs.loc[points.index].drop_duplicates(["method", "sigma"])
            y = [paper.published(run).get(PAPER.key) for _, run in firsts.iterrows()]
            line = firsts.method.map("{}, published".format)
            theirs = _points(line, firsts.sigma, pd.Series(y, firsts.index, dtype=float))
            style = points["style"].groupby(runs.method).transform("first")
            points = pd.concat([points, theirs.assign(style=style[theirs.index], published=True)])
        title = f"{score.title} by σ" + (f": {runs.recipe.iloc[0]}" if suffix else "")
        yield Chart(_file_name(name + suffix), title, score, points)


def _trade_offs(runs: pd.DataFrame, score: Score) -> Iterator[Chart]:
    """A stronger regularizer can lower the leak by learning less, which this shows."""
    points = _points(runs.recipe, runs.setting, capped(runs, score.key))
    points = points.assign(x=capped(runs, "validation/reconstruction")[points.index]).dropna()
    for sigma, own in runs.groupby("sigma", observed=True):
        if own.label.nunique() > 1:
            name = _file_name(f"strength-sigma{sigma}")
            title = f"{score.title} against reconstruction at σ = {sigma}, with each setting"
            yield Chart(name, title, score, points[points.index.isin(own.index)])


def _shifts(runs: pd.DataFrame, kind: str) -> Iterator[Chart]:
    """Each method's frozen accuracy as the correlation turns. Strengths are pooled if many."""
    lines = runs.label if runs.label.nunique() <= _MOST_LINES else runs.recipe
    for sigma in runs.sigma.cat.categories.drop("inf", errors="ignore"):
        for name in dict.fromkeys(name for pair in pairs_of(runs.iloc[0]) for name in pair):
            points = pd.concat(
                _points(lines, pd.Series(shift, runs.index), y.where(runs.sigma == sigma))
                for shift in SHIFTS
                for y in [capped(runs, f"{kind}/{shift}/{name}")]
            )
            score = Score(f"{kind}/{name}", f"{READ_OUTS[kind]}, {name}", "higher")
            title = f"{score.title}, after training at σ = {sigma}"
            file, axis = (
                _file_name(f"{kind}-sigma{sigma}-{name}"),
                "The correlation in the test rows",
            )
            yield Chart(file, title, score, points.reset_index(drop=True), axis, SHIFTS)


def _points(line: pd.Series, step: pd.Series, y: pd.Series) -> pd.DataFrame:
    points = pd.DataFrame({"line": line.astype(str), "step": step.astype(str), "y": y})
    return points.assign(style=line.factorize()[0], published=False).dropna()


def _file_name(text: str) -> str:
    return re.sub(r"[^\w.]+", "-", text)


def _figure(chart: Chart) -> Figure:
    lines = dict(iter(chart.points.groupby("line", sort=False)))
    names = [textwrap.fill(name, 50, max_lines=3) for name in lines]
    height = _HEIGHT + _LEGEND_LINE * sum(name.count("\n") + 1 for name in names)
    figure = Figure(figsize=(_WIDTH, height), layout="constrained")
    ylabel = chart.score.title + f"\n({chart.score.better} is better)" * bool(chart.score.better)
    axes = figure.add_subplot(ylabel=ylabel, xlabel="Reconstruction error in nats")
    ticks = [] if "x" in chart.points else [*chart.ticks] or sorted({*chart.points.step}, key=order)
    handles = []
    for index, points in enumerate(lines.values()):
        if ticks:
            shift = (index - (len(lines) - 1) / 2) * min(0.09, 0.5 / len(lines))
            points = points.assign(x=points.step.map(ticks.index) + shift).sort_values("x")
        handles.append(_draw(axes, points, chart.score.key, tagged=not ticks))
    if ticks:
        axes.set_xticks(range(len(ticks)), ["∞" if tick == "inf" else tick for tick in ticks])
        axes.set(xlim=(-0.5, len(ticks) - 0.5), xlabel=chart.axis)
    if axes.get_ylim()[0] < 0 <= chart.points.y.min():
        axes.set_ylim(bottom=0)
    place: Any = "outside lower left"
    figure.legend(handles, names, loc=place, frameon=False, handlelength=3, labelspacing=0.25)
    return figure


def _draw(axes: Axes, points: pd.DataFrame, key: str, tagged: bool) -> Line2D:
    style, published = points[["style", "published"]].iloc[0]
    colour = _COLOURS[style % len(_COLOURS)]
    steps = points.groupby("step", sort=False)[["x", "y"]]
    means, margins = steps.mean().assign(y=centre(steps, key).y), steps.agg(margin)
    spread = margins.y
    if is_leak(key):
        spread = [(steps.quantile(q).y - means.y).abs().where(spread.notna()) for q in (0.25, 0.75)]
    axes.errorbar(means.x, means.y, spread, margins.x, fmt="none", c=colour, lw=0.7, alpha=0.7)
    dots = points[steps.transform("count").y.between(2, _MOST_DOTS)]
    axes.plot(dots.x, dots.y, ".", color=colour, alpha=0.35, markersize=3)
    for tag, x, y in means.itertuples() if tagged else ():
        axes.annotate(tag[:24], (x, y), (3, 3), textcoords="offset points", fontsize=6)
    return axes.plot(
        means.x,
        means.y,
        color=colour,
        marker=_MARKERS[style % len(_MARKERS)],
        linestyle=":" if published else _DASHES[style % len(_DASHES)],
        markerfacecolor="white" if published else None,
        markersize=4,
        linewidth=1,
    )[0]
