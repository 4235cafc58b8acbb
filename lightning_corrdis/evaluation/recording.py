"""What a record says of the rows themselves, and of the scores that they leave undefined."""

import math
from typing import Any

import numpy as np

from lightning_corrdis.evaluation.fitted import Fitted
from lightning_corrdis.factors.dependence import likelihood_gap
from lightning_corrdis.io.record import Record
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
    found = {
        "pair": pairs[0] if len(pairs) == 1 else pairs or None,
        "kernel": None,
        "sigma": None,
        **{f"{part}_rows": len(sample.codes) for part, sample in samples.items()},
        "distinct_rows": {part: len(sample.distinct.codes) for part, sample in samples.items()},
        "trees": fitted.backend,
        "seed": fitted.seed,
        "continuous": [n for n, c in zip(names, fitted.continuous, strict=True) if c],
    }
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
        record.matrices["correlation"] = fitted.train.labels.pearson()
        record.matrices["cramers_v"] = fitted.association
    if pairs:
        r, v = (np.mean([matrix[pair] for pair in pairs]) for matrix in record.matrices.values())
        classes = fitted.labelled_classes(fitted.pair_columns)
        gap = likelihood_gap(classes) if len(classes) else math.nan
        record.add({"pearson_r": r, "cramers_v": v, "likelihood_gap": gap}, "data/")
        if not len(classes):
            record.skip("data/*", "no training row has all of the pair's labels")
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
