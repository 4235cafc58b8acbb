"""What a record says of the rows, and of the scores that they move or leave undefined."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from lightning_corrdis.arrays import IntArray
from lightning_corrdis.evaluation.fitted import Fitted
from lightning_corrdis.factors.joint import likelihood_gap
from lightning_corrdis.io.record import Record
from lightning_corrdis.metrics import FEW_ROWS
from lightning_corrdis.text.phrases import short, some


def protocol(fitted: Fitted) -> dict[str, Any]:
    """How these rows' scores are made."""
    names = fitted.names
    pairs = [[names[factor] for factor in pair] for pair in fitted.pairs]
    parts = {
        "train": fitted.train,
        "validation": fitted.validation,
        "test": fitted.test,
    }
    samples = {part: sample for part, sample in parts.items() if sample}
    found: dict[str, Any] = {
        "pair": pairs[0] if len(pairs) == 1 else pairs or None,
        "kernel": None,
        "sigma": None,
        **{f"{part}_rows": len(sample.codes) for part, sample in samples.items()},
        "distinct_rows": {part: len(sample.distinct.codes) for part, sample in samples.items()},
        "trees": fitted.backend,
        "seed": fitted.seed,
        "exact_labels": fitted.train.labels.exact,
        "continuous": [n for n, c in zip(names, fitted.continuous, strict=True) if c],
    }
    if fitted.target is not None:
        found["target"] = names[fitted.target]
    known = {part: np.isfinite(sample.labels.values) for part, sample in samples.items()}
    labelled = {
        name: {part: int(mask[:, factor].sum()) for part, mask in known.items()}
        for factor, name in enumerate(names)
        if not all(mask[:, factor].all() for mask in known.values())
    }
    return found | ({"labelled_rows": labelled} if labelled else {})


def describe_rows(fitted: Fitted) -> Record:
    """A record of the protocol, and of how the factors depend on one another."""
    record, pairs = Record(protocol(fitted), list(fitted.names)), fitted.pairs
    if fitted.names:
        # A factor that is labelled only where a model is judged has its correlations from there.
        late = np.isnan(fitted.association)
        rows = replace(fitted, train=fitted.train.joined(fitted.test)) if late.any() else fitted
        pearson = fitted.train.labels.pearson()
        record.matrices["correlation"] = np.where(late, rows.train.labels.pearson(), pearson)
        record.matrices["cramers_v"] = np.where(late, rows.association, fitted.association)
    if pairs:
        r, v = (np.mean([matrix[pair] for pair in pairs]) for matrix in record.matrices.values())
        classes = fitted.labelled_classes(fitted.pair_columns)
        gap = likelihood_gap(classes) if len(classes) else math.nan
        record.add({"pearson_r": r, "cramers_v": v, "likelihood_gap": gap}, "data/")
        if not len(classes):
            record.skip("data/likelihood_gap", "no training row has all of the pair's labels")
        if math.isnan(v):
            record.skip("data/*", "no row has both of the pair's labels")
        elif math.isnan(r):
            record.skip("data/pearson_r", "the classes of one of the pair have no order")
    elif len(fitted.names) > 1:
        # Two factors get their leak and their probes whether they are named or not.
        keys = "*/pair" if len(fitted.names) > 2 else "entanglement*/pair, parity/pair"
        record.skip(f"pair/*, {keys}, data/*", "no pair is named")
    return record


def why_undefined(fitted: Fitted) -> str:
    """All that is degenerate in these rows, for a score whose metric gave no reason of its own."""
    codes, names = fitted.train.codes, np.array(fitted.names, str)
    causes = []
    if (varying := np.count_nonzero(np.ptp(codes, axis=0))) < 2:
        causes.append("one latent alone varies" if varying else "no latent varies")
    if len(names) == 1:
        causes.append("there is one factor")
    for part, sample in ("training", fitted.train), ("test", fitted.test):
        if constant := [short(name) for name in names[~sample.varies]]:
            causes.append(f"the {part} rows show no two values of {some(constant, 4)}")
    if len(names) and not np.isfinite(fitted.train.labels.values).all(axis=1).any():
        causes.append("no training row has every label")
    if not len(fitted.fresh_test.codes):
        causes.append("every test row is a copy of a training row")
    return f"undefined where {' and '.join(causes)}" if causes else "undefined on these rows"


USUAL_SPREAD = (0.2, 10)
"""The standard deviations for which the scores were designed, which is about a VAE's."""
FAR = 10
"""A mean is far from zero, and one spread from another, from this ratio."""
HOLDS = 0.1
"""The share of a factor's entropy from which its best latent is known to matter."""

_BY_UNITS = ("sap", "irs", "*_vae", "infomec/[mc]*", "unsupervised/wasserstein*")
_BY_SUBJECTS = ("worst_group/*", "*accuracy/*", "dci/*", "probe/r2*", "explicitness", "sap")
_BY_FEW_ROWS = ("dci/*", "entanglement*", "mig", "sap", "modularity", "irs", "infomec/*")


def find_hazards(fitted: Fitted) -> dict[str, tuple[str, ...]]:
    """From each cause for doubt in these codes, with its remedy, to the keys that it moves."""
    codes, found = fitted.train.codes, dict[str, tuple[str, ...]]()
    spreads = codes.std(axis=0)
    if (widest := spreads.max()) > 0:
        varying = spreads > 0
        least = spreads[varying].min()
        if widest > FAR * least:  # Only then does it matter which latents lead.
            least = spreads[_leading(fitted)].min(initial=widest)
        offset = np.abs(np.median(codes[:, varying], axis=0)).max()
        usual = USUAL_SPREAD[0] <= widest <= USUAL_SPREAD[1] and widest <= FAR * least
        if not usual or offset > FAR * max(widest, 1):
            found["the latents' units are uneven or unusual (standardise them)"] = _BY_UNITS
    trained, tested = fitted.train.labels.subjects, fitted.test.labels.subjects
    if trained is not None and tested is not None and (both := len({*trained} & {*tested})):
        cause = f"{both:,} subjects are in training too, so accuracies are not for new subjects"
        found[cause] = _BY_SUBJECTS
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
