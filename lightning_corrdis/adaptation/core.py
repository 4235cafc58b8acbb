"""Draw labels, fit a map, and score the same rows before and after."""

import itertools
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lightning_corrdis import metrics
from lightning_corrdis.adaptation.balancing import Reweighter
from lightning_corrdis.adaptation.base import CodeMap, targets, turns
from lightning_corrdis.adaptation.judging import doubted, own_leak, without
from lightning_corrdis.adaptation.maps import (
    FEWEST_LABELS,
    MOST_LABELS,
    checked_budgets,
    fit_map,
    map_class,
)
from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.core import Backend, Evaluation, Sample
from lightning_corrdis.evaluation.judgement import judge
from lightning_corrdis.evaluation.pairs import entry
from lightning_corrdis.evaluation.probes import ProbeReport, probed_rows
from lightning_corrdis.factors.joint import Pair, cramers_v, pearson_matrix
from lightning_corrdis.factors.space import find_pair
from lightning_corrdis.factors.splits import PART_NAMES, PARTS, TRAINING, VALIDATION, rows_to_test
from lightning_corrdis.io.record import Record
from lightning_corrdis.io.tables import CodesFile, first_copies, given_codes, split_of
from lightning_corrdis.metrics.leak import PairLeak
from lightning_corrdis.metrics.readout import effect_angles
from lightning_corrdis.streams import Stream
from lightning_corrdis.text.phrases import listing

GROUPS = ("leak", "shortcuts", "disentanglement", "entanglement", "fairness", "unsupervised")
FEWEST_SCORED, FEWEST_PROBED = 100, 20
"""The labelled rows, unseen by the map, that scores need; and that a balanced map's probe does."""


