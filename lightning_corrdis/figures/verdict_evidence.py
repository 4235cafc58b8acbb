"""The evidence for a verdict: a latent against one factor, a line for each value of another."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.evaluation.core import Evaluation
from lightning_corrdis.evaluation.probes import ProbeReport
from lightning_corrdis.factors.groups import Groups
from lightning_corrdis.factors.joint import Pair
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.figures.canvas import (
    ACCENT,
    INK,
    MEDIUM,
    MUTED,
    SMALL,
    fitted,
    literal,
    page,
    panel,
)
from lightning_corrdis.io.record import Record
from lightning_corrdis.metrics.leak import Direction, PairLeak, pair_part
from lightning_corrdis.text.summary import Group, group_rows
from lightning_corrdis.text.verdicts import interval, ranked

_WIDTH, _HEIGHT = 2.9, 2.3
_MOST_POINTS, _MOST_LINES, _MOST_BARS = 20, 10, 20
_FEWEST_ROWS = 3
"""A point needs so many rows, or its error bar would be a guess."""


def verdict_figures(evaluation: Evaluation, record: Record) -> dict[str, Figure]:
    """The figures of the leak and of the probes, by name, for those that `record` holds."""
    measured, figures = record.protocol.get("metrics", ()), {}
    if "leak" in measured and record.protocol.get("view") == "latents":
        verdicts, judged = evaluation.findings("leak").verdicts, evaluation.judgement
        first = verdicts[0] if evaluation.in_question else ranked(verdicts)[0]
        found = [*judged.found.values()][verdicts.index(first)]
        if isinstance(found, PairLeak) and any(found.latents):
            names = record.protocol.get("latents", ())
            figures["leak"] = leak_figure(found, judged.rows.codes, judged.rows.labels, names)
    if "shortcuts" in measured and (reports := evaluation.findings("shortcuts").details):
        content, targets = record.content(), [report.names[0] for report in reports]
        figures["groups"] = groups_figure({name: group_rows(content, name) for name in targets})
        if any(report.leak for report in reports):
            figures["probe_leak"] = probe_figure(reports)
    return figures


def leak_figure(
    found: PairLeak, codes: FloatArray, labels: Labels, names: Sequence[str] = ()
) -> Figure:
    """A panel for each factor's latent. Lines that lie on one another mean that nothing leaks."""
    figure, directions = page(), {each.target: each for each in found.directions}
    for place, pair in enumerate((found.pair, found.pair[::-1])):
        direction = directions.get(pair[0])
        latent = direction.latent if direction else found.latents[place][0]
        name = names[latent] if names else f"z{latent}"
        _lines(figure, place, codes[:, latent], labels, pair, name, direction)
    subject = " and ".join(labels.names[factor] for factor in found.pair)
    return fitted(figure, f"{subject}: {found.verdict.replace('_', ' ')}")


def probe_figure(reports: Sequence[ProbeReport]) -> Figure:
    """The same for the scores of linear probes, on test rows."""
    figure = page()
    leaks = [(report, report.leak) for report in reports if report.leak]
    for place, (report, leak) in enumerate(leaks):
        scores, labels = report.scored.codes[:, leak.latent], report.scored.labels
        _lines(figure, place, scores, labels, report.pair, "the probe's score", leak)
    return fitted(figure, "Does a linear probe take the shortcut?")


def groups_figure(tested: Mapping[str, Sequence[Group]]) -> Figure:
    """Each probe's accuracy in each group, with its 95% interval, the worst group first."""
    figure, top = page(), 0.0
    for target, groups in tested.items():
        names, values, low, high, counts = map(np.array, zip(*groups[:_MOST_BARS], strict=True))
        top -= (height := 0.19 * len(values)) + 0.75
        axes, places = panel(figure, 3.2, height, 0, top), np.arange(len(values))
        colours = [ACCENT, *["#9ab8d1"] * (len(values) - 1)]
        errors = np.maximum([values - low, high - values], 0)
        axes.barh(
            places, values, 0.7, color=colours, xerr=errors, error_kw={"lw": 0.8, "ecolor": INK}
        )
        for place, value, rows in zip(places, values, counts, strict=True):
            axes.text(
                1.03, int(place), f"{value:.2f} of {rows:,} rows", va="center", fontsize=SMALL
            )
        axes.set_yticks(places, [literal(name, 60) for name in names.tolist()])
        axes.set(xlim=(0, 1), ylim=(len(values) - 0.5, -0.5))
        part = f" (the worst {_MOST_BARS} of {len(groups)})" * (len(groups) > _MOST_BARS)
        axes.set_title(f"Predicting {literal(target)}{part}", fontsize=MEDIUM, loc="left")
        axes.spines[["top", "right"]].set_visible(False)
    return fitted(figure, "A linear probe's accuracy in each group")


def _lines(
    figure: Figure,
    place: int,
    latent: FloatArray,
    labels: Labels,
    pair: Pair,
    name: str,
    leak: Direction | None,
) -> None:
    axes = panel(figure, _WIDTH, _HEIGHT, 0, -place * (_HEIGHT + 1))
    kinds = {"continuous": labels.continuous, "ordered": labels.ordered}
    rows, values = pair_part(latent, labels.values, pair, **kinds)
    labels, (target, source) = labels[rows], pair
    along, across = labels.values[:, target], Groups.of(labels, source, 8, 5)
    points, lines = (
        Groups.of(labels, target, _MOST_POINTS, 10)(along),
        across(labels.values[:, source]),
    )
    drawn = np.sort(np.argsort(-np.bincount(lines), kind="stable")[:_MOST_LINES])
    scale = colormaps["viridis"](np.linspace(0, 0.9, len(drawn)))
    colours = scale if labels.ordered[source] else colormaps["tab10"](np.arange(len(drawn)))
    for line, colour, marker in zip(drawn, colours, "os^vDP<>X*", strict=False):
        cells = [
            own
            for p in np.unique(points)
            if (own := (lines == line) & (points == p)).sum() >= _FEWEST_ROWS
        ]
        # Each point stands at its own rows' mean, or the correlation within a range would shift it.
        x, y = ([v[own].mean() for own in cells] for v in (along, values))
        errors = [1.96 * values[own].std(ddof=1) / math.sqrt(own.sum()) for own in cells]
        look = {"color": colour, "marker": marker, "ms": 3, "lw": 1}
        axes.errorbar(x, y, errors, label=literal(across.names[line], 24), **look)
    _name_classes(axes, labels.classes[target])
    axes.set_xlabel(literal(labels.names[target]), fontsize=MEDIUM)
    axes.set_ylabel(f"{literal(name)}, standardised", fontsize=MEDIUM)
    title = f"leak {leak.leak:.2f} ({interval(leak.low, leak.high)})" if leak else "no clear latent"
    axes.set_title(title, fontsize=MEDIUM, color=INK if leak else MUTED, loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(
        title=literal(labels.names[source], 24),
        loc="center left",
        bbox_to_anchor=(1.02, 0.5),
        frameon=False,
        fontsize=SMALL,
        title_fontsize=MEDIUM,
    )


def _name_classes(axes: Axes, classes: Sequence[str] | None) -> None:
    if classes is not None:
        ticks = range(0, len(classes), math.ceil(len(classes) / 10))
        texts = [literal(classes[tick], 14) for tick in ticks]
        slanted: dict[str, Any] = (
            {"rotation": 30, "ha": "right"} if sum(map(len, texts)) > 36 else {}
        )
        axes.set_xticks(ticks, texts, **slanted)
        axes.set_xlim(-0.3, len(classes) - 0.7)
