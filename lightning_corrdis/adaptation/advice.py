"""Say what a map mended, what it left and what it harmed, and what to try next."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from lightning_corrdis.adaptation.balancing import group_counts
from lightning_corrdis.adaptation.comparison import tables
from lightning_corrdis.adaptation.evidence import HELD, held_shares
from lightning_corrdis.adaptation.fits import Aftermath, Fit, pair_verdict, target_probe
from lightning_corrdis.adaptation.kinds import BALANCING, KINDS
from lightning_corrdis.adaptation.maps import Map
from lightning_corrdis.evaluation.verdicts import interval, size
from lightning_corrdis.metrics.leak import PairLeak
from lightning_corrdis.metrics.leak.pair_leak import ENTANGLED_ABOVE, SEPARATE_BELOW
from lightning_corrdis.metrics.readout import WIDE, Angle, effect_angles
from lightning_corrdis.text.phrases import short, some, wrapped

if TYPE_CHECKING:
    from lightning_corrdis.adaptation.result import Result

HARM = 0.05
"""A factor is harmed if its accuracy falls by so much, and by more than the test rows' noise."""
FEW_LABELS, FEW_IN_A_GROUP = 50, 10


def summary(result: "Result") -> str:
    """The tables of before and after, and a few sentences on them."""
    fit, before = result.largest, result.before
    heading = f"{' and '.join(result.pair)}, {fit.map.kind} map, labels from {fit.drawn_from}."
    if before:
        rows = f"{len(before.train.codes):,} training and {len(before.test.codes):,} test rows"
        heading += f" Scored on {rows}."
    sentences = "\n".join(map(wrapped, [*findings(result), *result.notes]))
    return "\n\n".join(filter(None, [wrapped(heading), *tables(result), sentences]))


def findings(result: "Result") -> list[str]:
    """Whether the codes hold the pair, and for each budget what the map mended and harmed."""
    fitted, balancing = result.largest.map, result.largest.map.kind in BALANCING
    found = [] if balancing else list(_not_held(result))
    if missing := bool(found):
        found.append(f"No map can add what is not there: {_other_code(result)}.")
    for budget, fit in result.fits.items():
        if outcome := result.outcomes.get(budget):
            found += _on_probe(result, outcome) if balancing else _on_pair(result, outcome, missing)
            found += _harms(result, outcome)
        if balancing:
            found += _thin_groups(fit)
        elif budget < FEW_LABELS:
            found.append(f"{budget} labels are few: the map depends much on which rows they are.")
    if isinstance(fitted, Map):
        for name, predictor in zip(fitted.pair, fitted.predictors, strict=True):
            if predictor.name != fitted.kind:
                found.append(f"{name} has no order, so the mlp classifier predicts it.")
    else:
        found.append(f"In the adapted codes, {fitted.describe()}.")
    return found


def _not_held(result: "Result") -> Iterator[str]:
    """A factor is missing only if no single latent, no direction and no map's output holds it."""
    outcome = result.outcomes.get(result.largest.budget)
    if not (outcome and (before := pair_verdict(outcome.before))):
        shares = held_shares(result.largest.labelled)
        for name, partner, share in zip(result.pair, result.pair[::-1], shares, strict=True):
            if share < HELD:
                yield (
                    f"The codes may not hold {name}: on the {result.largest.budget:,} labelled "
                    f"rows, they tell no more of it than the label of {partner} does."
                )
        return
    if False not in before.held:
        return
    rows = outcome.unseen.train.joined(outcome.unseen.test).distinct
    kinds = {"continuous": rows.labels.continuous, "ordered": rows.labels.ordered}
    after = effect_angles(rows.codes, rows.labels.values, pairs=[before.pair], **kinds)[0]
    for name, *held in zip(result.pair, before.held, after.held, strict=True):
        if held == [False, False]:
            yield f"The codes may not hold {name}: with the rest fixed, they barely move with it."


def _on_pair(result: "Result", outcome: Aftermath, missing: bool) -> Iterator[str]:
    before, after = pair_verdict(outcome.before), pair_verdict(outcome.unseen)
    if before is None or after is None:
        return
    fit, written, verdict = outcome.fit, outcome.written, after.verdict
    was, now = (each.verdict.replace("_", " ") for each in (before, after))
    change = f"is still {now}" if was == now else f"was {was}, and is now {now}"
    if (was, now) == ("entangled", "separate"):
        change = "is no longer entangled, but separate"
    measure = "the leak goes" if isinstance(after, PairLeak) else "the angle goes"
    sizes = f": {measure} from {size(before)} to {size(after)}"
    if type(before) is not type(after) or not (size(before) and size(after)):
        sizes = f": {measure.replace('goes', 'is')} {size(after)}" * bool(size(after))
    yield f"With {fit.budget:,} labels the pair {change}{sizes}."
    names = fit.map.adapted_names
    if written and not _rests_on(after, written):
        verdict = written.verdict
        yield (
            f"That verdict does not rest on the map's own latents alone. Those are "
            f"{verdict}, with a leak of {size(written)}."
        )
    elif isinstance(after, PairLeak) and (mixed := [short(names[i]) for i in after.mixed]):
        yield f"Both factors still move {some(mixed, 4)}: read the pair from the map's latents."
    if verdict == "undecided" and (written or isinstance(after, PairLeak)):
        yield (
            f"Entangled takes an interval above {ENTANGLED_ABOVE}, and separate one under "
            f"{SEPARATE_BELOW}."
        )
    if (
        verdict != "separate"
        and not missing
        and (written is None or written.leak > ENTANGLED_ABOVE)
    ):
        yield f"Try {_stronger(result, fit)}."


