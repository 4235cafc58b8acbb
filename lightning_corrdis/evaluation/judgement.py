"""Judge every pair of factors, in the view that suits the code."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from lightning_corrdis.evaluation.sample import Sample
from lightning_corrdis.factors.joint import Pair
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.metrics.leak import PairLeak, conditional_leak
from lightning_corrdis.metrics.readout import Angle, effect_angles, is_spread
from lightning_corrdis.schema import SEPARATE_BELOW

View = Literal["auto", "latents", "wide"]

_MOST_PAIRS, _MOST_COLUMNS = 6, 12
"""So few pairs are all checked against guessed columns, of which so many are tried singly."""
_KEPT = 0.85
"""A column takes a factor's place if it leaves it less than this of its share of its latent."""


@dataclass(frozen=True, eq=False)
class Judgement:
    """The verdicts on one code.

    Attributes:
        rows: The rows that they rest on, each copy once.
        found: For each pair, its leak; or its angle, in the view for wide codes.
        wide: Whether that view was used.
        why: The reason for the view.
    """

    rows: Sample
    found: dict[Pair, PairLeak | Angle]
    wide: bool
    why: str


def judge(rows: Sample, named: Sequence[Pair], others: Sequence[Pair], view: View) -> Judgement:
    """Judge pairs by their latents' leak, or where no latent is a factor, by their angle."""
    pairs, labels = [*named, *others], rows.labels
    wide, why = view == "wide", "it was asked for"
    if view == "auto":
        wide = is_spread(rows.codes, labels.values, pairs=pairs, **labels.options)
        why = "the factors are spread over many latents" if wide else "few latents hold each factor"
    found = _measure(rows, pairs, wide)
    if view == "auto" and not wide and not any(True in f.held or f.confounded for f in found):
        angles = _measure(rows, pairs, wide=True)
        if any(True in angle.held for angle in angles):
            found, wide, why = angles, True, "only combinations of latents hold a factor"
    for place, each in enumerate(found if labels.guessed else ()):
        in_question = place < len(named) or (not named and len(pairs) <= _MOST_PAIRS)
        if in_question or each.verdict == "entangled":
            found[place] = _without_guessing(rows, each)
    return Judgement(rows, dict(zip(pairs, found, strict=True)), wide, why)


def unheld(labels: Labels, factors: Collection[int]) -> Labels:
    """The labels with some factors made constant, so that nothing holds them fixed."""
    values = labels.values.copy()
    values[:, list(factors)] = 0
    return replace(labels, values=values)


def _measure(
    rows: Sample, pairs: list[Pair], wide: bool, without: Collection[int] = ()
) -> list[PairLeak | Angle]:
    arrays, options = (rows.codes, unheld(rows.labels, without).values), rows.labels.options
    if wide:
        return [*effect_angles(*arrays, pairs=pairs, **options)]
    return [*conditional_leak(*arrays, pairs=pairs, **options).found]


def _without_guessing(rows: Sample, found: PairLeak | Angle) -> PairLeak | Angle:
    """The verdict, where a column that nobody called a factor may be a cause or a prediction.

    One that takes a factor's place in the code, as a prediction of it does, is let go. If the
    rest turn the verdict, only the user can say whether to hold them fixed.
    """
    labels = rows.labels

    def without(columns: Collection[int]) -> PairLeak | Angle:
        return _measure(rows, [found.pair], isinstance(found, Angle), columns)[0]

    guessed = [column for column in found.fixed if labels.names[column] in labels.guessed]
    if not guessed:
        return found
    bare = without(guessed)
    # Sorting rows by a prediction bends the factors' own effects too; sorting by site does not.
    parts = [each for each in found.directions if each.part] if isinstance(found, PairLeak) else []
    in_part = bool(parts) and all(each.steady for each in parts)
    if (in_part or bare.verdict == found.verdict) and not _is_weakened(found, bare):
        return found
    strengths = abs(labels.pearson()[list(found.pair)]).max(0)
    tried = sorted(guessed, key=lambda column: strengths[column] < 0.1)[:_MOST_COLUMNS]
    alone = {column: without({*guessed} - {column}) for column in tried}
    stand_ins = [column for column in tried if _is_weakened(alone[column], bare)]
    kept = without(stand_ins) if stand_ins else found
    turning = [c for c in tried if c in stand_ins or alone[c].verdict != bare.verdict] or guessed
    now_separate = bare.verdict == "undecided" and kept.verdict == "separate"
    only_sharper = now_separate and bare.low <= kept.high
    if only_sharper and not stand_ins:
        return kept
    # No prediction makes a leaking code look clean, so a column that does may well be a cause.
    looks_clean = isinstance(found, PairLeak) and all(found.held) and found.leak < SEPARATE_BELOW
    cleared = (looks_clean or found.verdict == "separate") and kept.verdict != "separate"
    unsettled = cleared or (kept.verdict != bare.verdict and not only_sharper)
    return replace(kept, turning=tuple(turning), unsettled=unsettled)


def _is_weakened(found: PairLeak | Angle, bare: PairLeak | Angle) -> bool:
    """Whether the code holds one of the pair less than with nothing else held fixed."""
    if any(before and not now for before, now in zip(bare.held, found.held, strict=True)):
        return True
    if isinstance(found, Angle) or isinstance(bare, Angle):
        return False
    shares = zip(bare.held, bare.shares, found.shares, strict=True)
    return any(held and now < _KEPT * before for held, before, now in shares)
