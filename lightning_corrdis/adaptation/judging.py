"""The verdict after a map, which neither the map's own rows nor wrong labels may flatter."""

from dataclasses import replace

import numpy as np

from lightning_corrdis.adaptation.base import CodeMap, folds, largest_correlation, target_columns
from lightning_corrdis.evaluation.core import Evaluation, Sample
from lightning_corrdis.evaluation.shortcuts import RANGES
from lightning_corrdis.factors.joint import Pair, cells
from lightning_corrdis.factors.labels import Groups
from lightning_corrdis.io.record import Scores
from lightning_corrdis.metrics import last_layer
from lightning_corrdis.metrics.checks import MAX_CLASSES
from lightning_corrdis.metrics.leak import PairLeak, score_leak
from lightning_corrdis.metrics.readout import Frame
from lightning_corrdis.schema import LARGEST
from lightning_corrdis.streams import Stream


def without(evaluation: Evaluation, taught: Sample) -> Evaluation:
    """The evaluation less the training rows that taught a map, and the others of their subjects."""
    if (other := evaluation.on_independent) and (fewer := without(other, taught)) is not other:
        evaluation = replace(evaluation, independent=fewer)
    train = evaluation.train
    seen = np.isin(np.asarray(train.rows), np.asarray(taught.rows))
    if train.labels.subjects is not None:
        seen |= np.isin(train.labels.subjects, np.asarray(taught.labels.subjects))
    return replace(evaluation, train=train.take(~seen)) if seen.any() else evaluation


def still_read(unseen: Evaluation) -> Scores:
    """What a fresh probe reads of the pair's second factor, beside chance.

    It is cross-validated on rows that the map did not see. Every group weighs the same in its fit
    and in its accuracy, so that the first factor is no help.
    """
    rows = unseen.train.joined(unseen.probed).distinct.labelled(unseen.pairs[0])
    if not rows.varies.all():
        return {}
    labels, name = rows.labels, rows.labels.names[1]
    both = [Groups.of(labels, f, MAX_CLASSES, RANGES)(labels.values[:, f]) for f in (0, 1)]
    classes, truth = np.unique(both[1], return_inverse=True)
    groups, inputs = cells(np.column_stack(both)), Frame.of(rows.codes)(rows.codes)
    taught = last_layer.Rows(inputs, truth, groups, groups < 0, len(classes))
    dealt = folds(labels, groups, 3, Stream.BALANCING.rng(unseen.seed, 2))
    if len(np.unique(dealt)) < 2:
        return {}
    right, weights = np.empty(len(truth)), last_layer.balancing(groups)
    for out in np.unique(dealt)[:, None] == dealt:
        layer = last_layer.RECIPES["group_weights"][0](taught.take(~out))
        right[out] = taught.take(out).logits(layer).argmax(1) == truth[out]
    shares = np.zeros((both[0].max() + 1, len(classes)))
    np.add.at(shares, (both[0], truth), weights)
    return {
        f"fresh_probe/{name}": weights @ right,
        f"fresh_probe_chance/{name}": shares.max(1).sum(),
    }


def own_leak(fitted: CodeMap, rows: Sample, pair: Pair) -> PairLeak | None:
    """The leak of the very latents that a map wrote, whichever others hold the pair."""
    labels, directions = rows.labels, []
    for columns, own in zip(fitted.written, (pair, pair[::-1]), strict=True):
        scores = rows.codes[:, [*columns]]
        found = columns and score_leak(scores, labels.values, *own, **labels.options)
        if not found:
            return None
        directions.append(replace(found, latent=columns[found.latent]))
    count = int((known := labels.has(pair)).sum())
    units = count if labels.subjects is None else len(np.unique(labels.subjects[known]))
    return PairLeak(
        pair, (*directions,), fitted.written, held=(True, True), rows=count, units=units
    )


def doubted(found: PairLeak, fitted: CodeMap, rows: Sample) -> PairLeak:
    """The same leak, or an undecided one if only wrong labels may make it look separate.

    Let standardised labels have the correlation r, and errors with the variances s and t. A latent
    that follows the first label alone has a true leak of r·s / (1 - t - r²) · √((1 - t) / (1 - s)).
    An error is at most the share of its label that the map's latents do not predict.
    """
    if rows.labels.exact or found.verdict != "separate" or not all(fitted.written):
        return found
    rows, written = rows.labelled(found.pair), [*fitted.written[0], *fitted.written[1]]
    inputs = np.c_[rows.codes[:, written], np.ones(len(rows.codes))]
    both = [target_columns(rows.labels, factor) for factor in (0, 1)]
    errors = [
        (y - inputs @ np.linalg.lstsq(inputs, y)[0]).var(0).sum() / y.var(0).sum() for y in both
    ]
    r, directions = largest_correlation(*both), []
    for each in found.directions:
        s, t = errors if each.target == found.pair[0] else errors[::-1]
        hidden = r * s * np.sqrt(1 - t) / max((1 - t - r**2) * np.sqrt(1 - s), 1e-9)
        high = min(each.high + float(hidden) * (each.latent in written), LARGEST)
        directions.append(replace(each, high=high))
    widened = replace(found, directions=tuple(directions))
    return found if widened.verdict == "separate" else widened
