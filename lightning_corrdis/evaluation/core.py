"""One evaluation that every metric shares: one set of codes, and one set of trees on them."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from lightning_corrdis import metrics
from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation import held, recording
from lightning_corrdis.evaluation.groups import GROUPS, Group, find_metric, find_metrics
from lightning_corrdis.evaluation.hazards import Hazard, find_hazards
from lightning_corrdis.evaluation.judgement import View
from lightning_corrdis.evaluation.metric import EMBEDDING, Findings, Metric, TooCostlyError
from lightning_corrdis.evaluation.sample import MANY_COPIES, Interventions, Sample, Unavailable
from lightning_corrdis.factors.dependence import cramers_v
from lightning_corrdis.factors.joint import Pair
from lightning_corrdis.io.record import Record, Scores

__all__ = ["GROUPS", "Backend", "Evaluation", "Group", "Interventions", "Sample", "Unavailable"]

Backend = Literal["xgboost", "sklearn"]

AFFORDABLE = 30
"""The seconds on one core, as estimated from sizes alone, past which `limit_cost` skips a score."""
BRIEF = 4
"""The same for a score that looks at an embedding's dimensions one by one."""
USUAL_LATENTS, USUAL_OUTPUTS = 64, 200
"""Up to these sizes, which cover the benchmarks and their VAEs, nothing is skipped."""

_NO_INTERVENTIONS = Unavailable("a table of codes allows no intervention")
_NO_OTHER_ROWS = Unavailable("a table of codes has only its own rows")


