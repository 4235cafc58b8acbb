"""The verdict on each pair of factors, as a record."""

import math
from dataclasses import asdict
from typing import Any, cast

import numpy as np

from lightning_corrdis.evaluation.fitted import MOST_PAIRS, Fitted
from lightning_corrdis.factors.labels import Groups, Labels
from lightning_corrdis.io.record import Findings, plain
from lightning_corrdis.metrics.leak import Direction, Leaks, PairLeak
from lightning_corrdis.metrics.leak.pair_leak import Part, rows_to_decide, scarce_combinations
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
            "directions": [_direction(each, labels) for each in found.directions],
        }
        if found.verdict == "undecided":
            kept["units_to_decide"] = rows_to_decide(found)
    columns = {"held_fixed": found.fixed, "not_fixed": found.loose, "turning": found.turning}
    kept |= {key: [names[factor] for factor in factors] for key, factors in columns.items()}
    shared = ("low", "high", "rows", "units", "held", "confounded", "label_error", "unsettled")
    return plain(kept | {name: getattr(found, name) for name in shared})


def _direction(found: Direction, labels: Labels) -> dict[str, Any]:
    def described(part: Part) -> dict[str, Any]:
        values = labels.span(part.factor, part.first, part.last)
        where = {"factor": labels.names[part.factor], "values": values}
        return where | {"size": part.size, "low": part.low, "high": part.high}

    return asdict(found) | {
        "source": labels.names[found.source],
        "target": labels.names[found.target],
        "rare": found.rare and described(found.rare),
        "part": found.part and described(found.part),
    }


def _scarce(labels: Labels, pair: list[int]) -> list[Any]:
    if not len(labels := labels[labels.has(pair)]):
        return []
    first, second = groups = [Groups.of(labels, f, _MOST_CLASSES, _RANGES) for f in pair]
    columns = [own(labels.values[:, f]) for own, f in zip(groups, pair, strict=True)]
    cells = sorted(scarce_combinations(*columns), key=lambda cell: cell[2] > 0)
    return [[first.names[a], second.names[b], rows] for a, b, rows in cells[:_MOST_SCARCE]]


def _add_leaks(found: Findings, leaks: Leaks, named: int) -> None:
    """With several named pairs, `leak/pair` is the largest."""
    found.matrices["leak"] = leaks.matrix
    asked, others = leaks.found[:named], [each.leak for each in leaks.found[named:]]
    keys = ["leak/" + "~".join(v["factors"]) for v in found.verdicts[:named]]
    found.scores |= {key: each.leak for key, each in zip(keys, asked, strict=True)}
    measured = [each for each in asked if not math.isnan(each.leak)]
    for key, end in _ENDS.items() if asked else ():
        found.scores[key] = max((getattr(each, end) for each in measured), default=math.nan)
    if lacking := [key for key, size in found.scores.items() if math.isnan(size)]:
        found.skip(", ".join(lacking), "a factor is not held, or these rows give no estimate")
    others = [size for size in others if not math.isnan(size)]
    found.scores["leak/median_other"] = float(np.median(others)) if others else math.nan
    if not others:
        found.skip("leak/median_other", "no other pair of factors has a leak to measure")
