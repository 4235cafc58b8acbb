"""One evaluation that every score shares: one set of codes, and one set of trees on them."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from lightning_corrdis import metrics
from lightning_corrdis.arrays import Array, FloatArray, IntArray
from lightning_corrdis.factors.dependence import cramers_v, likelihood_gap
from lightning_corrdis.factors.joint import Pair
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.io.record import Record, Scores
from lightning_corrdis.streams import Stream

Backend = Literal["xgboost", "sklearn"]
Group = Literal[
    "disentanglement", "entanglement", "fairness", "unsupervised", "standard", "intervention"
]
GROUPS: tuple[Group, ...] = Group.__args__  # type: ignore[attr-defined]


@dataclass(frozen=True, eq=False)
class Sample:
    """Codes (rows, latents) with their labels, and their row numbers if they are a source's."""

    codes: FloatArray
    labels: Labels
    rows: IntArray | None = None


@dataclass(frozen=True, eq=False)
class Interventions:
    """The means to set one factor at will and see the code.

    Attributes:
        sample: Draws factor values (count, factors) from the scored distribution.
        represent: The codes (rows, latents) of any factor values (rows, factors).
        sizes: How many values each factor has.
    """

    sample: Callable[[int, np.random.Generator], IntArray]
    represent: Callable[[IntArray], FloatArray]
    sizes: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Codes under one distribution of factors. Each score is computed once, when first read.

    The properties named in `GROUPS` give scores by key, and `record` collects them.

    Attributes:
        train: The rows that anything fitted or counted uses.
        test: The rows that accuracies come from.
        pairs: The correlated pairs of factors.
        backend: What builds the trees.
        seed: Seeds the trees and the metrics that intervene.
        interventions: The means to intervene, or the reason why there are none.
        independent: The same model on independent factors, or the reason why that cannot be had;
            `None` if these rows are independent already.
    """

    train: Sample
    test: Sample
    pairs: tuple[Pair, ...] = ()
    backend: Backend = "xgboost"
    seed: int = 0
    interventions: Interventions | str = "a table of codes allows no intervention"
    independent: "Evaluation | str | None" = "a table of codes has only its own rows"

    @property
    def names(self) -> tuple[str, ...]:
        """The factors."""
        return self.train.labels.names

    @cached_property
    def trees(self) -> metrics.Trees:
        """For each factor, the gradient-boosted trees that predict it from the codes."""
        return metrics.fit_trees(
            *self._train, continuous=self._continuous, backend=self.backend, seed=self.seed
        )

    @cached_property
    def accuracy(self) -> FloatArray:
        """The trees' test accuracy for each factor; R² for a continuous one."""
        return self.trees.accuracy(*self._test)

    @cached_property
    def information(self) -> FloatArray:
        """Mutual information (latents, factors), in nats."""
        return metrics.mutual_information(*self._train, continuous=self._continuous)

    @cached_property
    def classes(self) -> IntArray:
        """The training rows' factors as class indices, a continuous one in 20 bins."""
        values = self.train.labels.values
        return np.where(self._continuous, metrics.discretize(values), values).astype(np.int64)

    @cached_property
    def association(self) -> FloatArray:
        """Cramér's V (factors, factors) of the training rows, which needs no order."""
        matrix = np.eye(len(self.names))
        for pair in itertools.combinations(range(len(matrix)), 2):
            matrix[pair] = matrix[pair[::-1]] = cramers_v(*self.classes[:, pair].T)
        return matrix

    @cached_property
    def baselines(self) -> FloatArray:
        """`accuracy` (factor, other) from another factor's true value; chance on the diagonal."""
        train, test = self.train.labels.values.T, self.test.labels.values.T
        matrix = np.empty((len(train), len(train)))
        for factor, other in np.ndindex(matrix.shape):
            known = [part[other] * (factor != other) for part in (train, test)]
            groups = _groups(*known) if self._continuous[other] else [k.astype(int) for k in known]
            if self._continuous[factor]:
                matrix[factor, other] = _explained(train[factor], test[factor], known, groups)
            else:
                matrix[factor, other] = _guessed(train[factor], test[factor], groups)
        return matrix

    @cached_property
    def bias(self) -> FloatArray:
        """Unfairness (target, sensitive), or demographic parity without interventions."""
        if isinstance(world := self.interventions, str):
            return metrics.demographic_parity(self.trees, *self._test, continuous=self._continuous)
        return metrics.unfairness(
            self.trees, world.sample, world.represent, world.sizes, Stream.UNFAIRNESS.rng(self.seed)
        )

    @cached_property
    def disentanglement(self) -> Scores:
        """DCI, MIG, and each factor's accuracy."""
        importance = self.trees.importance
        entropy = metrics.entropy(self.train.labels.values, continuous=self._continuous)
        accuracies = {f"accuracy/{n}": a for n, a in zip(self.names, self.accuracy, strict=True)}
        return accuracies | self._and_on_pair(
            lambda columns: {
                "dci/disentanglement": metrics.disentanglement(importance[:, columns]),
                "dci/completeness": metrics.completeness(importance[:, columns]),
                "dci/informativeness": float(self.accuracy[columns].mean()),
                "mig": metrics.mig(self.information[:, columns], entropy[columns]),
            }
        )

    @cached_property
    def entanglement(self) -> Scores:
        """Pairwise entanglement of the correlated pairs, and the median of all other pairs."""
        scores = {}
        for key, matrix in ("", self.trees.importance), ("_mi", self.information):
            pairwise = metrics.pairwise_entanglement(matrix)
            scores[f"entanglement{key}/median_other"] = metrics.median_other(pairwise, self.pairs)
            if self.pairs:
                scores[f"entanglement{key}/pair"] = metrics.pair_score(pairwise, self.pairs)
        return scores

    @cached_property
    def fairness(self) -> Scores:
        """Unfairness, or demographic parity under its own key."""
        scores = {f"{self._bias_key}/mean": metrics.off_diagonal_mean(self.bias)}
        if self.pairs:
            scores[f"{self._bias_key}/pair"] = metrics.pair_score(self.bias, self.pairs)
        return scores

    @cached_property
    def unsupervised(self) -> Scores:
        """The scores that need no labels."""
        codes = self.train.codes
        return {
            "unsupervised/total_correlation": metrics.total_correlation(codes),
            "unsupervised/wasserstein": metrics.wasserstein_correlation(codes),
            "unsupervised/wasserstein_norm": metrics.wasserstein_correlation(codes, normalize=True),
            "unsupervised/mutual_information": metrics.latent_information(codes),
        }

    @cached_property
    def standard(self) -> Scores:
        """SAP, modularity, explicitness and IRS."""
        codes, factors = self._train
        sap = metrics.sap_matrix(*self._train, *self._test, continuous=self._continuous)
        explicitness = metrics.explicitness(*self._train, *self._test, continuous=self._continuous)
        return self._and_on_pair(
            lambda columns: {
                "sap": metrics.sap(sap[:, columns]),
                "modularity": metrics.modularity(self.information[:, columns]),
                "explicitness": _mean_of_defined(explicitness[columns]),
                "irs": metrics.irs(codes, factors[:, columns]),
            }
        )

    @cached_property
    def intervention(self) -> Scores:
        """The BetaVAE and FactorVAE scores, from as many groups as there are rows."""
        if isinstance(world := self.interventions, str):
            return {}
        sizes = {"train_groups": len(self.train.codes), "test_groups": len(self.test.codes)}
        scorers = {"beta_vae": metrics.beta_vae_score, "factor_vae": metrics.factor_vae_score}
        return self._and_on_pair(
            lambda columns: {
                key: score(
                    world.sample,
                    world.represent,
                    Stream.INTERVENTIONS.rng(self.seed),
                    columns=columns,
                    **sizes,
                )
                for key, score in scorers.items()
            }
        )

    def record(self, groups: Sequence[Group] = GROUPS) -> Record:
        """The scores of `groups` on both distributions, with their matrices and protocol."""
        record = Record(self.protocol, list(self.names))
        if self.names:
            record.matrices["correlation"] = self.train.labels.pearson()
            record.matrices["cramers_v"] = self.association
        if self.pairs:
            r = np.mean([record.matrices["correlation"][pair] for pair in self.pairs])
            v = metrics.pair_score(self.association, self.pairs)
            gap = likelihood_gap(self.classes[:, self._pair_columns])
            record.add({"pearson_r": float(r), "cramers_v": v, "likelihood_gap": gap}, "data/")
        for group in groups:
            self.add_to(record, group)
        return record

    def add_to(self, record: Record, group: Group) -> None:
        """Add one group's scores on both distributions, or the reason for their absence."""
        if not self.names and group != "unsupervised":
            record.skip("supervised scores", "the data have no labels")
            return
        record.add(getattr(self, group))
        record.matrices |= self._matrices(group)
        if isinstance(self.independent, str):
            record.skip("independent/*", self.independent)
        elif self.names:
            record.add(getattr(self.independent or self, group), "independent/")
        missing = {"fairness": "unfairness/*", "intervention": "beta_vae, factor_vae"}
        if isinstance(self.interventions, str) and group in missing:
            record.skip(missing[group], self.interventions)

    def mapped(self, transform: Callable[[FloatArray], FloatArray]) -> "Evaluation":
        """The evaluation of the same rows once `transform` has been applied to every code."""
        world, other = self.interventions, self.independent
        if not isinstance(world, str):
            represent = world.represent
            world = replace(world, represent=lambda factors: transform(represent(factors)))
        return replace(
            self,
            train=replace(self.train, codes=transform(self.train.codes)),
            test=replace(self.test, codes=transform(self.test.codes)),
            interventions=world,
            independent=other.mapped(transform) if isinstance(other, Evaluation) else other,
        )

    @property
    def protocol(self) -> dict[str, Any]:
        """How these scores are made."""
        pairs = [[self.names[factor] for factor in pair] for pair in self.pairs]
        return {
            "pair": pairs[0] if len(pairs) == 1 else pairs or None,
            "kernel": None,
            "sigma": None,
            "train_rows": len(self.train.codes),
            "test_rows": len(self.test.codes),
            "trees": self.backend,
            "seed": self.seed,
            "continuous": [n for n, c in zip(self.names, self._continuous, strict=True) if c],
        }

    def _matrices(self, group: Group) -> dict[str, Array]:
        if group == "disentanglement":
            return {"importance": self.trees.importance, "mutual_information": self.information}
        if group == "entanglement":
            return {"entanglement": metrics.pairwise_entanglement(self.trees.importance)}
        return {self._bias_key: self.bias} if group == "fairness" else {}

    def _and_on_pair(self, score: Callable[[list[int]], Scores]) -> Scores:
        """`score` of all factors, and under `pair/` of the correlated ones alone."""
        on_pair = score(self._pair_columns) if self.pairs else {}
        return score(list(range(len(self.names)))) | {f"pair/{k}": v for k, v in on_pair.items()}

    @property
    def _pair_columns(self) -> list[int]:
        return sorted({factor for pair in self.pairs for factor in pair})

    @property
    def _bias_key(self) -> str:
        return "parity" if isinstance(self.interventions, str) else "unfairness"

    @property
    def _continuous(self) -> tuple[bool, ...]:
        return self.train.labels.continuous

    @property
    def _train(self) -> tuple[FloatArray, FloatArray]:
        return self.train.codes, self.train.labels.values

    @property
    def _test(self) -> tuple[FloatArray, FloatArray]:
        return self.test.codes, self.test.labels.values


