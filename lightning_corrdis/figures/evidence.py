"""The evidence for a verdict: latents against the factors, and scores with their intervals."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from lightning_corrdis.arrays import Array, FloatArray
from lightning_corrdis.evaluation.probes import ProbeReport
from lightning_corrdis.factors.joint import Pair
from lightning_corrdis.factors.labels import Groups, Labels
from lightning_corrdis.figures.canvas import literal, page, room
from lightning_corrdis.metrics.leak import Direction, PairLeak, pair_part
from lightning_corrdis.schema import Content
from lightning_corrdis.streams import Stream
from lightning_corrdis.text.summary import group_rows
from lightning_corrdis.text.verdicts import interval

MOST_POINTS, MOST_UNSEEN = 3_000, 250
_MOST_COLOURS, _MOST_GROUPS, _LONGEST_BAR = 10, 20, 3.0
_FEWEST_ROWS = 3
"""A point needs so many rows, or its error bar would be a guess."""


def latent_scatter(
    codes: FloatArray,
    latents: Sequence[int | str],
    factors: Array,
    names: Sequence[str],
    title: str,
    unseen: tuple[FloatArray, Array] | None = None,
    *,
    classes: Sequence[Sequence[str] | None] = (None, None),
    ordered: Sequence[bool] = (True, True),
) -> Figure:
    """Two panels of the same points, of which at most `MOST_POINTS` are drawn.

    Args:
        codes: The two latents' values (rows, 2).
        latents: Their numbers, or their names.
        factors: The two factors' values (rows, 2).
        names: The two factors.
        title: The heading.
        unseen: The codes and factors of rows unlike any in training, which are outlined.
        classes: For each factor, the text of its class indices; `None` shows the values.
        ordered: For each factor, whether its colours run along a scale.
    """
    figure = page(title + " (outlined)" * bool(unseen), 8.5, 3.8)
    across, up = (literal(z if isinstance(z, str) else f"z{z}") for z in latents)
    seen = _thinned(np.c_[codes, factors], MOST_POINTS)
    rows = np.r_[seen, _thinned(np.hstack(unseen), MOST_UNSEEN)] if unseen else seen
    is_unseen = np.arange(len(rows)) >= len(seen)
    sizes = np.where(is_unseen, 16, np.clip(9_000 / len(rows), 4, 16))
    for column, axes in enumerate(figure.subplots(1, 2)):
        look = {"linewidths": 0.5 * is_unseen, "edgecolors": "black", "rasterized": True}
        points = axes.scatter(rows[:, 0], rows[:, 1], sizes, rows[:, 2 + column], **look)
        bar = figure.colorbar(points)
        if texts := classes[column]:
            points.set_cmap(ListedColormap(_colours(len(texts), ordered[column])))
            points.set_clim(-0.5, len(texts) - 0.5)
            _name_classes(bar.ax.yaxis, texts)
        axes.set(xlabel=across, ylabel=up, title=f"coloured by {literal(names[column])}")
        axes.locator_params(nbins=4)
    return figure


def leak_figure(
    found: PairLeak, codes: FloatArray, labels: Labels, names: Sequence[str] = ()
) -> Figure:
    """A panel for each factor's latent. Lines that lie on one another mean that nothing leaks."""
    subject = " and ".join(labels.names[factor] for factor in found.pair)
    figure = page(f"{subject}: {found.verdict.replace('_', ' ')}", 6, 6.4)
    directions, pairs = {d.target: d for d in found.directions}, (found.pair, found.pair[::-1])
    for axes, pair, latents in zip(figure.subplots(2), pairs, found.latents, strict=True):
        direction = directions.get(pair[0])
        latent = direction.latent if direction else latents[0]
        name = names[latent] if names else f"z{latent}"
        _lines(axes, codes[:, latent], labels, pair, name, direction)
    return figure


def probe_figure(reports: Sequence[ProbeReport]) -> Figure:
    """The same for the scores of linear probes, on test rows."""
    leaks = [(report, report.leak) for report in reports if report.leak]
    figure = page("Does a linear probe take the shortcut?", 6, 3 * len(leaks) + 0.4)
    for place, (report, leak) in enumerate(leaks, 1):
        axes, rows = figure.add_subplot(len(leaks), 1, place), report.scored
        _lines(axes, rows.codes[:, leak.latent], rows.labels, report.pair, "probe's score", leak)
    return figure