def _rests_on(verdict: PairLeak | Angle, written: PairLeak) -> bool:
    if not isinstance(verdict, PairLeak) or not all(verdict.held):
        return False
    return all({*own} <= {*new} for own, new in zip(verdict.latents, written.latents, strict=True))


def _on_probe(result: "Result", outcome: Aftermath) -> Iterator[str]:
    before, after = target_probe(outcome.before), outcome.probe
    if after is None:
        return
    (target, other), worst = map(short, result.pair), after.accuracy.ranked[0]
    change = f"goes from {before.accuracy.worst:.2f} to" if before else "is"
    yield (
        f"With {outcome.fit.budget:,} labels the worst group's accuracy {change} "
        f"{after.accuracy.worst:.2f}. The worst is now {after.group_name(worst)}."
    )
    if untested := after.accuracy.rows.size - len(after.accuracy.ranked):
        yield f"Groups that have no test row, and may be worse: {untested:,}."
    if not (leak := after.leak):
        return
    still = "still " * bool(before and before.leak and leak.low > ENTANGLED_ABOVE)
    yield (
        f"With {target} held fixed, {other} {still}moves the probe's score {leak.leak:.2f} times "
        f"as far as {target} does (95% interval {interval(leak.low, leak.high)})."
    )
    code = pair_verdict(outcome.before)
    if isinstance(code, Angle) and code.verdict == "entangled":
        yield (
            f"The two factors move the code nearly alike, {size(code)} apart, so no linear map "
            f"parts them well: {_other_code(result)}."
        )
    elif code and code.held[0] is False and after.accuracy.balanced < 0.7:
        yield f"The codes may not hold {target}: {_other_code(result)}."
    elif leak.low > ENTANGLED_ABOVE:
        yield f"Try {_stronger(result, outcome.fit)}."


def _thin_groups(fit: Fit) -> Iterator[str]:
    counts = group_counts(fit.labelled.labels)
    if (least := counts.min()) < FEW_IN_A_GROUP:
        problem = f"the smallest of the {counts.size:,} groups has {least}"
        if not least:
            problem = f"{np.sum(counts == 0):,} of the {counts.size:,} groups have none"
        yield (
            f"Of the {fit.budget:,} labelled rows, {problem}, so they balance poorly. "
            "--suggest looks for rows of the rare groups."
        )


def _harms(result: "Result", outcome: Aftermath) -> Iterator[str]:
    before, fit, scores = outcome.before, outcome.fit, result.record.scores
    where = "independent/" if before.on_independent else ""
    least = max(HARM, math.sqrt(2 / len(before.test.codes)))
    for factor, name in enumerate(before.names):
        key = f"{where}accuracy/{name}"
        old, new = scores.get(key, math.nan), scores.get(f"{fit.name}/{key}", math.nan)
        if not old - new > least or (fit.map.kind, name) == ("erase", result.pair[1]):
            continue
        harm = f"With {fit.budget:,} labels the map harms {name} ({old:z.2f} to {new:z.2f})"
        if isinstance(fit.map, Map) and name not in result.pair:
            latent = max(fit.map.latents, key=lambda i: before.trees.importance[i, factor])
            harm += f": it overwrites {result.file.code_names[latent]}, which helped to predict it"
        gentle = {"erase": "reweight"} | dict.fromkeys(KINDS, "unmix")
        remedy = gentle.get(fit.map.kind)
        yield f"{harm}. --map {remedy} changes no latent." if remedy else f"{harm}."


def _is_wide(result: "Result") -> bool:
    return len(result.file.code_names) >= WIDE


def _is_trainable(result: "Result") -> bool:
    """Only the owner of one of our checkpoints is known to be able to train the encoder."""
    return "checkpoint" in result.record.protocol and not _is_wide(result)


def _other_code(result: "Result") -> str:
    if _is_trainable(result):
        return "train longer, with a lower beta, or on pairs"
    return "try another encoder, or another of its layers"


def _stronger(result: "Result", fit: Fit) -> str:
    kind = fit.map.kind
    if kind == "erase" or (_is_wide(result) and kind != "reweight"):
        return "--map reweight, which fits a last layer on all dimensions to balanced rows"
    if kind in KINDS:
        return "--map unmix, which corrects each prediction for the other factor"
    if _is_trainable(result):
        return (
            "training with the labels (corrdis fit --init_from CHECKPOINT "
            f"--data.labelled {fit.budget} --trainer.max_steps 300)"
        )
    return "more labels, for which --suggest can choose the rows"
