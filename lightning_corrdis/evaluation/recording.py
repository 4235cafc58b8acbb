"""Put an evaluation's findings in a record, with a reason for each score that is absent."""

import itertools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.evaluation.metric import Findings, Metric
from lightning_corrdis.evaluation.sample import Unavailable
from lightning_corrdis.factors.dependence import likelihood_gap
from lightning_corrdis.io.record import Record, Scores
from lightning_corrdis.text.phrases import short, some

if TYPE_CHECKING:
    from lightning_corrdis.evaluation.core import Evaluation


def protocol(evaluation: "Evaluation") -> dict[str, Any]:
    """How an evaluation's scores are made."""
    names = evaluation.names
    pairs = [[names[factor] for factor in pair] for pair in evaluation.pairs]
    parts = {
        "train": evaluation.train,
        "validation": evaluation.validation,
        "test": evaluation.test,
    }
    samples = {part: sample for part, sample in parts.items() if sample}
    found = {
        "pair": pairs[0] if len(pairs) == 1 else pairs or None,
        "kernel": None,
        "sigma": None,
        **{f"{part}_rows": len(sample.codes) for part, sample in samples.items()},
        "distinct_rows": {part: len(sample.distinct.codes) for part, sample in samples.items()},
        "trees": evaluation.backend,
        "seed": evaluation.seed,
        "continuous": [n for n, c in zip(names, evaluation.continuous, strict=True) if c],
    }
    known = {part: np.isfinite(sample.labels.values) for part, sample in samples.items()}
    labelled = {
        name: {part: int(mask[:, factor].sum()) for part, mask in known.items()}
        for factor, name in enumerate(names)
        if not all(mask[:, factor].all() for mask in known.values())
    }
    return found | ({"labelled_rows": labelled} if labelled else {})


def describe_rows(evaluation: "Evaluation") -> Record:
    """A record of the protocol, and of how the factors depend on one another."""
    record, pairs = Record(evaluation.protocol, list(evaluation.names)), evaluation.pairs
    if evaluation.names:
        record.matrices["correlation"] = _correlation(evaluation)
        record.matrices["cramers_v"] = evaluation.association
    if pairs:
        r, v = (np.mean([matrix[pair] for pair in pairs]) for matrix in record.matrices.values())
        classes = evaluation.labelled_classes(evaluation.pair_columns)
        gap = likelihood_gap(classes) if len(classes) else math.nan
        record.add({"pearson_r": r, "cramers_v": v, "likelihood_gap": gap}, "data/")
        if not len(classes):
            record.skip("data/*", "no training row has all of the pair's labels")
        elif math.isnan(r):
            record.skip("data/pearson_r", "the classes of one of the pair have no order")
    elif len(evaluation.names) > 1:
        # Two factors get their leak and their probes whether they are named or not.
        keys = "*/pair" if len(evaluation.names) > 2 else "entanglement*/pair, parity/pair"
        record.skip(f"pair/*, {keys}, data/*", "no pair is named")
    return record


def add_metric(evaluation: "Evaluation", record: Record, metric: Metric) -> None:
    """Add a metric's findings, and under `independent/` its scores on independent factors."""
    if metric.needs_labels and not evaluation.names:
        record.skip("supervised scores", "the data have no labels")
        return
    found = _findings(evaluation, metric)
    record.note(metric.name, under="metrics")
    record.protocol |= found.protocol
    record.matrices |= found.matrices
    record.verdicts += [verdict for verdict in found.verdicts if verdict not in record.verdicts]
    for note in found.notes:
        record.note(note)
    _add_scores(evaluation, record, found.scores, found.skipped)
    warnings = list(found.warnings.items())
    if metric.moved_by:
        hazards = evaluation.hazards
        warnings += [
            (hazards[h], list(keys)) for h, keys in metric.moved_by.items() if h in hazards
        ]
    for cause, keys in warnings:
        record.warn(cause, [key for key in keys if key in record.scores])
    if isinstance(evaluation.independent, Unavailable):
        record.skip("independent/*", evaluation.independent.reason)
    elif evaluation.names:
        other = evaluation.independent or evaluation
        there = _findings(other, metric)
        new = {keys: why for keys, why in there.skipped.items() if keys not in found.skipped}
        _add_scores(other, record, there.scores, new, "independent/")


def _findings(evaluation: "Evaluation", metric: Metric) -> Findings:
    """A factor without training labels would pass for one that no latent holds or mixes."""
    found, blind = evaluation.findings(metric), np.isnan(evaluation.train.labels.values).all(axis=0)
    if not (metric.compares_factors and blind.any()):
        return found
    kept = {key: value for key, value in found.scores.items() if key.startswith("accuracy/")}
    names = some([short(name) for name in np.array(evaluation.names)[blind]], 4)
    lost = ", ".join(key for key in found.scores if key not in kept)
    reason = {lost: f"no training row has a label of {names}"} if lost else {}
    return Findings(kept, skipped=found.skipped | reason)


def _add_scores(
    evaluation: "Evaluation",
    record: Record,
    scores: Scores,
    skipped: dict[str, str],
    prefix: str = "",
) -> None:
    record.add(scores, prefix)
    for keys, reason in skipped.items():
        record.skip(", ".join(prefix + key for key in keys.split(", ")), reason)
    explained = {key for keys in skipped for key in keys.split(", ")}
    for key in scores.keys() - explained:
        # What is absent on both distributions is explained once.
        if prefix + key not in record.scores and (not prefix or key in record.scores):
            record.skip(prefix + key, _why_undefined(evaluation))
    record.protocol["skipped"] = dict(sorted(record.protocol.get("skipped", {}).items()))


def _why_undefined(evaluation: "Evaluation") -> str:
    """All that is degenerate in these rows, for a score whose metric gave no reason of its own."""
    codes, names = evaluation.train.codes, np.array(evaluation.names, str)
    causes = []
    if (varying := np.count_nonzero(np.ptp(codes, axis=0))) < 2:
        causes.append("one latent alone varies" if varying else "no latent varies")
    if len(names) == 1:
        causes.append("there is one factor")
    for part, sample in ("training", evaluation.train), ("test", evaluation.test):
        if constant := [short(name) for name in names[~sample.varies]]:
            causes.append(f"the {part} rows show no two values of {some(constant, 4)}")
    if len(names) and not np.isfinite(evaluation.train.labels.values).all(axis=1).any():
        causes.append("no training row has every label")
    if not len(evaluation.fresh_test.codes):
        causes.append("every test row is a copy of a training row")
    return f"undefined where {' and '.join(causes)}" if causes else "undefined on these rows"


def _correlation(evaluation: "Evaluation") -> FloatArray:
    """Pearson's r (factors, factors), each on the training rows that have both labels."""
    labels = evaluation.train.labels
    known = np.isfinite(labels.values)
    if known.all():
        return labels.pearson()
    matrix = np.full((known.shape[1],) * 2, np.nan)
    for pair in itertools.combinations_with_replacement(range(len(matrix)), 2):
        if len(rows := np.flatnonzero(known[:, pair].all(axis=1))):
            matrix[pair] = matrix[pair[::-1]] = labels[rows].pearson()[pair]
    return matrix
