"""Which figures an evaluation or an adaptation gets, and those of its matrices."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.cluster import hierarchy

from lightning_corrdis import metrics
from lightning_corrdis.adaptation.core import Result
from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.evaluation.core import Evaluation
from lightning_corrdis.evaluation.judgement import unheld
from lightning_corrdis.factors.joint import Pair
from lightning_corrdis.figures import evidence
from lightning_corrdis.figures.canvas import literal, page, room
from lightning_corrdis.io.record import Record
from lightning_corrdis.metrics.leak import PairLeak
from lightning_corrdis.text.summary import group_rows
from lightning_corrdis.text.verdicts import ranked

_BIASES = {
    "unfairness": "Unfairness, under intervention",
    "parity": "Demographic parity gap, as observed",
}
MOST_LATENTS = 24
"""The importance matrix shows so many latents, or one for each factor if that is more."""
_MOST_NUMBERED, _MARKED = 12, "C3"


def score_figures(evaluation: Evaluation, record: Record) -> dict[str, Figure]:
    """The figures of what `record` holds, by name. Nothing is computed that it lacks."""
    names, pairs, matrices = evaluation.names, evaluation.pairs, record.matrices
    figures = _verdict_figures(evaluation, record)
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
    for key, title in _BIASES.items():
        if key in matrices and len(names) > 1:
            figures[key] = bias_figure(matrices[key], names, pairs, title)
    for metric in evaluation.metrics_in(record):
        figures |= metric.figures(evaluation, record)
    return figures


def adaptation_figures(result: Result) -> dict[str, Figure]:
    """The change in the scores, and an audit's evidence before and after each map, by name."""
    if not (before := result.before):
        return {}
    balanced, content, pair = result.largest.map.balanced, result.record.content(), result.pair
    wanted = {"probe_leak"} if balanced else {"leak", "importance", "pair_latents"}
    figures = {k: v for k, v in score_figures(before, result.record).items() if k in wanted}
    for budget, fit in result.fits.items():
        drawn = score_figures(result.after[budget], fit.record) if budget in result.after else {}
        if (probe := fit.record.details) and probe.leak:
            drawn["probe_leak"] = evidence.probe_figure([probe])
        if np.isin(np.asarray(fit.labelled.rows), np.asarray(before.train.rows)).any():
            drawn.pop("leak", None)  # It would show the map's own rows, which the verdict omits.
        figures |= {f"{fit.name}_{name}": drawn[name] for name in wanted & drawn.keys()}
    stages = {f"{budget:,} labels": fit.name for budget, fit in result.fits.items()}
    if not balanced:
        figures["adaptation"] = evidence.change_figure(
            content["scores"], before.names, pair, stages
        )
    elif group_rows(content, pair[0]):
        figures["groups"] = evidence.groups_figure(content, pair[:1], stages)
    return figures


def importance_figure(
    importance: FloatArray, latents: Sequence[str], names: Sequence[str], pairs: Sequence[Pair] = ()
) -> Figure:
    """The importance matrix (latents, factors), with a row for each factor."""
    leads = np.isin(np.arange(len(importance)), importance.argmax(axis=0))
    order = np.lexsort((-importance.max(axis=1), ~leads))
    shown = np.sort(order[: max(MOST_LATENTS, len(names))])
    title, columns = "Importance of the latents", [latents[latent] for latent in shown]
    figure = _heatmap(importance[shown].T, columns, names, pairs, 1, "importance", title)
    some = f" (the {len(shown)} most important of {len(importance):,})"
    figure.axes[0].set_xlabel("latent" + some * (len(shown) < len(importance)))
    return figure


def bias_figure(
    matrix: FloatArray, names: Sequence[str], pairs: Sequence[Pair], title: str
) -> Figure:
    """Unfairness or demographic parity (target, sensitive)."""
    values = np.where(np.eye(len(names), dtype=bool), np.nan, matrix)
    most = float(np.nanmax(matrix, initial=0.1))
    figure = _heatmap(values, names, names, pairs, most, "total variation", title)
    figure.axes[0].set(xlabel="sensitive factor", ylabel="predicted factor")
    return figure


