"""Which attributes does a classifier lean on, and where none is labelled, where does it fail?"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lightning_corrdis.arrays import BoolArray, IntArray
from lightning_corrdis.evaluation.sample import Sample
from lightning_corrdis.factors.joint import cells, cramers_v
from lightning_corrdis.factors.labels import Groups
from lightning_corrdis.metrics import last_layer
from lightning_corrdis.metrics.checks import MAX_CLASSES
from lightning_corrdis.metrics.harm import Estimate, beats_chance, harm, is_tied
from lightning_corrdis.metrics.probe import Probe, fit_probe, group_accuracy
from lightning_corrdis.schema import HARMFUL_ABOVE, HARMLESS_BELOW, Shortcut

RANGES, _FINE = 4, 20
"""A quantity is put in ranges. Classes never are, since their numbers may only be names."""
_QUICK_PENALTY, _MOST_LEADS, _ROWS_A_CLUSTER, _MOST_CLUSTERS, _MOST_LISTED = 0.03, 3, 40, 8, 24


@dataclass(frozen=True, eq=False)
class Classifier:
    """A probe for the `target` that was fitted on `train`, and the rows of `test` with that label.

    Attributes:
        apart: Validation rows, from which a new last layer may learn too.
    """

    probe: Probe
    target: int
    train: Sample
    test: Sample
    apart: Sample | None = None

    def groups(self, factor: int, sample: Sample, ranges: int = RANGES) -> IntArray:
        """Each row's class or range of a factor, and -1 without a label."""
        values = sample.labels.values[:, factor]
        return np.where(np.isnan(values), -1, self._groups(factor, ranges)(values))

    @cached_property
    def said(self) -> IntArray:
        """The class or range that it gives each test row."""
        return self._groups(self.target)(self.probe.predict(self.test.codes))

    @property
    def right(self) -> BoolArray:
        """For each test row."""
        return self.said == self.groups(self.target, self.test)

    def reads_beyond(self, others: Sequence[int]) -> bool:
        """Whether it tells the target apart among test rows that are alike in other factors."""
        truth = self.groups(self.target, self.test)
        alike = (self.groups(other, self.test, _FINE) + 1 for other in others)
        strata = cells(np.column_stack([0 * truth, *alike]))
        return beats_chance(self.said, truth, strata, self.test.labels.subjects)

    def shortcuts(self, attributes: Sequence[int], tries: int) -> list[Shortcut]:
        """The attributes, the most harmful first.

        Each is judged among rows that are alike in the shortcuts before it, so that one which only
        goes with a shortcut is not taken for another.
        """
        right, classes = self.right, self.groups(self.target, self.test)
        ties = {attribute: self._tie(attribute) for attribute in attributes}
        # A quantity is missed most at the ends of its ranges, where a decoy is unusual most often.
        strata, found = self.groups(self.target, self.test, _FINE), []

        def harm_of(attribute: int) -> Estimate | None:
            known = (values := self.groups(attribute, self.test)) >= 0
            if not known.any():
                return None
            unusual, whose = ties[attribute][0][classes, values], self.test.labels[known].subjects
            return harm(right[known], unusual[known], classes[known], strata[known], whose, tries)

        left = [*attributes]
        while left:
            judged = {a: _judged(harm_of(a), ties[a][1]) for a in left}
            left.sort(key=lambda a: urgency(judged[a]))
            is_shortcut = judged[left[0]]["shortcut"] == "yes"
            for attribute in left[:1] if is_shortcut else left:
                found.append(
                    judged[attribute]
                    | self._described(attribute, right, ties[attribute][2], is_shortcut)
                )
            strata = cells(
                np.c_[strata, ties[left[0]][0][classes, self.groups(left[0], self.test)]]
            )
            left = left[1:] if is_shortcut else []
        return found

    def mended(self, attribute: int) -> BoolArray | None:
        """`right` for a last layer with group weights, if rows that may teach it have labels."""
        rows, classes = self._teaching(attribute), self.probe.classes
        if classes is None or not len(rows.codes):
            return None
        rows = rows.take(np.isin(rows.labels.values[:, self.target], classes))
        truth = classes.searchsorted(rows.labels.values[:, self.target])
        groups = cells(np.c_[truth, self.groups(attribute, rows)])
        taught = last_layer.Rows(
            self.probe.frame(rows.codes), truth, groups, groups < 0, len(classes)
        )
        layer = last_layer.group_weights(taught, _QUICK_PENALTY)
        mended = Probe(self.probe.frame, layer[:-1], layer[-1], classes)
        return mended.predict(self.test.codes) == self.test.labels.values[:, self.target]

    def leads(self, seed: int) -> list[dict[str, Any]]:
        """The clusters of a class's test rows in which it errs most, with the rows missed."""
        from sklearn.cluster import KMeans

        classes, wrong, found = self.groups(self.target, self.test), ~self.right, []
        codes, numbers = self.probe.frame(self.test.codes), np.asarray(self.test.rows)
        for value in np.unique(classes[wrong]):
            if (
                count := min((own := classes == value).sum() // _ROWS_A_CLUSTER, _MOST_CLUSTERS)
            ) < 2:
                continue
            model = KMeans(count, n_init=3, random_state=seed % 2**32).fit(codes[own])
            for cluster, distances in enumerate(model.transform(codes[own]).T):
                inside = model.labels_ == cluster
                missed, outside = inside & wrong[own], wrong[own][~inside]
                if outside.size and missed.sum() > inside.sum() * outside.mean() + 1:
                    nearest = numbers[own][missed][distances[missed].argsort()][:_MOST_LISTED]
                    lead = {
                        "class": self._groups(self.target).names[value],
                        "rows": int(inside.sum()),
                    }
                    lead |= {"wrong": int(missed.sum()), "elsewhere": float(outside.mean())}
                    found.append(lead | {"numbers": nearest.tolist()})
        found.sort(key=lambda c: (c["rows"] * c["elsewhere"] - c["wrong"]) / np.sqrt(c["rows"]))
        return found[:_MOST_LEADS]

    @cached_property
    def _has_learned(self) -> bool:
        return self.reads_beyond([])

    def _teaching(self, attribute: int) -> Sample:
        rows = self.train.joined(self.apart) if self.apart else self.train
        return rows.take(rows.labels.has([self.target, attribute]))

    def _groups(self, factor: int, ranges: int = RANGES) -> Groups:
        labels = (self.test if self.test.varies[factor] else self.train).labels
        return Groups.of(labels, factor, MAX_CLASSES, ranges)

    def _tie(self, attribute: int) -> tuple[BoolArray, bool | None, IntArray]:
        """How an attribute goes with the target in training.

        Returns:
            For each combination, whether it is unusual; what `is_tied` says; and the training
            rows' combinations (rows, 2).
        """
        values, known = self.groups(attribute, self.train), self.test.labelled([attribute])
        if not self.train.varies[attribute] and known.varies.all():  # Only held-out rows have it.
            probe = fit_probe(known.codes, known.labels.values[:, 0], known.labels.continuous[0])
            values = self._groups(attribute)(probe.predict(self.train.codes))
        both = np.c_[self.groups(self.target, self.train), values]
        both = both[(both >= 0).all(axis=1)]
        counts = np.zeros((len(self._groups(self.target)), len(self._groups(attribute))))
        np.add.at(counts, tuple(both.T), 1)
        expected = np.outer(counts.sum(1), counts.sum(0)) / max(len(both), 1)
        return counts < expected, is_tied(counts), both

    def _described(self, attribute: int, right: BoolArray, trained: IntArray, mend: bool) -> Any:
        names, pair = self.test.labels.names, (self.target, attribute)
        both = np.column_stack([self.groups(factor, self.test) for factor in pair])
        labels = self.test.labels[known := both[:, 1] >= 0]
        entry: dict[str, Any] = {"target": names[self.target], "attribute": names[attribute]}
        entry |= {"rows": len(labels), "cramers_v": cramers_v(*trained.T) if len(trained) else None}
        entry["learned"] = self._has_learned
        if not known.any():
            return entry
        groups = [self._groups(factor) for factor in pair]
        shape = len(groups[0]), len(groups[1])
        accuracy = group_accuracy(right[known], both[known], trained, shape, labels.subjects)
        usual = accuracy.weighted
        entry |= {"accuracy": None if np.isnan(usual) else usual, "worst_group": accuracy.worst}
        entry |= dict(
            zip(("worst_group_low", "worst_group_high"), accuracy.worst_interval, strict=True)
        )
        entry["group"] = [own.names[at] for own, at in zip(groups, accuracy.ranked[0], strict=True)]
        if mend:
            taught = self._teaching(attribute)
            seen = np.column_stack([self.groups(factor, taught) for factor in pair])
            entry["untaught"] = not (seen == accuracy.ranked[0]).all(axis=1).any()
            entry["teaching_rows"] = len(seen)
        if mend and not entry["untaught"] and (mended := self.mended(attribute)) is not None:
            after = group_accuracy(mended[known], both[known], trained, shape)
            entry["mended_worst_group"] = after.worst
        return entry


def _judged(found: Estimate | None, tied: bool | None) -> Any:
    """A classifier cannot have learned a shortcut that its training rows did not offer."""
    size, low, high = found or (None, -1.0, 1.0)
    word = "yes" if tied and low > HARMFUL_ABOVE else "undecided"
    if word != "yes" and (tied is False or high < HARMLESS_BELOW):
        word = "no"
    return {"shortcut": word, "harm": size, "low": low, "high": high, "tied": tied}


def urgency(entry: Shortcut) -> tuple[int, bool, float]:
    """Sorts the most harmful first."""
    word = ("yes", "undecided", "no").index(entry["shortcut"])
    return word, not entry["tied"], -(entry["harm"] or 0)
