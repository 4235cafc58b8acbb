"""scikit-learn's default gradient boosting, with XGBoost choosing the splits."""

import json
from dataclasses import dataclass

import numpy as np

from lightning_corrdis.arrays import Array, FloatArray
from lightning_corrdis.metrics.cuts import choose_cuts

ROUNDS, RATE, DEPTH = 100, 0.1, 3
SPLITS, LEAVES = 2**DEPTH - 1, 2**DEPTH


@dataclass(frozen=True, eq=False)
class Ensemble:
    start: FloatArray
    latents: Array
    thresholds: FloatArray
    values: FloatArray
    continuous: bool
    feature_importances_: FloatArray

    def predict(self, codes: FloatArray) -> Array:
        columns = np.ascontiguousarray(codes.T, dtype=np.float32)
        scores = np.repeat(self.start[:, None], len(codes), axis=1)
        for latents, thresholds, values in zip(self.latents, self.thresholds, self.values):
            scores += values.take(_leaves(columns, latents, thresholds))
        if self.continuous:
            return scores[0]
        return scores.argmax(0) if len(scores) > 1 else (scores[0] >= 0).astype(int)


def boost(codes: FloatArray, targets: Array, continuous: bool) -> Ensemble:
    import xgboost

    columns = np.ascontiguousarray(codes.T, dtype=np.float32)
    cuts = [choose_cuts(column, targets, continuous) for column in columns]
    binned = np.array([c.searchsorted(x) for c, x in zip(cuts, columns)], dtype=np.uint16)
    table = np.full((len(cuts), max(map(len, cuts)) + 1), np.inf, np.float32)
    for row, c in zip(table, cuts):
        row[: len(c)] = c
    scale = 1.0
    if continuous:
        scale = targets.std()
        truth = ((targets - targets.mean()) / scale)[None].astype(np.float32)
        start = np.zeros(1)
    else:
        truth = (targets == np.arange(targets.max() + 1)[:, None]).astype(np.float32)
        start = np.log(truth.mean(1, dtype=np.float64))
        if len(truth) == 2:
            truth, start = truth[1:], start[1:] - start[:1]
    k = len(truth)
    bins = max(2, table.shape[1])
    data = xgboost.QuantileDMatrix(binned.T, max_bin=bins, nthread=1)
    booster = xgboost.Booster(
        {
            "max_depth": DEPTH,
            "lambda": 0,
            "nthread": 1,
            "max_bin": bins,
            "num_target": k,
            "tree_method": "hist",
            "base_score": 0.0,
        },
        [data],
    )
    scores = np.repeat(start[:, None], len(codes), axis=1).astype(np.float32)
    ones = np.ones_like(truth)
    latents = np.zeros((ROUNDS, k, SPLITS), int)
    edges = np.full((ROUNDS, k, SPLITS), table.shape[1] - 1, np.uint16)
    values = np.zeros((ROUNDS, k, LEAVES), np.float32)
    gains = np.zeros(len(columns))
    for step in range(ROUNDS):
        if continuous:
            mean, curvature = scores, ones
        else:
            if k == 1:
                mean = 1 / (1 + np.exp(-scores.clip(min=-80)))
            else:
                mean = np.exp(scores - scores.max(0))
                mean /= mean.sum(0)
            curvature = mean * (1 - mean)
        residual = truth - mean
        booster.boost(data, step, grad=residual.T, hess=ones.T)
        model = json.loads(booster[step : step + 1].save_raw("json"))
        for t, tree in enumerate(model["learner"]["gradient_booster"]["model"]["trees"]):
            place = {0: 0}
            for node, left in enumerate(tree["left_children"]):
                if left >= 0:
                    at = place[node]
                    place[left], place[tree["right_children"][node]] = 2 * at + 1, 2 * at + 2
                    latents[step, t, at] = tree["split_indices"][node]
                    edges[step, t, at] = tree["split_conditions"][node] - 1
                    gains[tree["split_indices"][node]] += tree["loss_changes"][node]
        leaves = _leaves(binned, latents[step], edges[step])
        top = np.bincount(leaves.ravel(), residual.ravel(), k * LEAVES)
        bottom = np.bincount(leaves.ravel(), curvature.ravel(), k * LEAVES)
        newton = top / np.where(bottom > 0, bottom, np.inf) * ((k - 1) / k if k > 1 else 1)
        values[step] = (RATE * newton).clip(-1e30, 1e30).reshape(k, LEAVES)
        scores += values[step].take(leaves)
    if continuous:
        start = start + targets.mean()
    return Ensemble(
        start,
        latents,
        table[latents, edges],
        values * np.float64(scale),
        continuous,
        gains / (gains.sum() or 1),
    )


def _leaves(columns: Array, latents: Array, thresholds: Array) -> Array:
    right = columns[latents] > thresholds[..., None]
    first = right[:, 0]
    second = (first & right[:, 2]) | (~first & right[:, 1])
    low = (second & right[:, 4]) | (~second & right[:, 3])
    high = (second & right[:, 6]) | (~second & right[:, 5])
    third = (first & high) | (~first & low)
    leaf = first.view(np.uint8) * 4 + second.view(np.uint8) * 2 + third.view(np.uint8)
    return leaf + LEAVES * np.arange(len(latents))[:, None]
