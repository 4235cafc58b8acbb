"""How a probe for one factor fares in each combination with another."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from lightning_corrdis.arrays import Array, FloatArray, IntArray
from lightning_corrdis.evaluation.sample import Sample
from lightning_corrdis.evaluation.verdicts import interval
from lightning_corrdis.factors.groups import Groups
from lightning_corrdis.factors.joint import Pair
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.io.record import Scores
from lightning_corrdis.metrics.checks import MAX_CLASSES
from lightning_corrdis.metrics.leak import Direction, score_leak
from lightning_corrdis.metrics.leak.pair_leak import ENTANGLED_ABOVE
from lightning_corrdis.metrics.readout import GroupAccuracy, group_accuracy
from lightning_corrdis.text.phrases import short

KEYS = (
    *("worst_group", "balanced_accuracy", "weighted_accuracy", "probe_accuracy", "parity_gap"),
    *("probe_leak", "probe_leak_low", "probe_leak_high"),
)
"""What the keys of a probe's scores start with."""

_RANGES = 4
"""A quantity is put in ranges. Classes never are, since their numbers may only be names."""
_MOST_LISTED, _WORST_LISTED = 20, 3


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
        accuracy = group_accuracy(predicted == tested[:, 0], tested, grouped(train.values), shape)
        rates = np.zeros(shape)
        np.add.at(rates, (predicted, tested[:, 1]), 1)
        rates = rates[:, rates.any(0)] / rates.sum(0)[rates.any(0)]
        leak = score_leak(
            scores, labels.values, *pair, continuous=labels.continuous, ordered=labels.ordered
        )
        gap = float(np.ptp(rates, axis=1).max())
        return cls(pair, Sample(scores, labels), groups, accuracy, leak, gap)

    @property
    def names(self) -> tuple[str, ...]:
        """The predicted factor, and the other."""
        return tuple(self.scored.labels.names[factor] for factor in self.pair)

    @property
    def scores(self) -> Scores:
        """By their keys, which end in the predicted factor's name."""
        accuracy, leak = self.accuracy, self.leak
        means = accuracy.worst, accuracy.balanced, accuracy.weighted, accuracy.overall
        ends = (leak.leak, leak.low, leak.high) if leak else (math.nan,) * 3
        values = zip(KEYS, (*means, self.parity_gap, *ends), strict=True)
        return {f"{key}/{self.names[0]}": value for key, value in values}

    @property
    def matrices(self) -> dict[str, Any]:
        """Each is (groups of the predicted factor, groups of the other)."""
        accuracy = self.accuracy
        found = {"accuracy": accuracy.accuracy, "rows": accuracy.rows, "trained": accuracy.trained}
        found |= dict(zip(("low", "high"), accuracy.interval, strict=True))
        return {f"group_{key}/{self.names[0]}": matrix for key, matrix in found.items()}

    def group_name(self, cell: tuple[int, int]) -> str:
        """A combination, as in `y 1, place 0`."""
        parts = zip(self.names, self.groups, cell, strict=True)
        return ", ".join(f"{short(name)} {short(own.names[i])}" for name, own, i in parts)

    def lines(self, brief: bool = False) -> Iterator[str]:
        """The worst group, the table of groups, and whether the probe takes a shortcut.

        Args:
            brief: Give the first sentence alone where the groups are too many for a table.
        """
        accuracy, (target, other) = self.accuracy, map(short, self.names)
        ranked, (low, high) = accuracy.ranked, accuracy.interval
        weighted = f", {accuracy.weighted:.2f} weighted as in training"
        yield (
            f"Linear probe for {target}: worst group {accuracy.worst:.2f}, against "
            f"{accuracy.balanced:.2f} over all groups{weighted * (accuracy.weighted >= 0)}."
        )
        if brief and len(ranked) > _MOST_LISTED:
            return
        shown = ranked if len(ranked) <= _MOST_LISTED else ranked[:_WORST_LISTED]
        heading = "group" if shown is ranked else f"the worst {len(shown)} of {len(ranked)} groups"
        width = max(map(len, [heading, *map(self.group_name, shown)]))
        counted = bool(accuracy.trained.any())  # The training rows may lack the other's labels.
        columns = "accuracy  95% interval  test rows" + "  training rows" * counted
        yield f"  {heading:<{width}}  {columns}"
        for cell in shown:
            yield (
                f"  {self.group_name(cell):<{width}}  {accuracy.accuracy[cell]:8.2f}  "
                f"{low[cell]:.2f} to {high[cell]:.2f}  {accuracy.rows[cell]:9,}"
                + f"  {accuracy.trained[cell]:13,}"
                * counted
            )
        if untested := accuracy.rows.size - len(ranked):
            yield f"  Groups that have no test row, and may be worse: {untested:,}."
        if leak := self.leak:
            shortcut = " It takes the shortcut." * (leak.low > ENTANGLED_ABOVE)
            yield (
                f"  With {target} held fixed, {other} moves the score {leak.leak:.2f} times as far "
                f"as {target} does ({interval(leak.low, leak.high)}).{shortcut}"
            )
        yield f"  Its rate of a prediction differs by up to {self.parity_gap:.2f} across {other}."
