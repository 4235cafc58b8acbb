"""The verdict on each pair of factors."""

import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from lightning_corrdis.evaluation.hazards import dwarfing
from lightning_corrdis.evaluation.judgement import Judgement, judge
from lightning_corrdis.evaluation.metric import Findings, Metric
from lightning_corrdis.evaluation.verdicts import Explanation, entry, shouted, size
from lightning_corrdis.factors.joint import Pair
from lightning_corrdis.io.record import Record
from lightning_corrdis.metrics.leak import Leaks, PairLeak
from lightning_corrdis.text.phrases import both, listed

if TYPE_CHECKING:
    from lightning_corrdis.evaluation.core import Evaluation

MOST_PAIRS = 1_000
"""Past so many, only the named pairs and the most correlated others are judged."""

_MOST_LISTED, _MOST_EXPLAINED = 15, 4
_ENDS = {"leak/pair": "leak", "leak/pair_low": "low", "leak/pair_high": "high"}


def pairs_in_question(evaluation: "Evaluation") -> tuple[Pair, ...]:
    """The named pairs, or the only one that there is."""
    return evaluation.pairs or (((0, 1),) if len(evaluation.names) == 2 else ())


class Verdicts(Metric):
    """The conditional leak, on the training and the test rows together.

    It fits nothing that is used again and has its own interval, so it needs no rows held out.
    Its `details` are a `Judgement`.
    """

    name = "leak"

    def measure(self, evaluation: "Evaluation") -> Findings:
        if len(evaluation.names) < 2:
            return Findings(skipped={"leak/*": "a leak takes two factors"})
        named, rows = (
            pairs_in_question(evaluation),
            evaluation.train.joined(evaluation.test).distinct,
        )
        every = itertools.combinations(range(len(evaluation.names)), 2)
        others = [pair for pair in every if pair not in named and pair[::-1] not in named]
        found = Findings()
        if len(others) > MOST_PAIRS:
            others = sorted(others, key=lambda p: -np.nan_to_num(evaluation.association[p]))
            others = others[:MOST_PAIRS]
            found.notes.append(f"Only the {MOST_PAIRS:,} most correlated pairs were judged.")
        found.details = judged = judge(rows, [*named, *others], evaluation.view)
        found.protocol = {"view": "wide" if judged.wide else "latents", "view_because": judged.why}
        found.verdicts = [entry(each, rows.labels) for each in judged.found.values()]
        for verdict, pair in zip(found.verdicts, named, strict=False):
            lines = Explanation(judged.found[pair], rows.labels).lines()
            verdict["text"] = " ".join(map(str.strip, lines))
        if judged.wide:
            found.skipped["leak/*"] = "one latent's leak changes as a wide code is rotated"
        else:
            _add_leaks(found, judged, len(named))
        return found

    def headline(self, evaluation: "Evaluation", record: Record) -> Iterator[str]:
        judged: Judgement | None = evaluation.findings(self).details
        if judged is None:
            return
        shown = [judged.found[pair] for pair in pairs_in_question(evaluation)]
        if not shown:
            yield from _ranking(judged)
            shown = [
                each for each in judged.ranked[:1] if each.verdict in ("entangled", "undecided")
            ]
        for each in shown[:_MOST_EXPLAINED]:
            yield from Explanation(
                each, judged.rows.labels, record.protocol.get("latents", ())
            ).lines()
        if judged.wide:
            yield (
                f"  This is the view for wide codes, because {judged.why}. No rotation changes it. "
                "--view latents judges single dimensions."
            )
            if cause := dwarfing(judged.rows.codes):
                yield f"  Do not trust it yet: {cause}."

    def lines(self, evaluation: "Evaluation", record: Record) -> Iterator[str]:
        if evaluation.pairs:
            words = {"leak/pair": "{:.2f} for the pair"}
            if evaluation.on_independent:
                words["independent/leak/pair"] = "{:.2f} on independent factors"
            words["leak/median_other"] = "a median of {:.2f} for other pairs"
            yield from listed("Leak of single latents", record.scores, words)


def _add_leaks(found: Findings, judged: Judgement, named: int) -> None:
    """With several named pairs, the scores are their means."""
    leaks = [each for each in judged.found.values() if isinstance(each, PairLeak)]
    found.matrices["leak"] = Leaks(tuple(leaks), len(judged.rows.labels.names)).matrix
    lacking = [leak for leak in leaks[:named] if math.isnan(leak.leak)]
    for key, end in _ENDS.items() if named else ():
        mean = float(np.mean([getattr(leak, end) for leak in leaks[:named]]))
        found.scores[key] = math.nan if lacking else mean
    if lacking:
        absent = lacking[0].verdict == "not_held"
        reason = "a factor of the pair is not held" if absent else "these rows give no estimate"
        found.skipped[", ".join(_ENDS)] = reason
    others = [leak.leak for leak in leaks[named:] if not math.isnan(leak.leak)]
    found.scores["leak/median_other"] = float(np.median(others)) if others else math.nan
    if not others:
        found.skipped["leak/median_other"] = "no other pair of factors has a leak to measure"


def _ranking(judged: Judgement) -> Iterator[str]:
    ranked, names = judged.ranked, judged.rows.labels.names
    shown = ranked if len(ranked) <= _MOST_LISTED else ranked[:10]
    part = "" if shown is ranked else f", the first {len(shown)} of {len(ranked):,}"
    measure = "the angle between their effects" if judged.wide else "their leak"
    yield f"Pairs by {measure}, with its 95% interval{part}:"
    width = max(len(both(names, each.pair)) for each in shown)
    for each in shown:
        yield f"  {both(names, each.pair):<{width}}  {shouted(each.verdict):<9}  {size(each)}"
