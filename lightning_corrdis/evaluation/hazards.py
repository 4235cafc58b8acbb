"""What moves some scores although it says nothing of the code: units, wild rows and few rows."""

import numpy as np

from lightning_corrdis.arrays import IntArray
from lightning_corrdis.evaluation.fitted import Fitted
from lightning_corrdis.evaluation.sample import Sample
from lightning_corrdis.metrics import FEW_ROWS
from lightning_corrdis.metrics.readout import WIDE
from lightning_corrdis.text.phrases import some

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

_BY_UNITS = ("sap", "irs", "*_vae", "infomec/[mc]*", "unsupervised/wasserstein*")
_BY_SCALE = ("worst_group/*", "*_accuracy/*", "probe_leak*", "parity_gap/*", "angle/*")
_BY_WILD_ROWS = (
    *("mig", "sap", "modularity", "explicitness", "irs", "mcc", "probe/r2*"),
    *("entanglement_mi/*", "infomec/*", "unsupervised/*"),
)
_BY_FEW_ROWS = ("dci/*", "entanglement*", "mig", "sap", "modularity", "irs", "infomec/*")


def find_hazards(fitted: Fitted) -> dict[str, tuple[str, ...]]:
    """From each cause for doubt in these codes, with its remedy, to the keys that it moves."""
    codes, found = fitted.train.codes, dict[str, tuple[str, ...]]()
    for sample, keys in (fitted.train, _BY_WILD_ROWS), (fitted.test, ("probe/r2*",)):
        if len(wild := _wild_rows(sample := sample.distinct)):
            rows = some(
                [str(row) for row in (wild if sample.rows is None else sample.rows[wild])], 5
            )
            found[f"row {rows} (counting from 0) has a code far from all others (drop it)"] = keys
    # Without the extremes, so that a wild row is not also reported as a matter of units.
    spreads = codes.clip(*np.quantile(codes, [WILD_SHARE, 1 - WILD_SHARE], axis=0)).std(axis=0)
    if (widest := spreads.max()) > 0:
        varying = spreads > 0
        least = spreads[_leading(fitted)].min(initial=widest)
        offset = np.abs(np.median(codes[:, varying], axis=0)).max()
        usual = USUAL_SPREAD[0] <= widest <= USUAL_SPREAD[1] and widest <= FAR * least
        if not usual or offset > FAR * max(widest, 1):
            found["the latents' units are uneven or unusual (standardise them)"] = _BY_UNITS
        drowned = np.sqrt(np.mean(spreads[varying] ** 2)) > DROWNING * np.median(spreads[varying])
        if drowned and len(spreads) >= WIDE:
            found["a few dimensions in far larger units drown the rest (standardise them)"] = (
                _BY_SCALE
            )
    counts = np.isfinite(fitted.train.distinct.labels.values).sum(axis=0)
    if (fewest := counts[counts > 0].min(initial=FEW_ROWS)) < FEW_ROWS:
        found[f"{fewest} labelled training rows are few (use {FEW_ROWS:,} or more)"] = _BY_FEW_ROWS
    return found


def _leading(fitted: Fitted) -> IntArray:
    """The best latent of each factor that has one."""
    if not fitted.names:
        return np.empty(0, int)
    information, entropy = fitted.information, fitted.entropy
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
