"""Whether a linear probe for one factor of a pair leans on the other."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from lightning_corrdis.arrays import Array, FloatArray, IntArray
from lightning_corrdis.evaluation.fitted import Fitted
from lightning_corrdis.evaluation.judgement import unheld
from lightning_corrdis.evaluation.sample import Sample
from lightning_corrdis.factors.joint import Pair
from lightning_corrdis.factors.labels import Groups, Labels
from lightning_corrdis.io.record import Findings
from lightning_corrdis.metrics.checks import MAX_CLASSES
from lightning_corrdis.metrics.leak import Direction, PairLeak, score_leak
from lightning_corrdis.metrics.probe import GroupAccuracy, fit_probe, group_accuracy
from lightning_corrdis.metrics.readout import Angle, effect_angles

KEYS = (
    *("worst_group", "balanced_accuracy", "weighted_accuracy", "probe_accuracy", "parity_gap"),
    *("probe_leak", "probe_leak_low", "probe_leak_high", "worst_group_low", "worst_group_high"),
)
"""What the keys of a probe's scores start with."""

_RANGES = 4
"""A quantity is put in ranges. Classes never are, since their numbers may only be names."""


class ReadOut(Protocol):
    """What is asked of a probe."""

    def scores(self, codes: FloatArray, /) -> FloatArray:
        """Its logits, or its predicted quantity (rows, scores)."""

    def predict(self, codes: FloatArray, /) -> Array:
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
    """

    pair: Pair
    scored: Sample
    groups: tuple[Groups, ...]
    accuracy: GroupAccuracy
    leak: Direction | None
    parity_gap: float

    @classmethod
    def of(cls, probe: ReadOut, train: Labels, test: Sample, pair: Pair) -> "ProbeReport":
        """Test a probe for the pair's first factor. `train` only weights one of the means."""
        test = test.take(test.labels.has(pair))
        labels, scores = test.labels, probe.scores(test.codes)
        groups = tuple(Groups.of(labels, factor, MAX_CLASSES, _RANGES) for factor in pair)

        def grouped(values: FloatArray) -> IntArray:
            known = values[:, pair][~np.isnan(values[:, pair]).any(axis=1)]
            return np.column_stack([own(v) for own, v in zip(groups, known.T, strict=True)])

        tested, predicted = grouped(labels.values), groups[0](probe.predict(test.codes))
        shape = len(groups[0]), len(groups[1])
        right, trained = predicted == tested[:, 0], grouped(train.values)
        accuracy = group_accuracy(right, tested, trained, shape, labels.subjects)
        rates = np.zeros(shape)
        np.add.at(rates, (predicted, tested[:, 1]), 1)
        rates = rates[:, rates.any(0)] / rates.sum(0)[rates.any(0)]
        leak = score_leak(scores, labels.values, *pair, **labels.options)
        gap = float(np.ptp(rates, axis=1).max())
        return cls(pair, Sample(scores, labels), groups, accuracy, leak, gap)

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

    The pair is the first in question, or else the most correlated. The `details` are a
    `ProbeReport` for each factor that could be probed.
    """
    found = Findings(details=[])
    if len(fitted.names) < 2:
        found.skip("worst_group/*, probe_leak/*, angle/pair", "they take two factors")
        return found
    pairs = fitted.in_question[:1] or itertools.combinations(range(len(fitted.names)), 2)
    pair = max(pairs, key=lambda each: np.nan_to_num(fitted.association[each]))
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


def probed_rows(fitted: Fitted) -> Sample:
    """The test rows, with those of independent factors, where the rare combinations are."""
    other = fitted.on_independent
    return (fitted.fresh_test.joined(other.test) if other else fitted.fresh_test).distinct


def _probe(fitted: Fitted, pair: Pair) -> ProbeReport | None:
    target, train, test = pair[0], fitted.frozen.train, probed_rows(fitted)
    test = test.take(test.labels.has(pair))
    if not (train.varies[target] and test.varies[target]):
        return None
    fitted.afford(len(train.labels.classes[target] or "?"), by_latent=False)
    known = train.labelled([target])
    if test.labels.guessed:
        test = replace(test, labels=unheld(test.labels, _judged(fitted, pair).turning))
    probe = fit_probe(known.codes, known.labels.values[:, 0], fitted.continuous[target])
    return ProbeReport.of(probe, train.labels, test, pair)


def _judged(fitted: Fitted, pair: Pair) -> PairLeak | Angle:
    found = fitted.judgement.found
    return found.get(pair) or found[pair[1], pair[0]]


def _angle(fitted: Fitted, pair: Pair) -> Angle:
    if isinstance(found := _judged(fitted, pair), Angle):
        return found
    rows = fitted.judgement.rows
    labels = unheld(rows.labels, found.turning)
    return effect_angles(rows.codes, labels.values, pairs=[pair], **labels.options)[0]
