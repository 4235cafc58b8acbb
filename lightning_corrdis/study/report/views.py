"""The paper's views of a family of runs, as numbers that a plot and a table both show."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from lightning_corrdis.study.report import published
from lightning_corrdis.study.report.claims import (
    BASELINE,
    GLOBAL_SCORES,
    OTHERS,
    PAIR,
    SEEN,
    UNFAIRNESS,
    UNSEEN,
)
from lightning_corrdis.study.report.cohorts import Family, Series, along, order
from lightning_corrdis.study.report.results import Result, adaptations, adapted_key
from lightning_corrdis.study.report.spread import Spread


@dataclass(frozen=True)
class Line:
    """One score along an axis, with the paper's figures where it has any."""

    label: str
    cells: dict[str, Spread]
    published: Mapping[str, float] = field(default_factory=dict)
    plotted: bool = True


@dataclass(frozen=True)
class Panel:
    """Lines that share a scale."""

    title: str
    lines: list[Line]


@dataclass(frozen=True)
class View:
    """Panels that share an axis."""

    name: str
    title: str
    caption: str
    axis: str
    quantity: str
    panels: list[Panel]

    @property
    def ticks(self) -> list[str]:
        """The axis' values."""
        return ticks(line for panel in self.panels for line in panel.lines)


def ticks(lines: Iterable[Line]) -> list[str]:
    """The values at which any of these lines has runs, in order."""
    return sorted({tick for line in lines for tick in line.cells}, key=order)


def views(family: Family) -> list[View]:
    """Every view; one for which no run has scores has no panels."""
    variant = published.variant_of(family)
    plain = [series for series in family.leading if not series.paired]
    shown = plain or family.leading
    weak = family.leading if len(plain) < len(family.leading) else []
    independent = {f"independent/{k}": f"{n}, independent factors" for k, n in _MAIN.items()}
    found = [
        View(
            "entanglement",
            "The pair's entanglement against the other pairs'",
            "From the trees' importances. A factor that a model never learned also scores as "
            "entangled, so the table adds each factor's accuracy on independent data.",
            "σ",
            "pairwise entanglement",
            [_entanglement(series, variant) for series in shown],
        ),
        View(
            "information",
            "The same, from mutual information",
            "In nats. The published figures are means over all six methods.",
            "σ",
            "pairwise entanglement (nats)",
            [_information(series, variant) for series in shown],
        ),
        View(
            "methods",
            "Entanglement by method",
            "Each method over its strengths and seeds.",
            "σ",
            "pairwise entanglement",
            [_entanglement(s, variant) for s in family.methods if s not in family.leading],
        ),
        View(
            "strength",
            "The pair's entanglement by method and strength",
            "Each point is one config, so its spread is over seeds alone.",
            "strength",
            "pairwise entanglement",
            [_strength(series) for series in family.methods],
        ),
        View(
            "global",
            "Global scores",
            "They average over all factors; higher is better. The paper found no clear trend.",
            "σ",
            "score",
            _scores(shown, GLOBAL_SCORES | independent | {"pair/dci/disentanglement": "DCI, pair"}),
        ),
        View(
            "unfairness",
            "Unfairness",
            "How far setting one factor moves the predictions of another. Parity, for data that "
            "allow no intervention, is a different quantity and is high even for ideal codes.",
            "σ",
            "total variation",
            _scores(shown, _FAIRNESS),
        ),
        View(
            "adaptation",
            "Fast adaptation",
            "The pair's score after a map fitted on a few labels; 0 is the same models before it.",
            "labels",
            "pairwise entanglement",
            [panel for series in family.leading for panel in _adaptation(series, variant)],
        ),
        View(
            "weak",
            "Weak supervision against none",
            "A line's name gives whatever else differs in its training.",
            "σ",
            "score",
            _scores(weak, {PAIR: "the pair's entanglement", **_MAIN, UNFAIRNESS: "unfairness"}),
        ),
        View(
            "unseen",
            "Combinations never seen in training",
            "Reconstruction error, beside that of answering with the mean training image.",
            "σ",
            "squared error a pixel",
            [_unseen(series) for series in family.leading],
        ),
    ]
    for view in found:
        for panel in view.panels:
            panel.lines[:] = [line for line in panel.lines if line.cells]
        view.panels[:] = [p for p in view.panels if any(line.plotted for line in p.lines)]
    return [view for view in found if view.panels or view.name != "methods"]


