"""Scores and latents, before and after fast adaptation."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from lightning_corrdis.adaptation.fits import Fit, on_factors
from lightning_corrdis.adaptation.result import Result
from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.figures.canvas import ACCENT, MEDIUM, SMALL, fitted, literal, page, panel
from lightning_corrdis.figures.matrices import importance_figure
from lightning_corrdis.figures.scatter import latent_scatter

_ENTANGLEMENT = {"entanglement/pair": "the pair", "entanglement/median_other": "median other pair"}
_WIDTH = 3.4


def adaptation_figures(result: Result) -> dict[str, Figure]:
    """The figures that the scored rows allow, by name."""
    before, figures = result.before, {}
    for fit in result.fits.values():
        title = f"After the {fit.map.kind} map, with {fit.budget:,} labels"
        figures[f"{fit.name}_pair_latents"] = _scatter(result, fit, title, adapted=True)
    figures["pair_latents"] = _scatter(result, result.largest, "Before adaptation", adapted=False)
    if before and before.names:
        stages = {f"{fit.budget:,} labels": fit.name for fit in result.fits.values()}
        figures["adaptation"] = change_figure(
            result.record.scores, before.names, result.pair, stages
        )
        for prefix in "", *(f"{name}/" for name in stages.values()):
            importance = result.record.matrices[f"{prefix}importance"]
            name = f"{prefix.replace('/', '_')}importance"
            figures[name] = importance_figure(
                importance, result.file.code_names, before.names, before.pairs
            )
    return figures


def change_figure(
    scores: Mapping[str, float],
    factors: Sequence[str],
    pair: Sequence[str],
    stages: Mapping[str, str],
) -> Figure:
    """Bars of entanglement and of every factor's accuracy, before and after.

    Args:
        scores: By key. The plain keys are those before adaptation.
        factors: The factors that have an accuracy.
        pair: The adapted factors.
        stages: From a label for the legend to the first part of its keys, such as `adapted_100`.
    """
    prefixes = {"before": "", **{label: f"{name}/" for label, name in stages.items()}}
    colours = ["#aaaaaa", *colormaps["viridis"](np.linspace(0.25, 0.8, len(stages)))]
    panels = {
        "accuracy (R² if continuous)": {f"accuracy/{name}": name for name in factors},
        "pairwise entanglement": {k: text for k, text in _ENTANGLEMENT.items() if k in scores},
    }
    figure, bottom, thickness = page(), 0.0, 0.8 / len(prefixes)
    for measure, rows in filter(lambda entry: entry[1], panels.items()):
        height = len(rows) * 0.16 * len(prefixes)
        axes = panel(figure, _WIDTH, height, 0, bottom)
        for place, (label, prefix) in enumerate(prefixes.items()):
            values = np.array([scores.get(prefix + key, np.nan) for key in rows])
            heights = np.arange(len(rows)) - 0.4 + (place + 0.5) * thickness
            bars = axes.barh(heights, values.clip(0), thickness, color=colours[place], label=label)
            axes.bar_label(bars, [f"{value:z.2f}" for value in values], padding=2, fontsize=7)
        ticks = axes.set_yticks(range(len(rows)), [literal(text) for text in rows.values()])
        for tick, key in zip(ticks, rows, strict=True):
            if key in ("entanglement/pair", *(f"accuracy/{name}" for name in pair)):
                tick.label1.set_color(ACCENT)
        axes.set(xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5))
        axes.set_xlabel(measure, fontsize=MEDIUM)
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(axis="y", length=0)
        bottom += height + 0.6
    axes.legend(loc="upper left", bbox_to_anchor=(1.08, 1), frameon=False, fontsize=SMALL)
    return fitted(figure, f"Fast adaptation of {' and '.join(pair)}")


def _scatter(result: Result, fit: Fit, title: str, adapted: bool) -> Figure:
    """The map's two latents on scored rows, or on the labelled ones if no others have labels."""
    before = result.before
    codes: FloatArray
    if before and before.pairs:
        codes, labels = before.test.codes, on_factors(before.test.labels, before.pairs[0])
    else:
        codes, labels = fit.labelled.codes, fit.labelled.labels
        title += " (the labelled rows, which the map has seen)"
    return latent_scatter(
        (fit.map(codes) if adapted else codes)[:, fit.map.latents],
        [fit.map.code_names[latent] for latent in fit.map.latents],
        labels.values,
        labels.names,
        title,
        classes=labels.classes,
        ordered=labels.ordered,
    )
