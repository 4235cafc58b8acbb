"""Judge every pair of factors, in the view that suits the code."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from lightning_corrdis.evaluation.sample import Sample
from lightning_corrdis.factors.joint import Pair
from lightning_corrdis.metrics.leak import PairLeak, conditional_leak
from lightning_corrdis.metrics.readout import WIDE, Angle, effect_angles

View = Literal["auto", "latents", "wide"]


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


def judge(rows: Sample, pairs: list[Pair], view: View = "auto") -> Judgement:
    """Judge pairs by their latents' leak, or where no latent is a factor, by their angle."""
    labels, width = rows.labels, np.count_nonzero(np.ptp(rows.codes, axis=0))
    arguments: dict[str, Any] = {
        "codes": rows.codes,
        "factors": labels.values,
        "continuous": labels.continuous,
        "ordered": labels.ordered,
        "pairs": pairs,
    }

    def by_angle(why: str) -> Judgement:
        return Judgement(rows, dict(zip(pairs, effect_angles(**arguments), strict=True)), True, why)

    if view == "wide":
        return by_angle("it was asked for")
    if view == "auto" and width >= WIDE:
        return by_angle(f"the code has {width:,} dimensions, of which no single one is a factor")
    leaks = conditional_leak(**arguments).found
    why = f"the code has fewer than {WIDE} dimensions" if view == "auto" else "it was asked for"
    by_leak = Judgement(rows, dict(zip(pairs, leaks, strict=True)), False, why)
    if view == "auto" and not any(leak.directions or leak.confounded for leak in leaks):
        spread = by_angle("no single latent holds a factor, but combinations of them do")
        if any(any(angle.held) for angle in spread.found.values()):
            return spread
    return by_leak
