"""What the metrics share: one set of codes, and what is fitted to it or counted on it."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from lightning_corrdis import metrics
from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.errors import TooCostlyError
from lightning_corrdis.evaluation.baselines import baselines
from lightning_corrdis.evaluation.judgement import Judgement, View, judge
from lightning_corrdis.evaluation.sample import MANY_COPIES, Interventions, Sample, Unavailable
from lightning_corrdis.evaluation.shortcuts import Classifier, urgency
from lightning_corrdis.factors.joint import Pair, cramers_v
from lightning_corrdis.io.record import Scores
from lightning_corrdis.metrics.probe import fit_probe
from lightning_corrdis.metrics.readout import WIDE, Angle
from lightning_corrdis.schema import Shortcut

Backend = Literal["xgboost", "sklearn"]

USUAL_LATENTS, USUAL_OUTPUTS = 64, 200
"""Up to these sizes, which cover the benchmarks and their VAEs, no score is too costly."""
MOST_PAIRS = 1_000
"""Past so many, only the named pairs and the most correlated others are judged."""
MOST_TARGETS = 12
"""Up to so many factors, each gets a classifier even where none is named."""

_NO_INTERVENTIONS = Unavailable("a table of codes allows no intervention")
_NO_OTHER_ROWS = Unavailable("a table of codes has only its own rows")


@dataclass(frozen=True, eq=False)
class Fitted:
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
        trained: The same model under its training distribution, if these rows follow another.
        target: The factor whose classifier is searched for shortcuts.
    """

    train: Sample
    test: Sample
    pairs: tuple[Pair, ...] = ()
    backend: Backend = "xgboost"
    seed: int = 0
    interventions: Interventions | Unavailable = _NO_INTERVENTIONS
    independent: "Self | Unavailable | None" = _NO_OTHER_ROWS
    validation: Sample | None = None
    limit_cost: bool = False
    view: View = "auto"
    trained: "Self | None" = None
    target: int | None = None

    @property
    def frozen(self) -> Self:
        """Whose read-outs give the accuracies. One that is fitted anew would hide a shift."""
        return self.trained or self

    @property
    def names(self) -> tuple[str, ...]:
        """The factors."""
        return self.train.labels.names

    @property
    def continuous(self) -> tuple[bool, ...]:
        """For each factor, whether it is continuous."""
        return self.train.labels.continuous

    @property
    def on_independent(self) -> Self | None:
        """`independent`, if there are such rows."""
        return None if isinstance(self.independent, Unavailable) else self.independent

    @property
    def in_question(self) -> tuple[Pair, ...]:
        """The named pairs, the target with its worst shortcut, or the only pair that there is."""
        if not self.pairs and self.target is not None and self.shortcuts:
            return ((self.target, self.names.index(self.shortcuts[0]["attribute"])),)
        return self.pairs or (((0, 1),) if len(self.names) == 2 else ())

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
    def probed(self) -> Sample:
        """The test rows, with those of independent factors, where the rare combinations are."""
        other = self.on_independent
        return (self.fresh_test.joined(other.test) if other else self.fresh_test).distinct

    def classifier(self, factor: int) -> Classifier | None:
        """The linear probe of a factor, if it varies in the training rows and in the test rows."""
        train, test = self.frozen.train, self.probed
        if factor not in self._classifiers and train.varies[factor] and test.varies[factor]:
            self.afford(len(train.labels.classes[factor] or "?"), by_latent=False)
            known = train.labelled([factor])
            probe = fit_probe(known.codes, known.labels.values[:, 0], self.continuous[factor])
            tested = test if (has := test.labels.has([factor])).all() else test.take(has)
            self._classifiers[factor] = Classifier(probe, factor, train, tested, self.validation)
        return self._classifiers.get(factor)

    @cached_property
    def shortcuts(self) -> list[Shortcut]:
        """What the target's classifier leans on; without one, any classifier of a wide code."""
        factors = range(len(self.names))
        if self.target is not None:
            asked = {self.target: [other for other in factors if other != self.target]}
        elif len(factors) < 2 or not (self.train.codes.shape[1] >= WIDE or self.judgement.wide):
            return []
        elif self.pairs or len(factors) > MOST_TARGETS:
            first, second = self.pairs[0] if self.pairs else self.most_correlated
            asked = {first: [second], second: [first]}
        else:
            asked = {own: [other for other in factors if other != own] for own in factors}
        found, tries = [], sum(map(len, asked.values()))
        for target, attributes in asked.items():
            with suppress(TooCostlyError):
                if classifier := self.classifier(target):
                    found += classifier.shortcuts(attributes, tries)
        if self.target is not None:
            return found
        return sorted(filter(self._is_worth_asking, found), key=urgency)

    @property
    def most_correlated(self) -> Pair:
        """The pair with the largest `association`."""
        pairs = itertools.combinations(range(len(self.names)), 2)
        return max(pairs, key=lambda pair: np.nan_to_num(self.association[pair]))

    @cached_property
    def trees(self) -> metrics.Trees:
        """For each factor, the gradient-boosted trees that predict it from the codes."""
        self.afford()
        latents = self.train.codes.shape[1]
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
        return baselines(self.frozen.train.labels, self.test.labels)

    @cached_property
    def judgement(self) -> Judgement:
        """The verdict on each pair, those in question first.

        It fits nothing that is used again, so it reads the training and the test rows together.
        """
        named = self.in_question
        every = itertools.combinations(range(len(self.names)), 2)
        others = [pair for pair in every if pair not in named and pair[::-1] not in named]
        if len(others) > MOST_PAIRS:
            others.sort(key=lambda pair: -np.nan_to_num(self.association[pair]))
        rows = self.train.joined(self.test).distinct
        judged = judge(rows, named, others[:MOST_PAIRS], self.view)
        for pair in [*named, *others] if len(self.names) <= MOST_TARGETS else named:
            if isinstance(found := judged.found[pair], Angle) and not found.confounded:
                both = zip(found.held, (pair, pair[::-1]), strict=True)
                held = tuple(held or self._is_read(*own) or held for held, own in both)
                judged.found[pair] = replace(found, held=held)
        return judged

    def accuracy_on(self, sample: Sample) -> FloatArray:
        """`accuracy` on other rows; NaN for a factor without labels there or in training."""
        scores = np.full(len(self.names), np.nan)
        for factor in np.flatnonzero((self.classes >= 0).any(axis=0)).tolist():
            if len((known := sample.labelled([factor])).codes):
                trees = self.frozen.trees.select([factor])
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

    def afford(self, outputs: int | None = None, by_latent: bool = True) -> None:
        """Raise `TooCostlyError` if costs are limited, and a model of this size takes minutes.

        The limit is 200 classes. For work that goes `by_latent` it falls eightfold with each
        doubling of the latents past 64, since ever less is learned from any single one.
        """
        latents, outputs = self.train.codes.shape[1], outputs or max(self.outputs, 1)
        width = max(latents / USUAL_LATENTS, 1) if by_latent else 1
        if self.limit_cost and outputs * width**3 > USUAL_OUTPUTS:
            size = f"{outputs:,} classes" if outputs > USUAL_OUTPUTS else f"{latents:,} latents"
            raise TooCostlyError(f"too slow for {size} (--force computes them)")

    def mapped(self, transform: Callable[[FloatArray], FloatArray]) -> Self:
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
            trained=self.trained and self.trained.mapped(transform),
            independent=other.mapped(transform) if other else self.independent,
        )

    def _is_worth_asking(self, entry: Shortcut) -> bool:
        """A factor that the code lacks can only be read through others, which is no news."""
        own, other = pair = self.names.index(entry["target"]), self.names.index(entry["attribute"])
        found = self.judgement.found.get(pair) or self.judgement.found[other, own]
        return pair in self.pairs or bool(found.held[found.pair.index(own)])

    def _is_read(self, factor: int, partner: int) -> bool:
        """Whether a probe reads it on unseen rows, beyond its partner and its closest tie."""
        ties = np.where(np.arange(len(self.names)) == factor, -1, self.association[factor])
        with suppress(TooCostlyError):
            if found := self.classifier(factor):
                return found.reads_beyond([*{partner, int(np.nanargmax(ties))} - {factor}])
        return False

    @cached_property
    def _classifiers(self) -> dict[int, Classifier]:
        return {}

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
