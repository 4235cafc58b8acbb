"""The scores of disentanglement_lib, and the paper's pairwise entanglement, as records."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from lightning_corrdis import metrics
from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.evaluation.fitted import Fitted
from lightning_corrdis.evaluation.sample import Sample, Unavailable
from lightning_corrdis.io.record import Findings
from lightning_corrdis.streams import Stream
from lightning_corrdis.text.phrases import short, some

_BY_CHANCE = 0.1
"""The total correlation, in nats, that shuffled latents must have for a warning."""


def disentanglement(fitted: Fitted) -> Findings:
    """DCI, MIG, and each factor's accuracy."""
    found, information, entropy = Findings(), fitted.information, fitted.entropy
    with found.unless_costly("dci/*, accuracy/*"):
        importance, accuracy = fitted.trees.importance, fitted.accuracy
        keys = [f"accuracy/{name}" for name in fitted.names]
        found.matrices |= {"importance": importance, "baselines": fitted.baselines}
        found.scores |= dict(zip(keys, accuracy, strict=True))
        found.scores |= fitted.and_on_pair(
            lambda columns: {
                "dci/disentanglement": metrics.disentanglement(importance[:, columns]),
                "dci/completeness": metrics.completeness(importance[:, columns]),
                "dci/informativeness": float(accuracy[columns].mean()),
            }
        )
        if alone := np.flatnonzero(~fitted.test.varies).tolist():
            names = some([short(fitted.names[factor]) for factor in alone], 4)
            cause = f"the test rows show no two values of {names} (change the split)"
            found.warn(cause, [*(keys[factor] for factor in alone), "dci/informativeness"])
        if copies := len(fitted.test.codes) - len(fitted.fresh_test.codes):
            cause = f"{copies:,} test rows are copies of training rows"
            found.warn(cause, ["dci/informativeness", *keys])
    found.matrices["mutual_information"] = information
    found.scores |= fitted.and_on_pair(
        lambda columns: {"mig": metrics.mig(information[:, columns], entropy[columns])}
    )
    return found


def entanglement(fitted: Fitted) -> Findings:
    """How strongly two factors lean on the same latents (Träuble et al., 2021).

    It is high for a noisy code of correlated factors too, so it decides no verdict.
    """
    found = Findings()
    with found.unless_costly("entanglement/*"):
        found.matrices["entanglement"] = metrics.pairwise_entanglement(fitted.trees.importance)
    by_information = {"entanglement_mi": metrics.pairwise_entanglement(fitted.information)}
    for key, matrix in (found.matrices | by_information).items():
        found.scores[f"{key}/median_other"] = median = metrics.median_other(matrix, fitted.pairs)
        if math.isnan(median):
            found.skip(f"{key}/median_other", "there is no other pair of factors")
        if fitted.pairs:
            found.scores[f"{key}/pair"] = metrics.pair_score(matrix, fitted.pairs)
    return found


def fairness(fitted: Fitted) -> Findings:
    """Unfairness, or demographic parity where the data allow no intervention."""
    found, world, names = Findings(), fitted.interventions, fitted.names
    key = "parity" if isinstance(world, Unavailable) else "unfairness"
    with found.unless_costly(f"{key}/*"):
        if isinstance(world, Unavailable):
            found.skip("unfairness/*", world.reason)
            matrix = _parity(fitted.trees, fitted.test)
        else:
            means = world.sample, world.represent, world.sizes
            matrix = metrics.unfairness(fitted.trees, *means, Stream.UNFAIRNESS.rng(fitted.seed))
        found.matrices[key] = matrix
        found.scores[f"{key}/mean"] = _mean(matrix[~np.eye(len(matrix), dtype=bool)])
        ways = [way for pair in fitted.in_question for way in (pair, pair[::-1])]
        found.scores |= {f"{key}/{names[a]}/by/{names[b]}": matrix[a, b] for a, b in ways}
        if fitted.pairs:
            found.scores[f"{key}/pair"] = float(np.mean([matrix[way] for way in ways]))
    return found


