"""What moves some scores although it says nothing of the code: units, and a few wild rows."""

from enum import Enum, auto
from typing import TYPE_CHECKING

import numpy as np

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.evaluation.sample import Sample
from lightning_corrdis.metrics.readout import WIDE
from lightning_corrdis.text.phrases import some

if TYPE_CHECKING:
    from lightning_corrdis.evaluation.core import Evaluation

USUAL_SPREAD = (0.2, 10)
"""The standard deviations for which the scores were designed, which is about a VAE's."""
FAR = 10
"""A mean is far from zero, and one spread from another, from this ratio."""
DROWNING = 5
"""A few dimensions drown the rest if they make the common scale so many times the usual spread."""
WILD_SHARE, STRETCH = 0.001, 3
"""Rows are wild if so few of them make a latent's range so many times as wide."""
HOLDS = 0.1
"""The share of a factor's entropy from which its best latent is known to matter."""


class Hazard(Enum):
    """A property of codes on which some scores depend by their definition."""

    SCALE = auto()
    """The latents are far smaller or larger than a VAE's."""
    UNEVEN = auto()
    """A latent that holds a factor is far smaller than another latent."""
    OFFSET = auto()
    """A latent lies far from zero."""
    WILD = auto()
    """A few training rows lie far from all others."""
    WILD_TEST = auto()
    """A few test rows do."""


def find_hazards(evaluation: "Evaluation") -> dict[Hazard, str]:
    """The hazards that these codes have, each with a clause that names the cause and a remedy."""
    codes, found = evaluation.train.codes, {}
    for hazard, sample in (Hazard.WILD, evaluation.train), (Hazard.WILD_TEST, evaluation.test):
        if len(wild := _wild_rows(sample.distinct)):
            rows = sample.distinct.rows
            part = "" if rows is not None else "training " if hazard is Hazard.WILD else "test "
            numbers = some([str(row) for row in (wild if rows is None else rows[wild])], 5)
            subject = f"rows {numbers}" if len(wild) > 1 else f"row {numbers}"
            found[hazard] = (
                f"the code of {part}{subject} (counting from 0) lies far from all others "
                "(mend or drop it)"
            )
    # Without the extremes, so that a wild row is not also reported as a matter of units.
    spreads = codes.clip(*np.quantile(codes, [WILD_SHARE, 1 - WILD_SHARE], axis=0)).std(axis=0)
    widest, centres = spreads.max(), np.abs(np.median(codes, axis=0))
    remedy = "(standardise the latents that vary)"
    if widest and not USUAL_SPREAD[0] <= widest <= USUAL_SPREAD[1]:
        found[Hazard.SCALE] = (
            f"the latents' units are unusual, with standard deviations up to {widest:.2g} {remedy}"
        )
    if len(leading := _leading(evaluation)) and (least := spreads[leading].min()) * FAR < widest:
        found[Hazard.UNEVEN] = (
            f"the latents' units differ: one that holds a factor has a standard deviation of "
            f"{least:.2g}, and another {widest:.2g} {remedy}"
        )
    if widest and (offset := centres[spreads > 0].max()) > FAR * max(widest, 1):
        found[Hazard.OFFSET] = f"a latent has an offset of {offset:.2g} from zero {remedy}"
    return found


def dwarfing(codes: FloatArray) -> str:
    """A clause on dimensions that drown the others in a wide code's one scale; else empty."""
    if codes.shape[1] < WIDE:
        return ""
    spreads = codes.std(axis=0)[np.ptp(codes, axis=0) > 0]
    if not len(spreads) or np.sqrt(np.mean(spreads**2)) < DROWNING * (usual := np.median(spreads)):
        return ""
    return (
        f"the dimensions' units differ, with a median standard deviation of {usual:.2g} and a "
        f"largest of {spreads.max():.2g} (standardise them, unless the small ones are unused)"
    )


def _leading(evaluation: "Evaluation") -> IntArray:
    """The best latent of each factor that has one."""
    if not evaluation.names:
        return np.empty(0, int)
    information, entropy = evaluation.information, evaluation.entropy
    return information.argmax(axis=0)[information.max(axis=0) > HOLDS * entropy]


def _wild_rows(sample: Sample) -> IntArray:
    """The positions of the rows that stretch some latent's range, the wildest first."""
    codes = sample.codes
    few = max(int(WILD_SHARE * len(codes)), 3)
    if len(codes) < 10 * few:
        return np.empty(0, int)
    low, high = np.partition(codes, [few, -few - 1], axis=0)[[few, -few - 1]]
    width = np.where(high > low, high - low, np.inf)
    beyond = (np.maximum(codes - high, low - codes) / width).max(axis=1)
    return np.argsort(-beyond, kind="stable")[: np.count_nonzero(beyond > STRETCH - 1)]