def _scores_of(group: str) -> Any:
    return property(lambda self: self.findings(group).scores, doc=f"The scores of `{group}`.")


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Codes under one distribution of factors. Everything is computed once, when first read.

    Attributes:
        train: The rows that anything fitted or counted uses.
        test: The rows that accuracies come from.
        pairs: The correlated pairs of factors.
        backend: What builds the trees.
        seed: Seeds the trees and the metrics that draw at random.
        interventions: The means to intervene.
        independent: The same model on independent factors; `None` if these rows are independent.
        validation: Rows that the user set aside, and that no score here reads.
        limit_cost: Whether to skip the scores that would take minutes.
        view: Whether verdicts look at single `latents` or at directions in a `wide` code; `auto`
            chooses by the code.
    """

    train: Sample
    test: Sample
    pairs: tuple[Pair, ...] = ()
    backend: Backend = "xgboost"
    seed: int = 0
    interventions: Interventions | Unavailable = _NO_INTERVENTIONS
    independent: "Evaluation | Unavailable | None" = _NO_OTHER_ROWS
    validation: Sample | None = None
    limit_cost: bool = False
    view: View = "latents"

    disentanglement = _scores_of("disentanglement")
    entanglement = _scores_of("entanglement")
    fairness = _scores_of("fairness")
    unsupervised = _scores_of("unsupervised")
    standard = _scores_of("standard")
    intervention = _scores_of("intervention")

    def __post_init__(self) -> None:
        for name in "interventions", "independent":
            if isinstance(reason := getattr(self, name), str):
                object.__setattr__(self, name, Unavailable(reason))

    @property
    def names(self) -> tuple[str, ...]:
        """The factors."""
        return self.train.labels.names

    @property
    def continuous(self) -> tuple[bool, ...]:
        """For each factor, whether it is continuous."""
        return self.train.labels.continuous

    @property
    def on_independent(self) -> "Evaluation | None":
        """`independent`, if that is an evaluation."""
        return self.independent if isinstance(self.independent, Evaluation) else None

    @property
    def pair_columns(self) -> list[int]:
        """The factors that belong to a pair."""
        return sorted({factor for pair in self.pairs for factor in pair})

    @cached_property
    def fresh_test(self) -> Sample:
        """The test rows, without those that are copies of training rows if these are many."""
        if self.train.rows is None or self.test.rows is None:
            return self.test
        seen = np.isin(self.test.rows, self.train.rows)
        return self.test.take(~seen) if seen.mean() > MANY_COPIES else self.test

    @cached_property
    def trees(self) -> metrics.Trees:
        """For each factor, the gradient-boosted trees that predict it from the codes."""
        rows, latents = self.train.codes.shape
        if self.backend == "xgboost":
            # Past the usual number of rows, the wait is one that the user chose.
            each = (latents + 10 + self.outputs / 20) * (min(rows, 10_000) + 3_000) * 4e-7
            self.afford(self.outputs * each, by_latent=True)
        models: dict[int, Any] = {}
        classes: dict[int, Any] = {}
        importance = np.empty((latents, len(self.names)))
        for factors, train in self._labelled:
            trees = metrics.fit_trees(
                train.codes,
                train.labels.values,
                continuous=train.labels.continuous,
                backend=self.backend,
                seed=self.seed,
            )
            models |= dict(zip(factors, trees.models, strict=True))
            classes |= dict(zip(factors, trees.classes, strict=True))
            importance[:, factors] = trees.importance
        order = range(len(self.names))
        return metrics.Trees(
            tuple(models[f] for f in order), tuple(classes[f] for f in order), importance
        )

    @cached_property
    def accuracy(self) -> FloatArray:
        """The trees' test accuracy for each factor; R² for a continuous one."""
        return self.accuracy_on(self.test)

    @cached_property
    def information(self) -> FloatArray:
        """Mutual information (latents, factors), in nats."""
        return self.by_factor(
            lambda train, _: metrics.mutual_information(
                train.codes, train.labels.values, continuous=train.labels.continuous
            )
        )

    @cached_property
    def entropy(self) -> FloatArray:
        """Each factor's entropy on the training rows, in nats."""
        return self.by_factor(
            lambda train, _: metrics.entropy(
                train.labels.values, continuous=train.labels.continuous
            )
        )

    @cached_property
    def classes(self) -> IntArray:
        """The training rows' factors as class indices: 20 bins if continuous, -1 if missing."""
        values = self.train.labels.values
        classes = np.full(values.shape, -1)
        for factor, column in enumerate(values.T):
            if len(known := column[labelled := np.isfinite(column)]):
                flag = self.continuous[factor]
                classes[labelled, factor] = metrics.discretize(known) if flag else known
        return classes

    @cached_property
    def outputs(self) -> int:
        """How many numbers a model of all factors predicts: one a class, or one for two or none."""
        counts = [len(classes or ()) for classes in self.train.labels.classes]
        return sum(count if count > 2 else 1 for count in counts)

    @cached_property
    def association(self) -> FloatArray:
        """Cramér's V (factors, factors) of the training rows, which needs no order."""
        matrix = np.eye(len(self.names))
        for pair in itertools.combinations(range(len(matrix)), 2):
            known = self.labelled_classes(pair)
            matrix[pair] = matrix[pair[::-1]] = cramers_v(*known.T) if len(known) else np.nan
        return matrix

    @cached_property
    def baselines(self) -> FloatArray:
        """`accuracy` (factor, other) from another factor's true value; chance on the diagonal."""
        return held.baselines(self.train.labels, self.fresh_test.labels)

    @property
    def bias(self) -> FloatArray:
        """Unfairness (target, sensitive), or demographic parity without interventions."""
        return self.findings("fairness").details

    @cached_property
    def hazards(self) -> dict[Hazard, str]:
        """What in these codes moves some scores by their definition, each in words."""
        return find_hazards(self)

    @property
    def protocol(self) -> dict[str, Any]:
        """How these scores are made."""
        return recording.protocol(self)

    def accuracy_on(self, sample: Sample) -> FloatArray:
        """`accuracy` on other rows; NaN for a factor without labels there or in training."""
        scores = np.full(len(self.names), np.nan)
        for factor in np.flatnonzero((self.classes >= 0).any(axis=0)).tolist():
            if len((known := sample.labelled([factor])).codes):
                trees = self.trees.select([factor])
                scores[factor] = trees.accuracy(known.codes, known.labels.values)[0]
        return scores

    def by_factor(
        self, score: Callable[[Sample, Sample], FloatArray], test: Sample | None = None
    ) -> FloatArray:
        """`score(train, test)`, whose last axis is factors, on the rows that have their labels.

        It is called once for each set of factors that are labelled on the same rows. Its training
        rows are never empty, but its test rows may be.
        """
        test, order = test or self.test, [f for factors, _ in self._labelled for f in factors]
        parts = [score(train, test.labelled(factors)) for factors, train in self._labelled]
        return np.concatenate(parts, axis=-1)[..., np.argsort(order)]

    def labelled_classes(self, factors: Sequence[int]) -> IntArray:
        """`classes` of some factors, on the training rows that have all of their labels."""
        classes = self.classes[:, list(factors)]
        return classes[(classes >= 0).all(axis=1)]

    def and_on_pair(self, score: Callable[[list[int]], Scores]) -> Scores:
        """`score` of all factors' columns, and under `pair/` of the correlated ones alone."""
        on_pair = score(self.pair_columns) if self.pairs else {}
        return score(list(range(len(self.names)))) | {f"pair/{k}": v for k, v in on_pair.items()}

    def afford(self, seconds: float, by_latent: bool = False) -> None:
        """Raise `TooCostlyError` if costs are limited, and this much work is past the limit.

        Work that looks `by_latent` says little of an embedding, and so gets less time there.
        """
        latents = self.train.codes.shape[1]
        if self.limit_cost and by_latent and latents > EMBEDDING and seconds > BRIEF:
            raise TooCostlyError(
                f"too slow for {latents:,} latents, of which no single one is a factor "
                "(--force computes them)"
            )
        unusual = latents > USUAL_LATENTS or self.outputs > USUAL_OUTPUTS
        if self.limit_cost and unusual and seconds > AFFORDABLE:
            classes = sum(len(classes or ()) for classes in self.train.labels.classes)
            size = f"{latents:,} latents" + f" and {classes:,} classes" * (classes > 0)
            raise TooCostlyError(f"too slow for {size} (--force computes them)")

    def findings(self, group: Group) -> Findings:
        """What a metric finds on these rows."""
        metric = find_metric(group)
        if metric.name not in self._found or self._found[metric.name][0] != metric:
            try:
                found = metric.measure(self)
            except TooCostlyError as reason:
                found = Findings(skipped={metric.name: str(reason)})
            if not isinstance(found, Findings):
                raise CorrdisError(
                    f"the metric {metric.name} gave a {type(found).__name__}: return Findings, "
                    "or from a plain function a dict of scores"
                )
            self._found[metric.name] = metric, found
        return self._found[metric.name][1]

    def metrics_in(self, record: Record) -> list[Metric]:
        """The metrics that have added to a record of these rows, in that order."""
        known = {name: metric for name, (metric, _) in self._found.items()}
        return [known[name] for name in record.protocol.get("metrics", ()) if name in known]

    def record(self, groups: Sequence[Group] = GROUPS) -> Record:
        """The scores of `groups` on both distributions, with their matrices and protocol."""
        record = recording.describe_rows(self)
        for metric in find_metrics(groups):
            self.add_to(record, metric)
        return record

    def add_to(self, record: Record, group: Group) -> None:
        """Add one metric's findings on both distributions, or the reason for their absence."""
        recording.add_metric(self, record, find_metric(group))

    def mapped(self, transform: Callable[[FloatArray], FloatArray]) -> "Evaluation":
        """The evaluation of the same rows once `transform` has been applied to every code."""

        def moved(sample: Sample) -> Sample:
            return replace(sample, codes=transform(sample.codes))

        world, other = self.interventions, self.on_independent
        if isinstance(world, Interventions):
            represent = world.represent
            world = replace(world, represent=lambda factors: transform(represent(factors)))
        return replace(
            self,
            train=moved(self.train),
            test=moved(self.test),
            validation=self.validation and moved(self.validation),
            interventions=world,
            independent=other.mapped(transform) if other else self.independent,
        )

    @cached_property
    def _labelled(self) -> list[tuple[list[int], Sample]]:
        """The sets of factors that are labelled on the same rows, each with its training rows."""
        known = np.isfinite(np.concatenate([self.train.labels.values, self.test.labels.values]))
        sets: dict[bytes, list[int]] = {}
        for factor, rows in enumerate(known.T):
            sets.setdefault(rows.tobytes(), []).append(factor)
        # A factor without any label is scored as a constant one is.
        values = np.where((self.classes >= 0).any(axis=0), self.train.labels.values, 0.0)
        train = replace(self.train, labels=replace(self.train.labels, values=values))
        return [(factors, train.labelled(factors)) for factors in sets.values()]

    @cached_property
    def _found(self) -> dict[str, tuple[Metric, Findings]]:
        return {}