def standard(fitted: Fitted) -> Findings:
    """SAP, explicitness, modularity and IRS."""
    found = Findings()

    def tested(score: Callable[..., FloatArray], *shape: int) -> FloatArray:
        def on(train: Sample, test: Sample) -> FloatArray:
            if not len(test.codes):
                return np.full((*shape, len(test.labels.names)), np.nan)
            arrays = train.codes, train.labels.values, test.codes, test.labels.values
            return score(*arrays, continuous=train.labels.continuous)

        return fitted.by_factor(on)

    with found.unless_costly("sap, explicitness"):
        fitted.afford()
        gaps = tested(metrics.sap_matrix, fitted.train.codes.shape[1])
        areas = tested(metrics.explicitness)
        found.scores |= fitted.and_on_pair(
            lambda columns: {"sap": _sap(gaps[:, columns]), "explicitness": _mean(areas[columns])}
        )
    found.scores |= fitted.and_on_pair(
        lambda columns: {
            "modularity": metrics.modularity(fitted.information[:, columns]),
            "irs": _irs(fitted.train.labelled(columns)),
        }
    )
    return found


def intervention(fitted: Fitted) -> Findings:
    """The BetaVAE and FactorVAE scores, from a group of rows for each training and test row."""
    if isinstance(world := fitted.interventions, Unavailable):
        return Findings(skipped={"beta_vae, factor_vae": world.reason})
    scorers = {"beta_vae": metrics.beta_vae_score, "factor_vae": metrics.factor_vae_score}
    return Findings(
        fitted.and_on_pair(
            lambda columns: {
                key: score(
                    world.sample,
                    world.represent,
                    Stream.INTERVENTIONS.rng(fitted.seed),
                    columns=columns,
                    train_groups=len(fitted.train.codes),
                    test_groups=len(fitted.test.codes),
                )
                for key, score in scorers.items()
            }
        )
    )


def unsupervised(fitted: Fitted) -> Findings:
    """How far the latents depend on one another, beside what chance alone would give."""
    found, codes, distinct = Findings(), fitted.train.codes, fitted.train.distinct.codes
    total, shuffled = "unsupervised/total_correlation", "unsupervised/total_correlation_shuffled"
    with found.unless_costly("unsupervised/*"):
        fitted.afford(outputs=1)
        found.scores = {
            total: metrics.total_correlation(codes),
            "unsupervised/wasserstein": metrics.wasserstein_correlation(codes),
            "unsupervised/wasserstein_norm": metrics.wasserstein_correlation(codes, normalize=True),
            "unsupervised/mutual_information": metrics.latent_information(codes),
        }
        if math.isinf(found.scores[total]):
            found.skip(f"{total}, {shuffled}", "a latent is a linear function of the others here")
            return found
        permuted = Stream.BASELINE.rng(fitted.seed).permuted(distinct, axis=0)
        if (chance := metrics.total_correlation(permuted)) > _BY_CHANCE:
            cause = f"chance alone gives so few rows a total correlation of {chance:.3g} nats"
            found.warn(cause, [*found.scores][:3])
        found.scores[shuffled] = chance
    return found


def _parity(trees: metrics.Trees, test: Sample) -> FloatArray:
    """Demographic parity, each entry on the test rows that have both labels; NaN without any."""
    if np.isfinite(test.labels.values).all():
        return metrics.demographic_parity(trees, test.codes, test.labels.values)
    matrix = np.where(np.eye(len(test.labels.names)), 0, np.nan)
    for pair in itertools.combinations(range(len(matrix)), 2):
        if len((known := test.labelled(pair)).codes):
            matrix[np.ix_(pair, pair)] = _parity(trees.select(pair), known)
    return matrix


def _sap(matrix: FloatArray) -> float:
    return metrics.sap(matrix) if np.isfinite(matrix).all() else math.nan


def _irs(sample: Sample) -> float:
    return metrics.irs(sample.codes, sample.labels.values) if len(sample.codes) else math.nan


def _mean(values: FloatArray) -> float:
    """The mean of the values that are defined."""
    defined = values[np.isfinite(values)]
    return float(defined.mean()) if len(defined) else math.nan
