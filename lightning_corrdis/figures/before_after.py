"""Scores and latents, before and after fast adaptation."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lightning_corrdis.adaptation.comparison import probes
from lightning_corrdis.adaptation.fits import Fit, on_factors, pair_verdict
from lightning_corrdis.adaptation.kinds import BALANCING, KINDS
from lightning_corrdis.adaptation.result import Result
from lightning_corrdis.arrays import Array, FloatArray
from lightning_corrdis.evaluation.core import Evaluation
from lightning_corrdis.evaluation.probing import ProbeReport
from lightning_corrdis.figures.canvas import (
    ACCENT,
    INK,
    MEDIUM,
    SMALL,
    fitted,
    literal,
    page,
    panel,
)
from lightning_corrdis.figures.matrices import importance_figure
from lightning_corrdis.figures.scatter import latent_scatter
from lightning_corrdis.figures.verdict_evidence import leak_figure, probe_figure
from lightning_corrdis.metrics.leak import PairLeak

_WIDTH, _BAR = 3.4, 0.16
_MOST_GROUPS, _LARGEST_LEAK = 12, 3.0


def adaptation_figures(result: Result) -> dict[str, Figure]:
    """The figures that suit the map and that the scored rows allow, by name."""
    before, kind, figures = result.before, result.largest.map.kind, {}
    stages = {f"{fit.budget:,} labels": fit.name for fit in result.fits.values()}
    prefixes = ["", *(f"{name}_" for name in stages.values())]
    if kind in BALANCING:
        reports = dict(zip(["before", *stages], probes(result), strict=False))
        if drawn := {label: report for label, report in reports.items() if report}:
            figures["groups"] = group_change_figure(drawn, kind)
        for prefix, report in zip(prefixes, reports.values(), strict=False):
            if report and report.leak:
                figures[f"{prefix}probe_leak"] = probe_figure([report])
        return figures
    for fit in result.fits.values():
        title = f"After the {kind} map, with {fit.budget:,} labels"
        figures[f"{fit.name}_pair_latents"] = _scatter(result, fit, title, adapted=True)
    if kind in KINDS:
        figures["pair_latents"] = _scatter(result, result.largest, "Before adaptation", False)
    if not (before and before.names):
        return figures
    scores, matrices = result.record.scores, result.record.matrices
    if "importance" in matrices or "leak/pair" in scores:
        figures["adaptation"] = change_figure(scores, before.names, result.pair, stages)
    states: list[tuple[Evaluation, Sequence[str]]] = [(before, result.file.code_names)]
    states += [(each.unseen, each.fit.map.adapted_names) for each in result.outcomes.values()]
    for prefix, (evaluation, names) in zip(prefixes, states, strict=True):
        if (key := f"{prefix[:-1]}/importance".lstrip("/")) in matrices:
            figure = importance_figure(matrices[key], names, before.names, before.pairs)
            figures[f"{prefix}importance"] = figure
        if isinstance(leak := pair_verdict(evaluation), PairLeak) and all(leak.latents):
            rows = evaluation.findings("leak").details.rows
            figures[f"{prefix}leak"] = leak_figure(leak, rows.codes, rows.labels, names)
    return figures


def change_figure(
    scores: Mapping[str, float],
    factors: Sequence[str],
    pair: Sequence[str],
    stages: Mapping[str, str],
) -> Figure:
    """Bars of the pair's leak and of every factor's accuracy, before and after.

    Args:
        scores: By key. The plain keys are those before adaptation.
        factors: The factors that have an accuracy.
        pair: The adapted factors.
        stages: From a label for the legend to the first part of its keys, such as `adapted_100`.
    """
    prefixes = {"before": "", **{label: f"{name}/" for label, name in stages.items()}}

    def values(keys: Sequence[str]) -> FloatArray:
        return np.array([[scores.get(p + key, np.nan) for key in keys] for p in prefixes.values()])

    independent = "independent/" * (f"independent/accuracy/{factors[0]}" in scores)
    accuracies = values([f"{independent}accuracy/{name}" for name in factors])
    figure = page()
    axes = _bars(figure, 0, list(prefixes), factors, accuracies)
    for tick, name in zip(axes.get_yticklabels(), factors, strict=True):
        tick.set_color(ACCENT if name in pair else INK)
    where = " on independent factors" * bool(independent)
    axes.set_xlabel(f"accuracy{where} (R² if continuous)", fontsize=MEDIUM)
    leak, low, high = (values([f"leak/pair{end}"]) for end in ("", "_low", "_high"))
    if np.isfinite(leak).any():
        most = 1.15 * max(min(float(np.nanmax(high)), _LARGEST_LEAK), float(np.nanmax(leak)), 0.3)
        bottom, ends = axes.get_position().y1 + 0.6, (low, np.minimum(high, most))
        axes = _bars(figure, bottom, list(prefixes), ["the pair"], leak, ends)
        axes.set_xlim(0, most)
        axes.set_xlabel("leak, with its 95% interval", fontsize=MEDIUM)
    axes.legend(loc="upper left", bbox_to_anchor=(1.08, 1), frameon=False, fontsize=SMALL)
    return fitted(figure, f"Adaptation of {' and '.join(pair)}")


def group_change_figure(reports: Mapping[str, ProbeReport], kind: str) -> Figure:
    """A probe's accuracy in each group, before and after, with the worst group before on top."""
    first, figure = next(iter(reports.values())), page()
    ranked = first.accuracy.ranked
    cells = tuple(np.transpose(ranked[:_MOST_GROUPS]))
    accuracy, low, high = np.array(
        [[m[cells] for m in (r.accuracy.accuracy, *r.accuracy.interval)] for r in reports.values()]
    ).swapaxes(0, 1)
    names = [first.group_name(cell) for cell in ranked[:_MOST_GROUPS]]
    axes = _bars(figure, 0, list(reports), names, accuracy, (low, high))
    part = f" (the worst {len(names)} of {len(ranked)} groups)" * (len(names) < len(ranked))
    axes.set_xlabel(f"test accuracy, with its 95% interval{part}", fontsize=MEDIUM)
    axes.legend(loc="upper left", bbox_to_anchor=(1.1, 1), frameon=False, fontsize=SMALL)
    return fitted(figure, f"Predicting {first.names[0]}, before and after {kind}")