def dendrogram_figure(
    entanglement: FloatArray, names: Sequence[str], pairs: Sequence[Pair] = ()
) -> Figure:
    """A tree in which each two factors merge at their entanglement (factors, factors)."""
    count, start = len(names), max(1.1 * float(entanglement.max()) + 0.02, 0.25)
    # A widest path is what single linkage finds, so the heights are exact.
    merges = hierarchy.linkage(start - entanglement[np.triu_indices(count, 1)], "single")
    tree = hierarchy.dendrogram(merges, no_plot=True)
    figure = page("Entanglement dendrogram", 4.5 + room(map(literal, names)), 0.22 * count + 1.6)
    axes = figure.subplots()
    # SciPy puts the leaves at 5, 15 and so on.
    axes.plot(start - np.transpose(tree["dcoord"]), np.transpose(tree["icoord"]) / 10 - 0.5, "k")
    for pair in pairs[:1]:
        label = f"the pair: {entanglement[*pair]:.2f}"
        axes.axvline(entanglement[*pair], color=_MARKED, ls="--", label=label)
    if np.isfinite(median := metrics.median_other(entanglement, pairs)):
        label = f"median of {'other' if pairs else 'all'} pairs: {median:.2f}"
        axes.axvline(median, color="grey", ls=":", label=label)
    figure.legend(loc="outside lower center", ncols=2)
    _name_factors(axes, names, pairs, tree["leaves"])
    axes.set(xlabel="pairwise entanglement", xlim=(start, -0.02 * start), ylim=(count - 0.5, -0.5))
    return figure


def _verdict_figures(evaluation: Evaluation, record: Record) -> dict[str, Figure]:
    measured, figures = record.protocol.get("metrics", ()), {}
    if "leak" in measured and record.protocol.get("view") == "latents":
        verdicts, judged = evaluation.findings("leak").verdicts, evaluation.judgement
        first = verdicts[0] if evaluation.in_question else ranked(verdicts)[0]
        found = [*judged.found.values()][verdicts.index(first)]
        if isinstance(found, PairLeak) and any(found.latents):
            rows, names = judged.rows, record.protocol.get("latents", ())
            labels = unheld(rows.labels, found.turning)
            figures["leak"] = evidence.leak_figure(found, rows.codes, labels, names)
    if "shortcuts" in measured and (reports := evaluation.findings("shortcuts").details):
        targets = [report.names[0] for report in reports]
        figures["groups"] = evidence.groups_figure(record.content(), targets, {})
        if any(report.leak for report in reports):
            figures["probe_leak"] = evidence.probe_figure(reports)
    return figures


def _pair_figure(evaluation: Evaluation, pair: Pair, names: Sequence[str]) -> Figure:
    importance = evaluation.trees.importance
    latents, sample = metrics.pair_latents(importance, pair), evaluation.train.labelled(pair)
    which = "the pair" if evaluation.pairs else "the pair with the highest pairwise score"
    return evidence.latent_scatter(
        sample.codes[:, latents],
        [names[latent] for latent in latents],
        sample.labels.values,
        sample.labels.names,
        f"The two latents that best predict {which}",
        classes=sample.labels.classes,
        ordered=sample.labels.ordered,
    )


def _heatmap(
    values: FloatArray,
    columns: Sequence[str],
    names: Sequence[str],
    pairs: Sequence[Pair],
    top: float,
    label: str,
    title: str,
) -> Figure:
    """A matrix with a row for each factor, NaN in grey, and its numbers where there is room."""
    numbered, below = len(names) <= _MOST_NUMBERED, [literal(text, 20) for text in columns]
    cell, left = 0.4 if numbered else 0.18, room(map(literal, names))
    figure = page(title, cell * len(below) + left + 1.5, cell * len(names) + room(below) + 1.1)
    axes = figure.subplots(subplot_kw={"facecolor": "lightgrey"})
    mesh = axes.imshow(values, "Blues", vmin=0, vmax=top, aspect="auto", interpolation="nearest")
    figure.colorbar(mesh, label=label)
    axes.set_xticks(range(len(below)), below, rotation=90 * (room(below) > cell))
    _name_factors(axes, names, pairs, range(len(names)))
    for y, x in np.argwhere((values >= 0.02) & numbered):
        colour = "white" if values[y, x] > 0.55 * top else "black"
        axes.text(x, y, f"{values[y, x]:.2f}", ha="center", va="center", c=colour, size="small")
    return figure


def _name_factors(
    axes: Axes, names: Sequence[str], pairs: Sequence[Pair], order: Sequence[int]
) -> None:
    ticks = axes.set_yticks(np.argsort(order), [literal(name) for name in names])
    for factor in {factor for pair in pairs for factor in pair}:
        ticks[factor].label1.set_color(_MARKED)