_MAIN = {"dci/disentanglement": "DCI", "mig": "MIG"}
_FAIRNESS = {UNFAIRNESS: "the pair", "unfairness/mean": "all pairs", "parity/pair": "parity, pair"}


def _cells(groups: Mapping[str, list[Result]], key: str) -> dict[str, Spread]:
    return {tick: spread for tick, runs in groups.items() if (spread := Spread.of(runs, key))}


def _pair_and_others(series: Series, prefix: str, table: published.Table, v: str | None) -> Panel:
    pair, others = published.by_sigma({} if series.paired else table, v)
    lines = [
        Line("correlated pair", _cells(series.by_sigma, f"{prefix}/pair"), pair),
        Line("median of the others", _cells(series.by_sigma, f"{prefix}/median_other"), others),
    ]
    return Panel(series.label, lines)


def _entanglement(series: Series, variant: str | None) -> Panel:
    table = published.BY_METHOD.get(series.method or "", published.FROM_TREES)
    panel = _pair_and_others(series, "entanglement", table, variant)
    pair = series.runs[0].protocol.get("pair") or []
    names = [name for item in pair for name in (item if isinstance(item, list) else [item])]
    beside = {f"independent/accuracy/{name}": f"accuracy of {name}" for name in names}
    for key, label in (beside | {"data/pearson_r": "the pair's Pearson r"}).items():
        panel.lines.append(Line(label, _cells(series.by_sigma, key), plotted=False))
    return panel


def _information(series: Series, variant: str | None) -> Panel:
    return _pair_and_others(series, "entanglement_mi", published.FROM_INFORMATION, variant)


def _strength(series: Series) -> Panel:
    lines = [
        Line(f"σ = {sigma}", _cells(along(runs, lambda run: run.strength), PAIR))
        for sigma, runs in series.by_sigma.items()
    ]
    return Panel(series.label, lines)


def _scores(compared: list[Series], titles: Mapping[str, str]) -> list[Panel]:
    return [
        Panel(title, [Line(series.label, _cells(series.by_sigma, key)) for series in compared])
        for key, title in titles.items()
    ]


def _adaptation(series: Series, variant: str | None) -> Iterable[Panel]:
    for sigma, runs in series.by_sigma.items():
        done, lines = adaptations(runs), []
        for kind in dict.fromkeys(kind for kind, _ in done):
            counts = [labels for own, labels in done if own == kind]
            keys = [adapted_key(PAIR, labels, kind) for labels in counts]
            adapted = [run for run in runs if not run.scores.keys().isdisjoint(keys)]
            theirs = (
                {} if series.paired else published.ADAPTED.get((variant or "", kind, sigma), {})
            )
            lines.append(Line(kind, _by_labels(adapted, PAIR, kind, counts), theirs))
            others = _by_labels(adapted, OTHERS, kind, counts)
            lines.append(Line(f"{kind}, median of the others", others, plotted=False))
        yield Panel(f"{series.label}, σ = {sigma}", lines)


def _by_labels(runs: list[Result], key: str, kind: str, counts: list[int]) -> dict[str, Spread]:
    keys = {"0": key} | {str(labels): adapted_key(key, labels, kind) for labels in counts}
    return {tick: spread for tick, own in keys.items() if (spread := Spread.of(runs, own))}


def _unseen(series: Series) -> Panel:
    labels = {UNSEEN: "unseen", SEEN: "seen", BASELINE: "mean image"}
    return Panel(series.label, [Line(n, _cells(series.by_sigma, k)) for k, n in labels.items()])
