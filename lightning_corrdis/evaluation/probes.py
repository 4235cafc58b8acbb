"""Whether a linear probe for one factor of a pair leans on the other."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from lightning_corrdis.arrays import Array, BoolArray, FloatArray, IntArray
from lightning_corrdis.evaluation.fitted import Fitted
from lightning_corrdis.evaluation.judgement import unheld
from lightning_corrdis.evaluation.sample import Sample
from lightning_corrdis.evaluation.shortcuts import RANGES
from lightning_corrdis.factors.joint import Pair
from lightning_corrdis.factors.labels import Groups, Labels
from lightning_corrdis.io.record import Findings, Scores
from lightning_corrdis.metrics.checks import MAX_CLASSES
from lightning_corrdis.metrics.harm import changes
from lightning_corrdis.metrics.leak import Direction, PairLeak, score_leak
from lightning_corrdis.metrics.probe import GroupAccuracy, group_accuracy
from lightning_corrdis.metrics.readout import Angle, effect_angles

KEYS = (
    *("worst_group", "balanced_accuracy", "weighted_accuracy", "probe_accuracy", "parity_gap"),
    *("probe_leak", "probe_leak_low", "probe_leak_high", "worst_group_low", "worst_group_high"),
)
"""What the keys of a probe's scores start with."""


class ReadOut(Protocol):
    """What is asked of a probe."""

    def scores(self, codes: FloatArray, /) -> FloatArray:
        """Its logits, or its predicted quantity (rows, scores)."""

    def values(self, codes: FloatArray, /) -> Array:
        """The factor's values (rows), as `Labels` holds them."""


@dataclass(frozen=True, eq=False)
class ProbeReport:
    """One probe on test rows.

    Attributes:
        pair: The predicted factor, and the other.
        scored: The probe's scores on the test rows that have both labels.
        groups: Each factor's classes, or its ranges if it is a quantity.
        accuracy: In each combination of groups.
        leak: Of the other factor into the probe's scores, if the rows can tell it.
        parity_gap: The most by which a prediction's rate differs between the other's groups.
        right: For each row, whether it was predicted rightly.
        cells: Each row's combination, as its place in a flattened table of `accuracy`.
    """

    pair: Pair
    scored: Sample
    groups: tuple[Groups, ...]
    accuracy: GroupAccuracy
    leak: Direction | None
    parity_gap: float
    right: BoolArray
    cells: IntArray

    @classmethod
    def of(cls, probe: ReadOut, train: Labels, test: Sample, pair: Pair) -> "ProbeReport":
        """Test a probe for the pair's first factor. `train` only weights one of the means."""
        test = test.take(test.labels.has(pair))
        labels, scores = test.labels, probe.scores(test.codes)
        groups = tuple(Groups.of(labels, factor, MAX_CLASSES, RANGES) for factor in pair)

        def grouped(values: FloatArray) -> IntArray:
            known = values[:, pair][~np.isnan(values[:, pair]).any(axis=1)]
            return np.column_stack([own(v) for own, v in zip(groups, known.T, strict=True)])

        tested, predicted = grouped(labels.values), groups[0](probe.values(test.codes))
        shape = len(groups[0]), len(groups[1])
        right, trained = predicted == tested[:, 0], grouped(train.values)
        accuracy = group_accuracy(right, tested, trained, shape, labels.subjects)
        rates = np.zeros(shape)
        np.add.at(rates, (predicted, tested[:, 1]), 1)
        rates = rates[:, rates.any(0)] / rates.sum(0)[rates.any(0)]
        leak = score_leak(scores, labels.values, *pair, **labels.options)
        gap = float(np.ptp(rates, axis=1).max())
        cells = tested @ (shape[1], 1)
        return cls(pair, Sample(scores, labels), groups, accuracy, leak, gap, right, cells)

    def change_from(self, before: "ProbeReport") -> Scores:
        """How far the worst group and the two means have moved on these rows, with intervals."""
        summaries: dict[str, Any] = {"worst_group": np.min, "balanced_accuracy": np.mean}
        if np.isfinite(self.accuracy.weighted):
            trained = self.accuracy.trained.ravel()[np.unique(self.cells)]
            summaries["weighted_accuracy"] = partial(np.average, weights=trained)
        rows = before.right, self.right, self.cells
        found = changes(*rows, [*summaries.values()], self.scored.labels.subjects)
        return {
            f"{key}_change{end}/{self.names[0]}": value
            for key, estimate in zip(summaries, found, strict=True)
            for end, value in zip(("", "_low", "_high"), estimate, strict=True)
        }

    @property
    def names(self) -> tuple[str, ...]:
        """The predicted factor, and the other."""
        return tuple(self.scored.labels.names[factor] for factor in self.pair)

    @property
    def findings(self) -> Findings:
        """Its scores, and its matrices (own groups, the other's), under the predicted factor."""
        accuracy, leak, target = self.accuracy, self.leak, self.names[0]
        means = accuracy.worst, accuracy.balanced, accuracy.weighted, accuracy.overall
        ends = (leak.leak, leak.low, leak.high) if leak else (math.nan,) * 3
        scores = zip(KEYS, (*means, self.parity_gap, *ends, *accuracy.worst_interval), strict=True)
        tables = {"accuracy": accuracy.accuracy, "rows": accuracy.rows, "trained": accuracy.trained}
        tables |= dict(zip(("low", "high"), accuracy.interval, strict=True))
        groups = {name: [*own.names] for name, own in zip(self.names, self.groups, strict=True)}
        return Findings(
            {f"{key}/{target}": value for key, value in scores},
            {f"group_{key}/{target}": table for key, table in tables.items()},
            protocol={"groups": groups},
        )


