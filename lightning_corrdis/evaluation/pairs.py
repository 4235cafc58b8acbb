"""The verdict on each pair of factors, as a record."""

import math
from dataclasses import asdict
from typing import Any, cast

import numpy as np

from lightning_corrdis.evaluation.fitted import MOST_PAIRS, Fitted
from lightning_corrdis.factors.labels import Groups, Labels
from lightning_corrdis.io.record import Findings, plain
from lightning_corrdis.metrics.leak import Leaks, PairLeak
from lightning_corrdis.metrics.leak.pair_leak import rows_to_decide, scarce_combinations
from lightning_corrdis.metrics.readout import Angle
from lightning_corrdis.schema import Verdict
from lightning_corrdis.text.verdicts import ranked, sentences

_MOST_CLASSES, _RANGES, _MOST_SCARCE = 10, 3, 10
_ENDS = {"leak/pair": "leak", "leak/pair_low": "low", "leak/pair_high": "high"}


def leak(fitted: Fitted) -> Findings:
    """Each pair's verdict and conditional leak. The `details` are the `Judgement`."""
    if (count := len(fitted.names)) < 2:
        return Findings(skipped={"leak/*": "a leak takes two factors"})
    judged, named = fitted.judgement, len(fitted.in_question)
    results, labels = list(judged.found.values()), judged.rows.labels
    view = {"view": "wide" if judged.wide else "latents", "view_because": judged.why}
    found = Findings(verdicts=[entry(r, labels) for r in results], protocol=view, details=judged)
    for verdict in found.verdicts[:named] or ranked(found.verdicts)[:1]:
        verdict["scarce"] = _scarce(labels, [*map(labels.names.index, verdict["factors"])])
        if named:
            verdict["text"] = " ".join(sentences(verdict, verbose=True))
    if len(results) < math.comb(count, 2):
        found.note(f"Only the {MOST_PAIRS:,} most correlated pairs were judged.")
    if judged.wide:
        found.skip("leak/*", "one latent's leak changes as a wide code is rotated")
    else:
        _add_leaks(found, Leaks(cast(tuple[PairLeak, ...], tuple(results)), count), named)
    return found


def entry(found: PairLeak | Angle, labels: Labels) -> Verdict:
    """What a record keeps of one pair's leak or angle."""
    names = labels.names
    kept: dict[str, Any] = {"factors": [names[f] for f in found.pair], "verdict": found.verdict}
    if isinstance(found, Angle):
        kept |= {"view": "wide", "angle": found.degrees}
    else:
        kept |= {
            "view": "latents",
            "leak": found.leak,
            "latents": found.latents,
            "mixed_latents": found.mixed,
            "directions": [
                asdict(each) | {"source": names[each.source], "target": names[each.target]}
                for each in found.directions
            ],
            "not_fixed": [names[factor] for factor in found.loose],
        }
        if found.verdict == "undecided":
            kept["rows_to_decide"] = rows_to_decide(found)
    shared = ("low", "high", "rows", "held", "confounded")
    return plain(kept | {name: getattr(found, name) for name in shared})


def _scarce(labels: Labels, pair: list[int]) -> list[Any]:
    if not len(labels := labels[labels.has(pair)]):
        return []
    first, second = groups = [Groups.of(labels, f, _MOST_CLASSES, _RANGES) for f in pair]
    columns = [own(labels.values[:, f]) for own, f in zip(groups, pair, strict=True)]
    cells = sorted(scarce_combinations(*columns), key=lambda cell: cell[2] > 0)
    return [[first.names[a], second.names[b], rows] for a, b, rows in cells[:_MOST_SCARCE]]


def _add_leaks(found: Findings, leaks: Leaks, named: int) -> None:
    """With several named pairs, the scores are their means."""
    found.matrices["leak"] = leaks.matrix
    asked, others = leaks.found[:named], [each.leak for each in leaks.found[named:]]
    if lacking := [each for each in asked if math.isnan(each.leak)]:
        absent = lacking[0].verdict == "not_held"
        reason = "a factor of the pair is not held" if absent else "these rows give no estimate"
        found.skip(", ".join(_ENDS), reason)
    for key, end in _ENDS.items() if asked else ():
        mean = float(np.mean([getattr(each, end) for each in asked]))
        found.scores[key] = math.nan if lacking else mean
    others = [size for size in others if not math.isnan(size)]
    found.scores["leak/median_other"] = float(np.median(others)) if others else math.nan
    if not others:
        found.skip("leak/median_other", "no other pair of factors has a leak to measure")
