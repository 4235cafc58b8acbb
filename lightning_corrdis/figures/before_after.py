"""Scores and latents, before and after adaptation."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from lightning_corrdis.adaptation.core import Result
from lightning_corrdis.figures.canvas import INK, MEDIUM, SMALL, fitted, literal, page, panel
from lightning_corrdis.figures.matrices import score_figures
from lightning_corrdis.figures.verdict_evidence import probe_figure
from lightning_corrdis.text.summary import group_rows

_WIDTH, _BAR = 3.4, 0.16
_MOST_GROUPS, _LARGEST_LEAK = 12, 3.0


def adaptation_figures(result: Result) -> dict[str, Figure]:
    """The change in the scores, and an audit's evidence before and after each map, by name."""
    if not (before := result.before):
        return {}
    balanced, content = result.largest.map.balanced, result.record.content()
    wanted = {"probe_leak"} if balanced else {"leak", "importance", "pair_latents"}
    figures = {k: v for k, v in score_figures(before, result.record).items() if k in wanted}
    for budget, fit in result.fits.items():
        drawn = score_figures(result.after[budget], fit.record) if budget in result.after else {}
        if (probe := fit.record.details) and probe.leak:
            drawn["probe_leak"] = probe_figure([probe])
        if np.isin(np.asarray(fit.labelled.rows), np.asarray(before.train.rows)).any():
            drawn.pop("leak", None)  # It would show the map's own rows, which the verdict omits.
        figures |= {f"{fit.name}_{name}": drawn[name] for name in wanted & drawn.keys()}
    stages = {f"{budget:,} labels": fit.name for budget, fit in result.fits.items()}
    if not balanced:
        figures["adaptation"] = change_figure(content["scores"], before.names, result.pair, stages)
    elif worst := group_rows(content, target := result.pair[0])[:_MOST_GROUPS]:
        tables = [group_rows(content, target, prefix) for prefix in _prefixes(stages)]
        bars = {w.name: [g[1:4] for t in tables for g in t if g.name == w.name] for w in worst}
        label = "test accuracy, with its 95% interval; the worst groups first"
        figures["groups"] = _bars(bars, stages, label, f"Predicting {target}")
    return figures


def change_figure(
    scores: Mapping[str, float],
    factors: Sequence[str],
    pair: Sequence[str],
    stages: Mapping[str, str],
) -> Figure:
    """Bars of the pair's leak and of every factor's accuracy, before and after.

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
    label = "leak, with its 95% interval; accuracy or R²" + " on independent factors" * bool(where)
    return _bars(bars, stages, label, f"Adaptation of {' and '.join(pair)}")


def _prefixes(stages: Mapping[str, str]) -> list[str]:
    return ["", *(f"{name}/" for name in stages.values())]


def _bars(
    bars: Mapping[str, Sequence[Sequence[float]]], stages: Mapping[str, str], label: str, title: str
) -> Figure:
    """For each name, a bar before and one for each stage, from (value, low, high)."""
    figure, legend = page(), ["before", *stages]
    axes = panel(figure, _WIDTH, len(bars) * len(legend) * _BAR + 0.1)
    colours = ["#aaaaaa", *colormaps["viridis"](np.linspace(0.4, 0.8, len(stages)))]
    thickness, table = 0.8 / len(legend), np.array([*bars.values()], float)
    for place, (values, low, high) in enumerate(table.transpose(1, 2, 0)):
        heights = np.arange(len(bars)) - 0.4 + (place + 0.5) * thickness
        lengths = values.clip(0, _LARGEST_LEAK)
        ends = np.fmax(lengths, high.clip(0, _LARGEST_LEAK))
        axes.barh(heights, lengths, thickness, color=colours[place], label=legend[place])
        axes.hlines(heights, low.clip(0, _LARGEST_LEAK), ends, INK, lw=0.8)
        for value, end, height in np.c_[values, ends, heights][np.isfinite(values)]:
            axes.text(end, height, f" {value:z.2f}", va="center", fontsize=7)
    axes.set_yticks(range(len(bars)), [literal(name, 60) for name in bars])
    axes.set(xlim=(0, max(axes.get_xlim()[1], 1)), ylim=(len(bars) - 0.5, -0.5))
    axes.set_xlabel(label, fontsize=MEDIUM)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper left", bbox_to_anchor=(1.1, 1), frameon=False, fontsize=SMALL)
    return fitted(figure, title)