@dataclass(frozen=True, eq=False)
class Fit:
    """What one number of labels bought.

    Attributes:
        map: From codes to adapted codes.
        labelled: The rows that the map saw, with their labels of the pair.
        drawn_from: Where those rows came from, in words.
        record: The scores after the map. After a last layer, `details` is its `ProbeReport`.
    """

    map: CodeMap
    labelled: Sample
    drawn_from: str
    record: Record = field(default_factory=Record)

    @property
    def name(self) -> str:
        """What its keys and files start with."""
        return f"adapted_{len(self.labelled.codes)}"


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The maps, and the scores of the same rows before and after each. It prints as a summary.

    Attributes:
        file: The codes before adaptation: a file's own rows, or an encoder's scored ones.
        fits: By number of labels.
        before: The scored rows; `None` if too few are left. No map saw any of its test rows.
        after: The same rows by number of labels, where the map changes the code.
        record: Plain keys are the scores before, and `adapted_100/` + a key those after.
    """

    file: CodesFile
    fits: dict[int, Fit]
    before: Evaluation | None
    after: dict[int, Evaluation]
    record: Record

    def __repr__(self) -> str:
        return self.record.summary

    @property
    def largest(self) -> Fit:
        """The fit with the most labels."""
        return self.fits[max(self.fits)]

    @property
    def pair(self) -> tuple[str, ...]:
        """The two factors."""
        return self.largest.map.pair

    def adapted(self, budget: int) -> CodesFile:
        """Every row of `file`, adapted with that many labels."""
        return self.fits[budget].map.apply(self.file)


@dataclass(eq=False)
class Pool(ABC):
    """The codes to adapt with one `kind` of map, and `notes` on how their rows were chosen."""

    file: CodesFile
    kind: str
    trees: Backend
    seed: int
    notes: list[str] = field(default_factory=list, kw_only=True)

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise CorrdisError(f"the seed is {self.seed}: give a whole number from 0")

    @abstractmethod
    def draw(self, factors: list[int], count: int | None) -> tuple[Sample, FloatArray, str]:
        """Rows with these labels alone, the codes of others like them, and their origin in words.

        A larger count only adds rows.
        """

    @abstractmethod
    def evaluation(self, taught: IntArray, pair: Pair) -> Evaluation | None:
        """The rows to score, if there are enough. None of its test rows is among the `taught`."""


@dataclass(eq=False)
class FilePool(Pool):
    """A file's own rows. Those that its split keeps for testing never teach.

    The `chosen` rows teach first. Then come the validation rows for a balanced map, and the
    training rows for any other. Subjects take turns. A split that we made ourselves only puts its
    test rows last, and then no other row of their subjects is tested on.
    """

    chosen: IntArray

    def __post_init__(self) -> None:
        super().__post_init__()
        if ((self.chosen < 0) | (self.chosen >= (count := len(self.file.codes)))).any():
            raise CorrdisError(f"there are {count:,} rows: give row numbers from 0 to {count - 1}")
        self.notes.extend(self.file.notes)
        if self.file.is_test is not None and (tested := self.file.is_test[self.chosen].sum()):
            self.notes.append(f"{tested:,} of your labelled rows are test rows, which never teach.")
        self._split, self._balanced = split_of(self.file, self.seed), map_class(self.kind).balanced

    def draw(self, factors: list[int], count: int | None) -> tuple[Sample, FloatArray, str]:
        file, split, balanced = self.file, self._split, self._balanced
        is_test, known = rows_to_test(split), file.labels.has(factors)
        rank = np.where(is_test, 2, split != (VALIDATION if balanced else TRAINING))
        rank[self.chosen] = -1
        order = Stream.LABELLED_ROWS.rng(self.seed).permutation(len(rank))
        order = order[np.argsort(rank[order], kind="stable")]
        allowed = ~is_test | (file.split is None)
        rows = order[(known & allowed)[order]]
        rows = rows[np.lexsort((turns(file.labels[rows], np.arange(len(rows))), rank[rows]))]
        if len(rows) < (least := count or FEWEST_LABELS):
            raise CorrdisError(
                f"{least:,} labelled rows are needed, but outside any that are kept for testing, "
                f"{len(rows):,} have {listing(file.labels.select(factors).names)}: label more, "
                "name others with --pair, or lower --labels"
            )
        if count is None and balanced and np.sum(split[rows] == VALIDATION) >= FEWEST_LABELS:
            count = int(np.sum(rank[rows] <= 0))
        elif count is None and known[allowed].all():  # A benchmark, on which labels are not scarce.
            count = int(np.sum(rank[rows] < 0) or np.sum(~is_test[rows]))
        rows = rows[:count][:MOST_LABELS]
        parts = np.full(len(rows), TRAINING) if file.split is None else split[rows]
        peers = split == np.bincount(parts).argmax()
        peers[rows] = False
        origin = f"the file's {' and '.join(PART_NAMES[part] for part in np.unique(parts))} rows"
        labelled = Sample(file.codes[rows], file.labels[rows].select(factors), rows)
        return labelled, file.codes[peers], "the file's own rows" if file.split is None else origin

    def evaluation(self, taught: IntArray, pair: Pair) -> Evaluation | None:
        file, split, balanced = self.file, self._split, self._balanced
        numbers, known = first_copies(file), np.isfinite(file.labels.values)
        left = ~np.isin(numbers, numbers[taught]) & known.any(1)
        if file.ids is not None:
            # Rows of one id are one sample too, but each part of a file may count its ids anew.
            ids = np.unique(file.ids, return_inverse=True)[1]
            ids = ids if file.split is None else ids * len(PARTS) + split
            left &= ~np.isin(ids, ids[taught])
        train, test = left & (split == TRAINING), left & rows_to_test(split)
        if (subjects := file.labels.subjects) is not None and file.split is None:
            test &= ~np.isin(subjects, subjects[taught])
        numbers[taught] = taught
        rows = Sample(file.codes, file.labels, numbers)
        fewest = FEWEST_PROBED if balanced else FEWEST_SCORED
        scored = (known[train | test].sum(0) >= fewest) & (known[test].sum(0) >= FEWEST_LABELS)
        own = taught[split[taught] == TRAINING] if balanced or train.sum() < fewest else taught[:0]
        train[own] = True
        scored &= rows.take(train | test).varies & (train.sum() >= FEWEST_LABELS)
        if not scored.all():
            names = listing(np.array(file.labels.names)[~scored].tolist())
            self.notes.append(
                f"Not scored: {names}. That takes {fewest} labelled rows that the map did not see, "
                "with test rows among them."
            )
        if not (factors := np.flatnonzero(scored).tolist()):
            return None
        if len(own):
            self.notes.append("The map's rows also train the probes and trees that score it.")
        rows, labelled = replace(rows, labels=file.labels.select(factors)), known[:, factors].any(1)
        pairs = ((factors.index(pair[0]), factors.index(pair[1])),) if scored[[*pair]].all() else ()
        parts = rows.take(train & labelled), rows.take(test & labelled)
        return Evaluation(*parts, pairs, self.trees, self.seed, limit_cost=True)


def adapt(
    data: Any,
    pair: Sequence[str] | None = None,
    *,
    kind: str = "linear",
    labels: int | Sequence[int] | None = None,
    trees: Backend = "xgboost",
    seed: int = 0,
    rows: Sequence[int] | IntArray = (),
    **reading: Any,
) -> Result:
    """What `corrdis adapt` finds, for codes in memory or in a file. This call writes nothing.

    Args:
        data: As for `audit`: a path, a DataFrame, or an array or tensor (rows, latents).
        pair: The two factors; by default the most correlated on the labelled rows. `reweight`
            and `erase` protect the first from the second.
        kind: The map.
        labels: How many labelled rows to use, for one map each. `None` takes all but the test
            rows, and `reweight` and `erase` then keep to the validation rows, if those have labels.
        trees: What builds the trees.
        seed: Seeds the draw of labelled rows, the maps, and any split.
        rows: The numbers of rows to learn from before any others, such as suggested ones.
        reading: `factors`, `factor_names`, `split`, `codes` and so on, as for `audit`.
    """
    file = given_codes(data, **reading)
    result = adapt_pool(FilePool(file, kind, trees, seed, np.asarray(rows, int)), labels, pair)
    result.record.protocol |= {
        "source": os.fspath(data) if isinstance(data, str | os.PathLike) else "the data in memory",
        "split": "a seeded shuffle" if file.split is None else "the file's own",
        "latents": list(file.code_names),
    }
    return result


def adapt_pool(
    pool: Pool, labels: int | Sequence[int] | None, pair: Sequence[str] | None
) -> Result:
    """Adapt the codes of a file, a checkpoint or a run: all three come through here."""
    budgets: list[Any] = [None] if labels is None else checked_budgets(labels)
    file, names = pool.file, pool.file.labels.names
    factors = _default_pair(pool, budgets[0]) if pair is None else find_pair(pair, names)

    # The largest first, so that a budget past the rows at hand is refused before any work.
    draws = [pool.draw([*factors], budget) for budget in budgets[::-1]]
    most = draws[0][0]
    before = pool.evaluation(np.asarray(most.rows), factors)
    exact = most.labels.exact or (pool.kind == "unmix" and _leak_is_real(before, most))

    def fit(labelled: Sample, others: Any, origin: str) -> Fit:
        options: dict[str, Any] = {"backend": pool.trees, "seed": pool.seed, "unlabelled": others}
        given = labelled.codes, replace(labelled.labels, exact=exact), pool.kind
        return Fit(fit_map(*given, code_names=file.code_names, **options), labelled, origin)

    fits = [fit(*drawn) for drawn in draws]
    record = before.record(GROUPS) if before else Record()
    result = Result(file, {len(fit.labelled.codes): fit for fit in fits[::-1]}, before, {}, record)
    pair = [*result.pair]
    made = {"maps": [pool.kind], "labels": [*result.fits], "pair": pair, "seed": pool.seed}
    record.protocol |= {"command": "adapt", "pair": pair, "adaptation": made}
    if not (before and before.pairs):
        record.skip("*/pair", "too few other rows have the pair's labels")
        # Where no verdict can be had, the labelled rows may still show that a factor is missing.
        angles = effect_angles(
            most.codes, most.labels.values, pairs=[(0, 1)], **most.labels.options
        )
        made["held"] = [*angles[0].held]
    for each in result.fits.values():
        _add_fit(result, each)
    record.notes.extend(pool.notes)
    return result


def _leak_is_real(before: Evaluation | None, labelled: Sample) -> bool:
    """Whether the pair is entangled, whatever errors its labels have. Refuse if that hangs on them."""
    judged = before.judgement if before and before.pairs else judge(labelled, [(0, 1)])
    verdict = entry(next(iter(judged.found.values())), judged.rows.labels)
    if verdict.get("label_error"):
        raise CorrdisError(
            f"errors in the labels could explain the leak between {listing(verdict['factors'])}, "
            "and then unmix would add a true one: give --exact-labels if they have none"
        )
    return verdict["verdict"] == "entangled"


def _default_pair(pool: Pool, budget: int | None) -> Pair:
    """The only pair, or the one with the largest Cramér's V or |r| on the rows to label."""
    if (count := len(pool.file.labels.names)) < 2:
        raise CorrdisError(f"adaptation needs labels of two factors, but these data have {count}")
    if count == 2:
        return 0, 1
    if map_class(pool.kind).balanced:
        raise CorrdisError(f"--map {pool.kind} protects one factor: give --pair TARGET OTHER")
    labels = pool.draw([*range(count)], budget)[0].labels
    values = np.stack([targets(labels, factor)[0] for factor in range(count)], axis=1)
    classes = np.where(labels.continuous, metrics.discretize(values), labels.values)
    r = np.abs(pearson_matrix(values)) * np.outer(labels.ordered, labels.ordered)
    pool.notes.insert(0, f"Without --pair, this is the most correlated on {len(labels):,} rows.")
    pairs = itertools.combinations(range(count), 2)
    return max(pairs, key=lambda pair: max(r[pair], cramers_v(*classes[:, pair].T)))


