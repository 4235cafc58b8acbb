"""Whether a linear probe for one factor of the pair leans on the other."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from lightning_corrdis.evaluation.groups.leak import Verdicts, pairs_in_question
from lightning_corrdis.evaluation.hazards import dwarfing
from lightning_corrdis.evaluation.metric import Findings, Metric
from lightning_corrdis.evaluation.probing import KEYS, ProbeReport
from lightning_corrdis.evaluation.sample import Sample
from lightning_corrdis.factors.joint import Pair
from lightning_corrdis.io.record import Record
from lightning_corrdis.metrics.readout import Angle, effect_angles, fit_probe
from lightning_corrdis.text.phrases import listed

if TYPE_CHECKING:
    from lightning_corrdis.evaluation.core import Evaluation


def probed_rows(evaluation: "Evaluation") -> Sample:
    """The test rows, with those of independent factors, where the rare combinations are."""
    other = evaluation.on_independent
    return (evaluation.fresh_test.joined(other.test) if other else evaluation.fresh_test).distinct


class Shortcuts(Metric):
    """Each factor's probe in every combination, its leak, and the angle between the two factors.

    Its `details` are a `ProbeReport` for each factor that could be probed.
    """

    name = "shortcuts"

    def measure(self, evaluation: "Evaluation") -> Findings:
        found = Findings(details=[])
        if len(evaluation.names) < 2:
            found.skipped["worst_group/*, probe_leak/*, angle/pair"] = "they take two factors"
            return found
        pair = _pair(evaluation)
        for own in pair, pair[::-1]:
            keys = ", ".join(f"{key}/{evaluation.names[own[0]]}" for key in KEYS)
            with found.unless_costly(keys):
                if report := _probe(evaluation, own):
                    found.details.append(report)
                    found.scores |= report.scores
                    found.matrices |= report.matrices
                else:
                    found.skipped[keys] = "the training or the test rows show no two values of it"
        found.protocol["groups"] = {r.names[0]: list(r.groups[0].names) for r in found.details}
        if pairs_in_question(evaluation):
            angle = _angle(evaluation, pair)
            ends = {"pair": angle.degrees, "pair_low": angle.low, "pair_high": angle.high}
            found.scores |= {
                f"angle/{k}": v if all(angle.held) else np.nan for k, v in ends.items()
            }
            if not all(angle.held):
                keys = ", ".join(f"angle/{key}" for key in ends)
                found.skipped[keys] = "no direction of the code clearly holds one of the pair"
        if cause := dwarfing(evaluation.train.codes):
            found.warnings[cause] = list(found.scores)
        return found

    def headline(self, evaluation: "Evaluation", record: Record) -> Iterator[str]:
        if _is_wide(evaluation):
            yield from self._tables(evaluation)

    def lines(self, evaluation: "Evaluation", record: Record) -> Iterator[str]:
        if not _is_wide(evaluation):
            yield from self._tables(evaluation)
            words = {"angle/pair": "{:.0f}°, where 90° lets a linear read-out part them at no cost"}
            yield from listed("Angle between the pair's effects", record.scores, words)

    def _tables(self, evaluation: "Evaluation") -> Iterator[str]:
        reports: list[ProbeReport] = evaluation.findings(self).details
        for report in sorted(reports, key=lambda report: report.accuracy.worst):
            yield from report.lines(brief=not _is_wide(evaluation))


def _pair(evaluation: "Evaluation") -> Pair:
    """The first named pair, or else the most correlated."""
    every = itertools.combinations(range(len(evaluation.names)), 2)
    named = pairs_in_question(evaluation)
    return named[0] if named else max(every, key=lambda p: np.nan_to_num(evaluation.association[p]))


def _probe(evaluation: "Evaluation", pair: Pair) -> ProbeReport | None:
    target, train, test = pair[0], evaluation.train, probed_rows(evaluation)
    test = test.take(test.labels.has(pair))
    if not (train.varies[target] and test.varies[target]):
        return None
    known = train.take(~np.isnan(train.labels.values[:, target]))
    (rows, latents), classes = known.codes.shape, len(known.labels.classes[target] or "?")
    evaluation.afford(min(rows, 10_000) * classes * (latents + 800) * 2e-8)
    probe = fit_probe(known.codes, known.labels.values[:, target], evaluation.continuous[target])
    return ProbeReport.of(probe, train.labels, test, pair)


def _angle(evaluation: "Evaluation", pair: Pair) -> Angle:
    judged = evaluation.findings(Verdicts.name).details
    if isinstance(found := judged.found[pair], Angle):
        return found
    codes, labels = judged.rows.codes, judged.rows.labels
    kinds = {"continuous": labels.continuous, "ordered": labels.ordered}
    return effect_angles(codes, labels.values, pairs=[pair], **kinds)[0]


def _is_wide(evaluation: "Evaluation") -> bool:
    judged = evaluation.findings(Verdicts.name).details
    return bool(judged and judged.wide)
