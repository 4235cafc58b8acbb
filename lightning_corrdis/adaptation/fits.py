"""A map with the rows that it learned from, and the scores that it leads to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lightning_corrdis.adaptation.balancing import Reweighter
from lightning_corrdis.adaptation.kinds import CodeMap
from lightning_corrdis.adaptation.maps import Map
from lightning_corrdis.arrays import IntArray
from lightning_corrdis.evaluation.core import Evaluation, Group, Sample
from lightning_corrdis.evaluation.groups.shortcuts import probed_rows
from lightning_corrdis.evaluation.judgement import Judgement
from lightning_corrdis.evaluation.probing import ProbeReport
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.io.record import Record
from lightning_corrdis.metrics.leak import PairLeak, score_leak
from lightning_corrdis.metrics.readout import Angle

GROUPS: tuple[Group, ...] = ("leak", "shortcuts", "disentanglement", "entanglement", "fairness")


@dataclass(frozen=True, eq=False)
class Fit:
    """What one budget of labels bought.

    Attributes:
        map: From codes to adapted codes.
        labelled: The rows that the map saw, with their labels of the pair.
        drawn_from: Where those rows came from, in words.
    """

    map: CodeMap
    labelled: Sample
    drawn_from: str

    @property
    def budget(self) -> int:
        """The number of labelled rows."""
        return len(self.labelled.codes)

    @property
    def name(self) -> str:
        """What its keys and files start with."""
        return f"adapted_{self.budget}"

    @property
    def protocol(self) -> dict[str, Any]:
        """How the map was made."""
        latents = [column for own in self.map.written for column in own]
        found: dict[str, Any] = {
            "map": self.map.kind,
            "latents": latents,
            "labels_from": self.drawn_from,
        }
        if isinstance(self.map, Map):
            found["predictors"] = [predictor.name for predictor in self.map.predictors]
        return found


@dataclass(frozen=True, eq=False)
class Aftermath:
    """The rows of `before` once a fit's map has been applied. All is computed when first read."""

    before: Evaluation
    fit: Fit

    @cached_property
    def after(self) -> Evaluation:
        """The evaluation of the adapted codes."""
        return self.before.mapped(self.fit.map)

    @cached_property
    def unseen(self) -> Evaluation:
        """`after` without the map's own rows. They may train a probe, but flatter a verdict."""
        return _without(self.after, self.fit.labelled.rows)

    @cached_property
    def probe(self) -> ProbeReport | None:
        """The probe for the pair's first factor: after `reweight`, the map itself."""
        if not isinstance(self.fit.map, Reweighter):
            return target_probe(self.after)
        if not self.before.pairs:
            return None
        pair, rows = self.before.pairs[0], probed_rows(self.before)
        if not rows.labelled(pair).varies[0]:
            return None
        return ProbeReport.of(self.fit.map, self.before.train.labels, rows, pair)

    @cached_property
    def written(self) -> PairLeak | None:
        """The leak of the very latents that the map wrote, whichever others hold the pair."""
        if not (self.before.pairs and all(self.fit.map.written)):
            return None
        pair, rows = self.before.pairs[0], self.unseen.train.joined(self.unseen.test).distinct
        labels, directions = rows.labels, []
        for columns, own in zip(self.fit.map.written, (pair, pair[::-1]), strict=True):
            kinds: dict[str, Any] = {"continuous": labels.continuous, "ordered": labels.ordered}
            if found := score_leak(rows.codes[:, columns], labels.values, *own, **kinds):
                directions.append(replace(found, latent=columns[found.latent]))
        if len(directions) < 2:
            return None
        return PairLeak(pair, tuple(directions), self.fit.map.written, (True, True))

    def add_to(self, record: Record, name: str, groups: Sequence[Group] = GROUPS) -> None:
        """Add the scores and matrices under `name/`, and the verdicts to the protocol."""
        own = Record()
        if isinstance(self.fit.map, Reweighter):
            # The code is as it was, so only its probe has new scores.
            own.verdicts = self.before.findings("leak").verdicts
            if self.probe:
                own.add(self.probe.scores)
                own.matrices |= self.probe.matrices
        else:
            for group in groups:
                (self.unseen if group == "leak" else self.after).add_to(own, group)
        if leak := self.written:
            own.add({"pair": leak.leak, "pair_low": leak.low, "pair_high": leak.high}, "map_leak/")
        record.add(own.scores, f"{name}/")
        for keys, reason in own.protocol.get("skipped", {}).items():
            if keys not in record.protocol.get("skipped", {}):
                record.skip(", ".join(f"{name}/{key}" for key in keys.split(", ")), reason)
        record.matrices |= {f"{name}/{key}": matrix for key, matrix in own.matrices.items()}
        record.protocol["adaptation"][name] = self.fit.protocol | {"verdicts": own.verdicts}


def _without(evaluation: Evaluation, rows: IntArray | None) -> Evaluation:
    if (other := evaluation.on_independent) and (fewer := _without(other, rows)) is not other:
        evaluation = replace(evaluation, independent=fewer)
    train = evaluation.train
    if train.rows is None or rows is None or not (seen := np.isin(train.rows, rows)).any():
        return evaluation
    return replace(evaluation, train=train.take(~seen))


def pair_verdict(evaluation: Evaluation) -> PairLeak | Angle | None:
    """What decides the verdict on the first pair, if that can be judged."""
    judged: Judgement | None = evaluation.findings("leak").details if evaluation.pairs else None
    return judged.found[evaluation.pairs[0]] if judged else None


def target_probe(evaluation: Evaluation) -> ProbeReport | None:
    """The plain probe for the first factor of the first pair, if one can be fitted and tested."""
    reports = evaluation.findings("shortcuts").details if evaluation.pairs else ()
    return next((report for report in reports if report.pair == evaluation.pairs[0]), None)


def on_factors(labels: Labels, factors: Sequence[int]) -> Labels:
    """The labels of these factors alone, in this order."""
    return Labels(
        tuple(labels.names[factor] for factor in factors),
        labels.values[:, list(factors)],
        tuple(labels.classes[factor] for factor in factors),
        tuple(labels.ordered[factor] for factor in factors),
    )
