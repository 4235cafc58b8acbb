"""The figures of an evaluation: importances, the dendrogram, the pair's latents and unfairness."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from scipy.cluster import hierarchy

from lightning_corrdis import metrics
from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.evaluation.core import Evaluation
from lightning_corrdis.factors.joint import Pair
from lightning_corrdis.figures.canvas import (
    ACCENT,
    INK,
    MEDIUM,
    MUTED,
    SMALL,
    colour_bar,
    fitted,
    literal,
    page,
    panel,
)
from lightning_corrdis.figures.scatter import latent_scatter
from lightning_corrdis.figures.verdict_evidence import verdict_figures
from lightning_corrdis.io.record import Record

SCORE_FIGURES = (
    "leak",
    "groups",
    "probe_leak",
    "importance",
    "dendrogram",
    "pair_latents",
    "unfairness",
    "parity",
)
"""The names that `score_figures` may give."""
MOST_LATENTS = 24
"""The importance matrix shows so many latents, or one for each factor if that is more."""

_MOST_NUMBERED = 12
_BIAS_TITLES = {
    "unfairness": "Unfairness, under intervention",
    "parity": "Demographic parity gap, as observed",
}


def score_figures(evaluation: Evaluation, record: Record) -> dict[str, Figure]:
    """The figures of what `record` holds, by name. Nothing is computed that it lacks."""
    names, pairs, matrices = evaluation.names, evaluation.pairs, record.matrices
    figures = verdict_figures(evaluation, record)
    if {"importance", "entanglement"} & matrices.keys():
        importance = evaluation.trees.importance
        latents = record.protocol.get("latents") or [f"z{i}" for i in range(len(importance))]
        figures["importance"] = importance_figure(importance, latents, names, pairs)
        if len(names) > 1:
            entanglement = metrics.pairwise_entanglement(importance)
            figures["dendrogram"] = dendrogram_figure(entanglement, names, pairs)
            pair = (pairs or metrics.ranked_pairs(importance))[0]
            if len(importance) > 1 and len(evaluation.labelled_classes(pair)):
                figures["pair_latents"] = _pair_figure(evaluation, pair, latents)
    for key, title in _BIAS_TITLES.items():
        if key in matrices and len(names) > 1:
            figures[key] = bias_figure(matrices[key], names, pairs, title)
    for metric in evaluation.metrics_in(record):
        figures |= metric.figures(evaluation, record)
    return figures


def importance_figure(
    importance: FloatArray, latents: Sequence[str], names: Sequence[str], pairs: Sequence[Pair] = ()
) -> Figure:
    """The importance matrix (latents, factors), with a row for each factor."""
    leads = np.isin(np.arange(len(importance)), importance.argmax(axis=0))
    order = np.lexsort((-importance.max(axis=1), ~leads))
    shown = np.sort(order[: max(MOST_LATENTS, len(names))])
    figure = page()
    axes = _heatmap(figure, importance[shown].T, "Blues", 1, "importance")
    _name_factors(axes, names, pairs)
    labels = [literal(latents[latent], 20) for latent in shown]
    crowded = len(names) > _MOST_NUMBERED or max(map(len, labels)) > 4
    axes.set_xticks(range(len(shown)), labels, rotation=90 * crowded)
    some = f" (the {len(shown)} most important of {len(importance):,})"
    axes.set_xlabel("latent" + some * (len(shown) < len(importance)), fontsize=MEDIUM)
    return fitted(figure, "Importance of the latents")


def bias_figure(
    matrix: FloatArray, names: Sequence[str], pairs: Sequence[Pair], title: str
) -> Figure:
    """Unfairness or demographic parity (target, sensitive), with the pairs' cells framed."""
    figure = page()
    values = np.where(np.eye(len(names), dtype=bool), np.nan, matrix)
    most = float(np.nanmax(matrix, initial=0.1))
    axes = _heatmap(figure, values, "Purples", most, "total variation")
    _name_factors(axes, names, pairs)
    slant = 40 if len(names) <= _MOST_NUMBERED else 60
    labels = [literal(name) for name in names]
    axes.set_xticks(range(len(names)), labels, rotation=slant, ha="right", rotation_mode="anchor")
    for x, y in [*pairs, *(pair[::-1] for pair in pairs)]:
        frame = Rectangle((x - 0.5, y - 0.5), 1, 1, fill=False, color=ACCENT, clip_on=False)
        axes.add_patch(frame)
        axes.get_xticklabels()[x].set_color(ACCENT)
    axes.set_xlabel("sensitive factor", fontsize=MEDIUM)
    axes.set_ylabel("predicted factor", fontsize=MEDIUM)
    return fitted(figure, title)