def groups_figure(record: Content, targets: Sequence[str], stages: Mapping[str, str]) -> Figure:
    """The probes' accuracy in their worst groups, before and at any `stages` of `change_figure`."""
    bars = {}
    for target in targets:
        tables = [group_rows(record, target, prefix) for prefix in _prefixes(stages)]
        for worst in tables[0][: _MOST_GROUPS // len(targets)]:
            name = f"{worst.name} (n = {worst.rows:,})"
            name = f"for {target}: {name}" if len(targets) > 1 else name
            bars[name] = [g[1:4] for table in tables for g in table if g.name == worst.name]
    title = f"A linear probe for {' and for '.join(targets)}: the worst groups first"
    return _bars(bars, stages, "test accuracy, with its 95% interval", title)


def change_figure(
    scores: Mapping[str, float],
    factors: Sequence[str],
    pair: Sequence[str],
    stages: Mapping[str, str],
) -> Figure:
    """Bars of the pair's leak and of every factor's accuracy, before and after adaptation.

    `stages` go from a label for the legend to the first part of its keys, such as `adapted_100`.
    """
    where = "independent/" * (f"independent/accuracy/{factors[0]}" in scores)
    keys = {"leak of the pair": "leak/pair"}
    keys |= {f"accuracy: {name}": f"{where}accuracy/{name}" for name in factors}
    ends, prefixes = ("", "_low", "_high"), _prefixes(stages)
    bars = {
        name: [[scores.get(p + key + end, np.nan) for end in ends] for p in prefixes]
        for name, key in keys.items()
    }
    label = "leak, with its 95% interval;\naccuracy or R²" + " on independent factors" * bool(where)
    return _bars(bars, stages, label, f"Adaptation of {' and '.join(pair)}")


def _prefixes(stages: Mapping[str, str]) -> list[str]:
    return ["", *(f"{name}/" for name in stages.values())]


def _bars(
    bars: Mapping[str, Sequence[Sequence[float]]], stages: Mapping[str, str], label: str, title: str
) -> Figure:
    """For each name, a bar before and one for each stage, from (value, low, high)."""
    names, legend = [literal(name, 70) for name in bars], ["before", *stages]
    figure = page(title, 4.5 + room(names) + room(stages), 0.22 * len(bars) * len(legend) + 1.3)
    axes, thickness = figure.subplots(), 0.8 / len(legend)
    for place, table in enumerate(np.array([*bars.values()], float).transpose(1, 2, 0)):
        lengths, low, high = table.clip(0, _LONGEST_BAR)
        heights = np.arange(len(bars)) - 0.4 + (place + 0.5) * thickness
        errors = np.fmax([lengths - low, high - lengths], 0)
        drawn = axes.barh(heights, lengths, thickness, xerr=errors, label=legend[place])
        axes.bar_label(drawn, [f"{value:z.2f}" for value in table[0]], padding=3, fontsize="small")
    axes.set_yticks(range(len(bars)), names)
    axes.set(xlabel=label, xlim=(0, 1.1 * max(axes.get_xlim()[1], 1)), ylim=(len(bars) - 0.5, -0.5))
    if stages:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _lines(
    axes: Axes, latent: FloatArray, labels: Labels, pair: Pair, name: str, leak: Direction | None
) -> None:
    """A latent against the pair's first factor, with a line for each value of the second."""
    title = f"leak {leak.leak:.2f} ({interval(leak.low, leak.high)})" if leak else "no clear latent"
    if leak and (part := leak.part):
        values = labels.values[:, part.factor]
        own = (part.first <= values) & (values <= part.last)
        latent, labels = latent[own], labels[own]
        where = labels.names[part.factor], labels.span(part.factor, part.first, part.last)
        title += f"\n{part.size:.2f} in these rows, where {' is '.join(map(literal, where))}"
    rows, values = pair_part(latent, labels.values, pair, **labels.options)
    labels, (target, source) = labels[rows], pair
    along, across = labels.values[:, target], Groups.of(labels, source, 8, 5)
    points, lines = Groups.of(labels, target, 20, 10)(along), across(labels.values[:, source])
    drawn = np.sort(np.argsort(-np.bincount(lines), kind="stable")[:_MOST_COLOURS])
    colours = _colours(len(drawn), labels.ordered[source])
    for line, colour, marker in zip(drawn, colours, "os^vDP<>X*", strict=False):
        cells = pd.DataFrame({"x": along, "y": values})[lines == line].groupby(
            points[lines == line]
        )
        # Each point stands at its own rows' mean, or the correlation within a range would shift it.
        mean = cells.mean().assign(error=1.96 * cells.y.sem())[cells.size() >= _FEWEST_ROWS]
        label = literal(across.names[line], 24)
        axes.errorbar(*mean.to_numpy().T, color=colour, marker=marker, ms=4, label=label)
    if texts := labels.classes[target]:
        _name_classes(axes.xaxis, texts)
        axes.tick_params("x", rotation=45 * (sum(map(len, texts)) > 36))
    axes.set(xlabel=literal(labels.names[target]), ylabel=f"{literal(name)}, standardised")
    axes.set_title(title)
    axes.legend(title=literal(labels.names[source], 24), loc="upper left", bbox_to_anchor=(1, 1))


def _thinned(rows: FloatArray, most: int) -> FloatArray:
    """Some of the labelled rows, shuffled so that no class is drawn over the others."""
    return Stream.SHUFFLE.rng().permutation(rows[np.isfinite(rows).all(axis=1)])[:most]


def _colours(count: int, ordered: bool) -> FloatArray:
    if ordered or count > _MOST_COLOURS:
        return colormaps["viridis"](np.linspace(0, 0.9, count))
    return colormaps["tab10"](np.arange(count))


def _name_classes(axis: Axis, classes: Sequence[str]) -> None:
    ticks = range(0, len(classes), math.ceil(len(classes) / _MOST_COLOURS))
    axis.set_ticks(ticks, [literal(classes[tick], 14) for tick in ticks])
