"""A verdict on a pair of factors in plain words, and as an entry of `scores.json`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from lightning_corrdis.arrays import IntArray
from lightning_corrdis.factors.dependence import cramers_v
from lightning_corrdis.factors.groups import Groups
from lightning_corrdis.factors.joint import Pair
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.metrics.leak import Direction, PairLeak, doubts
from lightning_corrdis.metrics.leak.carriers import LARGE_SHARE
from lightning_corrdis.metrics.leak.intervals import LARGEST
from lightning_corrdis.metrics.leak.pair_leak import ENTANGLED_ABOVE, SEPARATE_BELOW
from lightning_corrdis.metrics.readout import Angle
from lightning_corrdis.text.phrases import both, short, some

_MOST_CLASSES, _RANGES = 10, 3
_CORRELATED = 0.1


def shouted(verdict: str) -> str:
    """A verdict as it is printed.

    >>> shouted("not_held")
    'NOT HELD'
    """
    return verdict.replace("_", " ").upper()


def interval(low: float, high: float) -> str:
    """The ends of a leak's interval.

    >>> interval(0.1, 0.25), interval(0.1, LARGEST)
    ('0.10 to 0.25', '0.10 or more')
    """
    return f"{low:.2f} or more" if high >= LARGEST else f"{low:.2f} to {high:.2f}"


def size(found: PairLeak | Angle) -> str:
    """The leak or the angle with its interval, or nothing if there is none."""
    if isinstance(found, Angle):
        known = not np.isnan(found.degrees)
        return f"{found.degrees:.0f}° ({found.low:.0f}° to {found.high:.0f}°)" * known
    return f"{found.leak:.2f} ({interval(found.low, found.high)})" * (not np.isnan(found.leak))


def entry(found: PairLeak | Angle, labels: Labels) -> dict[str, Any]:
    """What `scores.json` keeps of a verdict."""
    names = labels.names
    head = {"factors": [names[factor] for factor in found.pair], "verdict": found.verdict}
    tail = {"low": found.low, "high": found.high, "rows": found.rows, "held": list(found.held)}
    if isinstance(found, Angle):
        return head | {"view": "wide", "angle": found.degrees} | tail
    directions = [
        asdict(each) | {"source": names[each.source], "target": names[each.target]}
        for each in found.directions
    ]
    latents = {"latents": [list(own) for own in found.latents], "mixed_latents": list(found.mixed)}
    return (
        head | {"view": "latents", "leak": found.leak} | tail | latents | {"directions": directions}
    )


class Explanation:
    """The sentences on one pair.

    Args:
        found: Its leak, or its angle.
        labels: The rows that this rests on.
        latents: The latents' names, if they are not z0, z1 and so on.
    """

    def __init__(
        self, found: PairLeak | Angle, labels: Labels, latents: Sequence[str] = ()
    ) -> None:
        self._found, self._latents = found, latents
        self._labels = labels[labels.has(found.pair)]
        self._names = [short(name) for name in labels.names]

    def lines(self) -> list[str]:
        """The verdict, and beneath it the evidence and the doubts."""
        found = self._found
        evidence = self._of_leak(found) if isinstance(found, PairLeak) else self._of_angle(found)
        sentences = [*evidence, *self._missing()]
        if found.verdict == "undecided":
            sentences += self._what_would_decide()
        elif found.verdict == "entangled":
            sentences += self._other_causes()
        elif found.verdict == "separate" and (never := self._scarce(only_empty=True)):
            sentences.append(f"That leaves out combinations that no row has: {never}.")
        head = f"{both(self._labels.names, found.pair)}: {shouted(found.verdict)}."
        return [head, *(f"  {sentence}" for sentence in sentences)]

    def _of_leak(self, found: PairLeak) -> Iterator[str]:
        for each in sorted(found.directions, key=lambda direction: -direction.leak):
            source, target = self._names[each.source], self._names[each.target]
            combined = each.low > ENTANGLED_ABOVE and each.combined > 0.5
            yield (
                f"With {target} held fixed, {source} moves {target}'s latent "
                f"{self._latent(each.latent)} {each.leak:.2f} times as far as {target} does "
                f"(95% interval {interval(each.low, each.high)})."
                + f" The size of that effect depends on {target}."
                * combined
            )
        if all(found.held) and (shared := {*found.latents[0]} & {*found.latents[1]}):
            yield f"{self._latent(min(shared))} is the main latent of both."
        for factor, held, share in zip(found.pair, found.held, found.shares, strict=True):
            if held and share < LARGE_SHARE:
                yield f"{self._names[factor]} is faint: it explains {share:.0%} of its latent."
        if found.mixed:
            mixed = some([self._latent(latent) for latent in found.mixed], 4)
            yield f"Both factors also move {mixed}, so a model of all latents may mix them."
        if found.loose:
            yield (
                f"Not held fixed: {some([self._names[factor] for factor in found.loose], 4)}. "
                "Such a factor has too few labels, has too many classes, or restates the pair."
            )

    def _of_angle(self, found: Angle) -> Iterator[str]:
        if np.isnan(found.degrees):
            return
        meaning = {
            "separate": "A linear read-out can tell one from the other, if it is fitted on rows in "
            "which they are balanced.",
            "entangled": "They move the code nearly alike, so a linear read-out that ignores one "
            "loses most of the other.",
        }
        yield (
            f"Their effects on the code lie {found.degrees:.0f}° apart (95% interval "
            f"{found.low:.0f}° to {found.high:.0f}°). {meaning.get(found.verdict, '')}"
        ).rstrip()

    def _missing(self) -> Iterator[str]:
        found = self._found
        holder = "latent" if isinstance(found, PairLeak) else "direction of the code"
        for factor, held in zip(found.pair, found.held, strict=True):
            if held is False:
                yield f"No {holder} clearly follows {self._names[factor]}, once the rest is fixed."

    def _what_would_decide(self) -> Iterator[str]:
        found, labels = self._found, self._labels
        if constant := [f for f in found.pair if len(np.unique(labels.values[:, f])) < 2]:
            yield (
                f"The {len(labels):,} rows that have both labels show no two values of "
                f"{self._names[constant[0]]}: label rows that do."
            )
            return
        unsure = [self._names[f] for f, h in zip(found.pair, found.held, strict=True) if h is None]
        if found.confounded:
            yield "One determines the other, wholly or partly, so their effects cannot be parted."
        elif unsure:
            yield f"{found.rows:,} rows do not show whether the code holds {' or '.join(unsure)}."
        elif isinstance(found, PairLeak):
            yield (
                f"Entangled takes an interval above {ENTANGLED_ABOVE}, and separate one under "
                f"{SEPARATE_BELOW}."
            )
        rows = doubts.rows_to_decide(found) if isinstance(found, PairLeak) else None
        ways = [f"about {rows:,} rows like these" if rows else "more rows"] * (not found.confounded)
        if scarce := self._scarce():
            ways.append(f"rows from the combinations that are scarce here: {scarce}")
        yield f"To decide, add {', or '.join(ways) or 'rows in which only one changes'}."

    def _other_causes(self) -> Iterator[str]:
        found, first, second = self._found, *self._grouped()[1]
        if cramers_v(first, second) < _CORRELATED:
            return
        yield (
            "This assumes exact labels. Coarse or wrong ones, and a cause that has no label, look "
            "the same."
        )
        for each in found.directions if isinstance(found, PairLeak) else ():
            two_valued = len(np.unique(self._labels.values[:, each.target])) == 2
            if each.low > ENTANGLED_ABOVE and two_valued:
                yield self._wrong_labels(each, second if each.target == found.pair[0] else first)

    def _wrong_labels(self, found: Direction, source: IntArray) -> str:
        target = np.unique(self._labels.values[:, found.target], return_inverse=True)[1]
        share = (
            doubts.wrong_labels_to_explain(target, source, found.leak) if found.follows else None
        )
        labels = f"labels of {self._names[found.target]}"
        if share is None:
            return f"No share of wrong {labels} up to {doubts.MOST_WRONG:.0%} would give this leak."
        return f"Were {share:.1%} of the {labels} wrong at random, that alone would give this leak."

    def _scarce(self, only_empty: bool = False) -> str:
        groups, columns = self._grouped()
        first, second = (self._names[factor] for factor in self._found.pair)
        cells = [
            f"{first} {short(groups[0].names[row])} with {second} {short(groups[1].names[column])}"
            + f" ({count:,} row{'s' * (count != 1)})" * (not only_empty)
            for row, column, count in doubts.scarce_combinations(*columns)
            if not (only_empty and count)
        ]
        return some(cells, 2, "; ")

    def _grouped(self) -> tuple[list[Groups], list[IntArray]]:
        pair: Pair = self._found.pair
        groups = [Groups.of(self._labels, factor, _MOST_CLASSES, _RANGES) for factor in pair]
        return groups, [own(self._labels.values[:, f]) for own, f in zip(groups, pair, strict=True)]

    def _latent(self, latent: int) -> str:
        return short(self._latents[latent]) if self._latents else f"z{latent}"