def dendrogram_figure(
    entanglement: FloatArray, names: Sequence[str], pairs: Sequence[Pair] = ()
) -> Figure:
    """A tree in which each two factors merge at their entanglement (factors, factors)."""
    count, top = len(names), float(entanglement.max())
    start = max(1.1 * top + 0.02, 0.25)
    # A widest path is what single linkage finds, so the heights are exact.
    merges = hierarchy.linkage(start - entanglement[np.triu_indices(count, 1)], "single")
    order = hierarchy.leaves_list(merges)
    figure = page()
    axes = panel(figure, 3.8, max(count * (0.3 if count <= _MOST_NUMBERED else 0.16), 1.0))
    places = np.argsort(order)
    nodes = [(start, float(place), {factor}) for factor, place in enumerate(places)]
    for first, second, distance, _ in merges:
        (x1, y1, ones), (x2, y2, others) = nodes[int(first)], nodes[int(second)]
        x, y = start - distance, (y1 + y2) / 2
        nodes.append((x, y, ones | others))
        joins = any(len(ones & {*pair}) == len(others & {*pair}) == 1 for pair in pairs)
        colour, width = (ACCENT, 2.0) if joins else (INK, 1.0)
        axes.plot([x1, x, x, x2], [y1, y1, y2, y2], color=colour, lw=width, zorder=2 + joins)
        if joins:
            axes.annotate(
                f"{x:.2f}",
                (x, y),
                (-4, 0),
                textcoords="offset points",
                ha="right",
                va="center",
                color=ACCENT,
                fontsize=SMALL,
            )
    if np.isfinite(median := metrics.median_other(entanglement, pairs)) and count > 2:
        axes.axvline(median, color=MUTED, lw=0.8, ls=(0, (3, 3)), zorder=0)
        label = f"median of {'other' if pairs else 'all'} pairs: {median:.2f}"
        place = axes.get_xaxis_transform()
        axes.text(median, 1.02, label, transform=place, ha="center", color=MUTED, fontsize=SMALL)
    marked = [(places[first], places[second]) for first, second in pairs]
    _name_factors(axes, [names[factor] for factor in order], marked)
    axes.set(xlim=(start, -0.01 * start), ylim=(count - 0.5, -0.5))
    axes.set_xlabel("pairwise entanglement", fontsize=MEDIUM)
    axes.spines[["left", "top", "right"]].set_visible(False)
    axes.tick_params(axis="y", length=0)
    return fitted(figure, "Entanglement dendrogram")


def _pair_figure(evaluation: Evaluation, pair: Pair, names: Sequence[str]) -> Figure:
    importance = evaluation.trees.importance
    latents, sample = metrics.pair_latents(importance, pair), evaluation.train.labelled(pair)
    which = "the pair" if evaluation.pairs else "the pair with the highest pairwise score"
    return latent_scatter(
        sample.codes[:, latents],
        [names[latent] for latent in latents],
        sample.labels.values,
        sample.labels.names,
        f"The two latents that best predict {which}",
        classes=sample.labels.classes,
        ordered=sample.labels.ordered,
    )


def _heatmap(figure: Figure, values: FloatArray, colours: str, top: float, label: str) -> Axes:
    """Draw a matrix with NaN in grey, and its numbers where there is room."""
    rows, columns = values.shape
    numbered = rows <= _MOST_NUMBERED
    cell = 0.36 if numbered else 0.16
    axes = panel(figure, columns * cell, rows * cell)
    edges = np.arange(columns + 1) - 0.5, np.arange(rows + 1) - 0.5
    mesh = axes.pcolormesh(*edges, values, cmap=colours, vmin=0, vmax=top, ec="white", lw=0.6)
    axes.set(facecolor="#dddddd", ylim=(rows - 0.5, -0.5))
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    colour_bar(axes, mesh, label)
    for y, x in np.argwhere((values >= 0.02) & numbered):
        colour = "white" if values[y, x] > 0.55 * top else INK
        text = f"{values[y, x]:.2f}"
        axes.text(x, y, text, ha="center", va="center", color=colour, fontsize=7, in_layout=False)
    return axes


def _name_factors(axes: Axes, names: Sequence[str], pairs: Sequence[Pair]) -> None:
    ticks = axes.set_yticks(range(len(names)), [literal(name) for name in names])
    for factor in {factor for pair in pairs for factor in pair}:
        ticks[factor].label1.set_color(ACCENT)