def shortcuts(fitted: Fitted) -> Findings:
    """Each factor's probe in every combination, its leak, and the angle between the two factors.

    The pair is the first in question, the worst shortcut, or else the most correlated. The
    `details` are a `ProbeReport` for each factor that could be probed.
    """
    found = Findings(details=[])
    if len(fitted.names) < 2:
        found.skip("worst_group/*, probe_leak/*, angle/pair", "they take two factors")
        return found
    found.shortcuts, pair = fitted.shortcuts, fitted.most_correlated
    if fitted.in_question:
        pair = fitted.in_question[0]
    elif worst := next(iter(found.shortcuts), None):
        pair = fitted.names.index(worst["target"]), fitted.names.index(worst["attribute"])
    for own in pair, pair[::-1]:
        keys = ", ".join(f"{key}/{fitted.names[own[0]]}" for key in KEYS)
        with found.unless_costly(keys):
            if not (report := _probe(fitted, own)):
                found.skip(keys, "the training or the test rows show no two values of it")
                continue
            found.details.append(report)
            found.scores |= (probed := report.findings).scores
            found.matrices |= probed.matrices
            found.protocol.setdefault("groups", probed.protocol["groups"])
    if fitted.in_question:
        angle = _angle(fitted, pair)
        ends = {"angle/pair": angle.degrees, "angle/pair_low": angle.low}
        ends["angle/pair_high"] = angle.high
        found.scores |= ends if all(angle.held) else dict.fromkeys(ends, math.nan)
        if not all(angle.held):
            found.skip(", ".join(ends), "no direction of the code clearly holds one of the pair")
    return found


def _probe(fitted: Fitted, pair: Pair) -> ProbeReport | None:
    test = fitted.probed.take(fitted.probed.labels.has(pair))
    if not (test.varies[pair[0]] and (found := fitted.classifier(pair[0]))):
        return None
    if test.labels.guessed:
        test = replace(test, labels=unheld(test.labels, _judged(fitted, pair).turning))
    return ProbeReport.of(found.probe, found.train.labels, test, pair)


def _judged(fitted: Fitted, pair: Pair) -> PairLeak | Angle:
    found = fitted.judgement.found
    return found.get(pair) or found[pair[1], pair[0]]


def _angle(fitted: Fitted, pair: Pair) -> Angle:
    if isinstance(found := _judged(fitted, pair), Angle):
        return found
    rows = fitted.judgement.rows
    labels = unheld(rows.labels, found.turning)
    return effect_angles(rows.codes, labels.values, pairs=[pair], **labels.options)[0]