def _add_fit(result: Result, fit: Fit) -> None:
    """Put the scores after one map under its name, and its verdicts in the protocol."""
    before, record, own, fitted = result.before, result.record, fit.record, fit.map
    record.protocol["adaptation"][fit.name] = made = {
        "map": fitted.kind,
        "latents": [column for columns in fitted.written for column in columns],
        "labels_from": fit.drawn_from,
        "effect": fitted.describe(),
        "hint": fitted.hint,
        "balanced": fitted.balanced,
    }
    own.matrices["labelled_rows"] = taught = np.asarray(fit.labelled.rows)
    if before and isinstance(fitted, Reweighter):
        # The code is as it was, and the map takes the probe's place.
        own.verdicts, tested = record.verdicts, probed_rows(before)
        if (pairs := before.pairs) and tested.labelled(pairs[0]).varies[0]:
            own.details = probe = ProbeReport.of(fitted, before.train.labels, tested, pairs[0])
            own.include(probe.findings, "")
            record.protocol.setdefault("groups", probe.findings.protocol["groups"])
    elif before:
        result.after[len(taught)] = after = before.mapped(fitted)
        own.protocol["latents"] = fitted.adapted_names
        # The map's own rows may train a probe, but they would flatter a verdict.
        unseen = without(after, fit.labelled)
        if before.pairs:
            _judge_after(unseen, fitted, own, made)
        for group in GROUPS:
            (unseen if group == "leak" else after).add_to(own, group)
    made["verdicts"] = own.verdicts
    record.include(own, f"{fit.name}/")


def _judge_after(unseen: Evaluation, fitted: CodeMap, record: Record, made: dict[str, Any]) -> None:
    """Judge the map's own latents, and take back a "separate" that rests on exact labels."""
    pair, found, rows = unseen.pairs[0], unseen.judgement.found, unseen.judgement.rows
    if isinstance(whole := found[pair], PairLeak):
        found[pair] = doubted(whole, fitted, rows)
    made["needs_exact_labels"] = found[pair] is not whole
    if own := own_leak(fitted, rows, pair):
        leak = doubted(own, fitted, rows)
        record.add({"pair": leak.leak, "pair_low": leak.low, "pair_high": leak.high}, "map_leak/")
        made["map_verdict"] = entry(leak, rows.labels)
        made["needs_exact_labels"] |= leak is not own
