"""The tables of before and after."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from lightning_corrdis.adaptation.fits import Fit, pair_verdict, target_probe
from lightning_corrdis.adaptation.kinds import BALANCING, KINDS
from lightning_corrdis.evaluation.probing import ProbeReport
from lightning_corrdis.evaluation.verdicts import interval, shouted
from lightning_corrdis.text.phrases import short

if TYPE_CHECKING:
    from lightning_corrdis.adaptation.result import Result

Row = list[str]

_SCORES = {
    "leak/pair": "leak of the pair",
    "independent/leak/pair": "  on independent factors",
    "angle/pair": "angle between their effects (°)",
    "entanglement/pair": "the paper's pairwise score",
    "entanglement/median_other": "  median of other pairs",
    "dci/disentanglement": "DCI disentanglement",
    "mig": "MIG",
    "unfairness/pair": "unfairness of the pair",
    "parity/pair": "parity gap of the pair",
    "unsupervised/total_correlation": "total correlation",
}
_PROBE = {
    "balanced_accuracy": "mean over the groups",
    "weighted_accuracy": "  weighted as in training",
    "probe_accuracy": "accuracy on all test rows",
    "probe_leak": "leak into the probe's score",
    "parity_gap": "parity gap",
}
_MOST_GROUPS, _WORST_GROUPS = 20, 5


def tables(result: "Result") -> list[str]:
    """What suits the map: the probe's groups, or the scores of the code."""
    kind, found = result.largest.map.kind, []
    if kind in BALANCING:
        found.append(list(_groups(result)))
    if kind != "reweight":
        found.append([*_code(result)] if kind != "erase" else [_head(result), *_accuracies(result)])
    return ["\n".join(_aligned(rows)) for rows in found if len(rows) > 1]


def probes(result: "Result") -> list[ProbeReport | None]:
    """The probe for the pair's first factor before, and after each map."""
    before = target_probe(result.before) if result.before else None
    return [before, *(outcome.probe for outcome in result.outcomes.values())]


def _head(result: "Result", title: str = "") -> Row:
    return [title, "before", *(f"{budget:,} labels" for budget in result.fits)]


def _scores(result: "Result", label: str, key: str) -> Iterator[Row]:
    scores = result.record.scores
    keys = [key, *(f"{fit.name}/{key}" for fit in result.fits.values())]
    digits = 0 if key.startswith("angle/") else 2
    if scores.keys() & keys:
        yield [label, *(f"{scores[k]:z.{digits}f}" if k in scores else "-" for k in keys)]


def _code(result: "Result") -> Iterator[Row]:
    def latents(fit: Fit) -> str:
        names = fit.map.adapted_names
        spans = [dict.fromkeys([names[own[0]], names[own[-1]]]) for own in fit.map.written]
        return ", ".join(map(" to ".join, spans))

    yield _head(result)
    verb = "replaced" if result.largest.map.kind in KINDS else "added"
    yield [f"latents {verb}", "", *map(latents, result.fits.values())]
    if result.before and (before := pair_verdict(result.before)):
        after = [pair_verdict(outcome.unseen) for outcome in result.outcomes.values()]
        yield ["verdict", *(shouted(each.verdict) if each else "-" for each in (before, *after))]
    for key, label in _SCORES.items():
        yield from _scores(result, label, key)
    target = result.pair[0]
    yield from _scores(result, f"worst group of {short(target)}'s probe", f"worst_group/{target}")
    yield from _accuracies(result)


def _accuracies(result: "Result") -> Iterator[Row]:
    if not (before := result.before):
        return
    blocks = {"accuracy/": "the trees' accuracy"}
    if before.on_independent:
        blocks["independent/accuracy/"] = "their accuracy on independent factors"
    for prefix, heading in blocks.items():
        rows = [
            row
            for name, continuous in zip(before.names, before.continuous, strict=True)
            for row in _scores(result, f"  {short(name)}{' (R²)' * continuous}", prefix + name)
        ]
        yield from [[heading], *rows] if rows else ()


def _groups(result: "Result") -> Iterator[Row]:
    """A row for each group, the worst before first."""
    reports, target = probes(result), result.pair[0]
    if not (first := next(filter(None, reports), None)):
        return
    yield [*_head(result, f"predicting {short(target)}"), "test rows"]
    yield from _scores(result, "worst group", f"worst_group/{target}")
    cells = first.accuracy.ranked
    if len(cells) > _MOST_GROUPS:
        worst = {c for each in filter(None, reports) for c in each.accuracy.ranked[:_WORST_GROUPS]}
        cells = [cell for cell in cells if cell in worst]
    for cell in cells:
        yield [
            f"  {first.group_name(cell)}",
            *(_accuracy(report, cell) if report else "-" for report in reports),
            f"{first.accuracy.rows[cell]:,}",
        ]
    if hidden := len(first.accuracy.ranked) - len(cells):
        yield [f"  and {hidden:,} better groups"]
    for key, label in _PROBE.items():
        yield from _scores(result, label, f"{key}/{target}")


def _accuracy(report: ProbeReport, cell: tuple[int, int]) -> str:
    low, high = report.accuracy.interval
    return f"{report.accuracy.accuracy[cell]:.2f} ({interval(low[cell], high[cell])})"


def _aligned(rows: list[Row]) -> Iterator[str]:
    rows = [[cell if cell.isprintable() else repr(cell) for cell in row] for row in rows]
    widths = [max(len(row[i]) for row in rows if i < len(row)) for i in range(len(rows[0]))]
    for label, *cells in rows:
        right = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=False))
        yield "  ".join([label.ljust(widths[0]), *right]).rstrip()