def _mean_of_defined(values: FloatArray) -> float:
    defined = values[np.isfinite(values)]
    return float(defined.mean()) if len(defined) else float("nan")


def _groups(train: FloatArray, test: FloatArray) -> list[IntArray]:
    """Cut a continuous factor's training and test values at √rows quantiles."""
    edges = np.sort(train)[:: math.isqrt(len(train))][1:]
    return [np.digitize(train, edges), np.digitize(test, edges)]


def _guessed(train: FloatArray, test: FloatArray, groups: list[IntArray]) -> float:
    """The test accuracy of each group's commonest class."""
    votes = np.zeros((max(map(np.max, groups)) + 1, int(train.max()) + 1))
    np.add.at(votes, (groups[0], train.astype(int)), 1)
    # Overall shares settle ties, and groups that training lacks.
    commonest = (votes + votes.sum(axis=0) / (len(train) + 1)).argmax(axis=1)
    return float(np.mean(commonest[groups[1]] == test))


def _explained(
    train: FloatArray, test: FloatArray, known: list[FloatArray], groups: list[IntArray]
) -> float:
    """The test R² of a line through the `known` values, plus each group's mean residual."""
    centred = [part - known[0].mean() for part in known]
    slope = centred[0] @ (train - train.mean()) / (centred[0] @ centred[0] or 1)
    line = [train.mean() + slope * part for part in centred]
    rows = np.bincount(groups[0], minlength=groups[1].max() + 1)
    offsets = np.bincount(groups[0], train - line[0], len(rows)) / rows.clip(1)
    return float(1 - np.mean((line[1] + offsets[groups[1]] - test) ** 2) / (test.var() or 1))
