"""InfoMEC, the mean correlation coefficient and a linear probe's R², as records."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lightning_corrdis import metrics
from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.evaluation.fitted import Fitted
from lightning_corrdis.evaluation.sample import MANY_COPIES, Sample
from lightning_corrdis.io.record import Findings
from lightning_corrdis.streams import Stream

_MODULAR, _EXPLICIT, _COMPACT = "infomec/modularity", "infomec/explicitness", "infomec/compactness"

MOST_LEVELS = 20
"""Codes are quantised, and their information is counted, if no latent has more values."""
INFORMATIVE = 0.05
"""The share of a factor's entropy that some latent must hold for InfoM and InfoC to mean much."""
ROWS_A_LATENT = 20
"""With fewer rows for each latent, a fit that is scored in sample explains mere noise."""


def infomec(fitted: Fitted) -> Findings:
    """The modularity, explicitness and compactness of Hsu et al. (2023), on the training rows."""
    found, train = Findings(), fitted.train
    # A copy is its own nearest neighbour, which would pass for information.
    if len(train.distinct.codes) < (1 - MANY_COPIES) * len(train.codes):
        fitted = replace(fitted, train=train.distinct)
    codes = fitted.train.codes
    rows, latents = codes.shape

    def on_factors(score: Callable[..., FloatArray]) -> FloatArray:
        return fitted.by_factor(
            lambda own, _: score(
                own.codes, own.labels.values, continuous=own.labels.continuous, quantized=quantized
            )
        )

    with found.unless_costly("infomec/*"):
        fitted.afford()
        quantized = all(len(np.unique(z)) <= min(MOST_LEVELS, rows / 10) for z in codes.T)
        matrix = on_factors(metrics.normalized_information)
        matrix = matrix[metrics.active_latents(codes, quantized=quantized)]
        found.protocol["infomec"] = {
            "variant": "2023",
            "estimator": "counts" if quantized else "10 neighbours",
            "active_latents": len(matrix),
            "rows": rows,
        }
        found.scores = {
            _MODULAR: metrics.info_modularity(matrix),
            _COMPACT: metrics.info_modularity(matrix.T),
            _EXPLICIT: float(on_factors(metrics.info_explicitness).mean()),
        }
        if len(matrix) < 2:
            found.skip(_COMPACT, "no second latent has a twentieth of the widest range")
        if matrix.max(initial=0) < INFORMATIVE:
            cause = "no active latent tells much of a factor, and InfoMEC takes ratios of noise"
            found.warn(cause, [_MODULAR, _COMPACT])
        if rows < ROWS_A_LATENT * latents:
            found.warn(f"{latents:,} latents explain even noise in {rows:,} rows", [_EXPLICIT])
    return found


def mcc(fitted: Fitted) -> Findings:
    """How well each factor with an order is matched by a latent of its own."""
    usable = fitted.train.labels.on_a_scale & fitted.train.varies
    if not usable.any():
        return Findings(skipped={"mcc": "no factor has values that vary and have an order"})
    correlations = fitted.by_factor(
        lambda train, _: metrics.latent_correlations(train.codes, train.labels.values)
    )
    protocol = {"mcc_factors": np.array(fitted.names)[usable].tolist()}
    return Findings({"mcc": metrics.mcc(correlations[:, usable])}, protocol=protocol)


def probe(fitted: Fitted) -> Findings:
    """How much of each factor's variance a linear map of all latents explains on the test rows."""
    rng = Stream.BASELINE.rng(fitted.seed)

    def score(train: Sample, test: Sample) -> FloatArray:
        if not len(test.codes):
            return np.full((2, len(test.labels.names)), np.nan)
        arrays = train.codes, train.labels.values, test.codes, test.labels.values
        return metrics.probe_r2(*arrays, rng, ordered=train.labels.on_a_scale.tolist())

    each, shuffled = fitted.frozen.by_factor(score, fitted.fresh_test)
    by_name = {f"probe/r2/{name}": r2 for name, r2 in zip(fitted.names, each, strict=True)}
    return Findings({"probe/r2": each.mean(), "probe/r2_shuffled": shuffled.mean(), **by_name})