def _bars(
    figure: Figure,
    bottom: float,
    stages: Sequence[str],
    rows: Sequence[str],
    values: FloatArray,
    ends: tuple[Array, Array] | None = None,
) -> Axes:
    """A panel with a bar for each of `values` (stages, rows)."""
    axes = panel(figure, _WIDTH, len(rows) * len(stages) * _BAR + 0.1, 0, bottom)
    colours = ["#aaaaaa", *colormaps["viridis"](np.linspace(0.4, 0.8, len(stages) - 1))]
    thickness = 0.8 / len(stages)
    for place, (label, own) in enumerate(zip(stages, values, strict=True)):
        heights = np.arange(len(rows)) - 0.4 + (place + 0.5) * thickness
        axes.barh(heights, own.clip(0), thickness, color=colours[place], label=label)
        right = own.clip(0) if ends is None else ends[1][place]
        if ends is not None:
            axes.hlines(heights, ends[0][place], right, INK, lw=0.8)
        for value, *point in zip(own, right, heights, strict=True):
            if np.isfinite(value):
                axes.text(point[0], point[1], f" {value:z.2f}", va="center", fontsize=7)
    axes.set_yticks(range(len(rows)), [literal(text, 60) for text in rows])
    axes.set(xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5))
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(axis="y", length=0)
    return axes


def _scatter(result: Result, fit: Fit, title: str, adapted: bool) -> Figure:
    """The map's two latents on scored rows, or on the labelled ones if no others have labels."""
    before = result.before
    codes: FloatArray
    if before and before.pairs:
        codes, labels = before.test.codes, on_factors(before.test.labels, before.pairs[0])
    else:
        codes, labels = fit.labelled.codes, fit.labelled.labels
        title += " (the labelled rows, which the map has seen)"
    latents = [own[0] for own in fit.map.written]
    return latent_scatter(
        (fit.map(codes) if adapted else codes)[:, latents],
        [fit.map.adapted_names[latent] for latent in latents],
        labels.values,
        labels.names,
        title,
        classes=labels.classes,
        ordered=labels.ordered,
    )
