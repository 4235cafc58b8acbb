"""Draw labels, fit a map, and score the same rows before and after."""

import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lightning_corrdis import metrics
from lightning_corrdis.adaptation.balancing import Reweighter
from lightning_corrdis.adaptation.base import CodeMap, targets
from lightning_corrdis.adaptation.judging import doubted, own_leak, still_read, without
from lightning_corrdis.adaptation.maps import (
    checked_budgets,
    fit_map,
    map_class,
)
from lightning_corrdis.adaptation.pools import FilePool, Pool
from lightning_corrdis.arrays import IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.core import OF_THE_WHOLE_CODE, Backend, Evaluation, Sample
from lightning_corrdis.evaluation.judgement import judge
from lightning_corrdis.evaluation.pairs import entry
from lightning_corrdis.evaluation.probes import ProbeReport
from lightning_corrdis.factors.joint import Pair, cramers_v, pearson_matrix
from lightning_corrdis.factors.space import find_pair
from lightning_corrdis.io.record import Record
from lightning_corrdis.io.tables import CodesFile, given_codes
from lightning_corrdis.io.tables.values import as_given
from lightning_corrdis.metrics.leak import PairLeak
from lightning_corrdis.metrics.readout import WIDE, effect_angles, is_spread
from lightning_corrdis.text.phrases import listing

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator
    from torch import nn

GROUPS = ("leak", "shortcuts", "disentanglement", "entanglement", "fairness", "unsupervised")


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

    @property
    def estimator(self) -> "BaseEstimator":
        """The largest fit for scikit-learn: a last layer predicts, and any other map transforms."""
        from lightning_corrdis.adaptation.deploying import as_estimator

        return as_estimator(self.largest.map)

    def module(self) -> "nn.Module":
        """The same for torch, with gradients: a logit for each class, or the adapted codes."""
        from lightning_corrdis.adaptation.modules import as_module

        return as_module(self.largest.map)

    def adapted(self, budget: int) -> CodesFile:
        """Every row of `file`, adapted with that many labels."""
        return self.fits[budget].map.apply(self.file)


def adapt(
    data: Any,
    pair: Sequence[str] | None = None,
    *,
    kind: str | None = None,
    labels: int | Sequence[int] | None = None,
    trees: Backend = "xgboost",
    seed: int = 0,
    rows: Sequence[int] | IntArray = (),
    **reading: Any,
) -> Result:
    """What `corrdis adapt` finds, for codes in memory or in a file. This call writes nothing.

    Args:
        data: As for `audit`: a path, a DataFrame, or an array or tensor (rows, latents).
        pair: The two factors; by default the most correlated on the labelled rows. A last
            layer and `erase` protect the first from the second.
        kind: The map; by default `reweight` for a wide code, and otherwise `linear`.
        labels: How many labelled rows to use, for one map each. `None` takes all but the test
            rows, and `erase` then keeps to the validation rows, if those have labels.
        trees: What builds the trees.
        seed: Seeds the draw of labelled rows, the maps, and any split.
        rows: The numbers of rows to learn from before any others, such as suggested ones.
        reading: `factors`, `factor_names`, `split`, `subject` and so on, as for `audit`.
    """
    file = given_codes(data, pair=pair, **reading)
    kind = kind or ("reweight" if _is_wide(file) else "linear")
    result = adapt_pool(FilePool(file, kind, trees, seed, np.asarray(rows, int)), labels, pair)
    cells = _column(result.pair[0], file, data, reading.get("factors"))
    for count, fit in result.fits.items():
        if isinstance(fit.map, Reweighter) and fit.map.classes and cells is not None:
            given = as_given(fit.map.classes, cells)
            result.fits[count] = replace(fit, map=replace(fit.map, given=given))
    result.record.protocol |= {
        "source": os.fspath(data) if isinstance(data, str | os.PathLike) else "the data in memory",
        "split": "a seeded shuffle" if file.split is None else "the file's own",
        "latents": list(file.code_names),
    }
    return result


def _column(name: str, file: CodesFile, data: Any, factors: Any) -> Any:
    """A factor's cells as the user passed them, or `None` if they came from a file."""
    for table in data, factors, data.get("factors") if isinstance(data, Mapping) else None:
        if isinstance(table, Mapping | pd.DataFrame) and name in table:
            return table[name]
    if isinstance(factors, np.ndarray) and factors.shape[1:] == (len(file.labels.names),):
        return factors[:, file.labels.names.index(name)]
    return None


def _is_wide(file: CodesFile) -> bool:
    if len(file.code_names) >= WIDE or len(file.labels.names) < 2:
        return len(file.code_names) >= WIDE
    return is_spread(file.codes, file.labels.values, **file.labels.options)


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
    exact = most.labels.exact or (pool.kind == "unmix" and _labels_will_do(before, most))

    def fit(labelled: Sample, others: Any, origin: str) -> Fit:
        options: dict[str, Any] = {"backend": pool.trees, "seed": pool.seed, "unlabelled": others}
        given = labelled.codes, replace(labelled.labels, exact=exact), pool.kind
        options |= {
            "code_names": file.code_names,
            "held_out": pool.held_out(np.asarray(labelled.rows)),
        }
        return Fit(replace(fit_map(*given, **options), encoder=file.encoder), labelled, origin)

    fits = [fit(*drawn) for drawn in draws]
    groups = OF_THE_WHOLE_CODE if isinstance(fits[0].map, Reweighter) and _is_wide(file) else GROUPS
    record = before.record(groups) if before else Record()
    result = Result(file, {len(fit.labelled.codes): fit for fit in fits[::-1]}, before, {}, record)
    pair = [*result.pair]
    made: dict[str, Any] = {
        "maps": [pool.kind],
        "labels": [*result.fits],
        "pair": pair,
        "seed": pool.seed,
    }
    made["all_labels"] = labels is None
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


def _labels_will_do(before: Evaluation | None, labelled: Sample) -> bool:
    """Whether to unmix in full: the leak survives label error, or latents show none of either."""
    judged = before.judgement if before and before.pairs else judge(labelled, [(0, 1)], [], "auto")
    verdict = entry(next(iter(judged.found.values())), judged.rows.labels)
    if verdict.get("label_error"):
        raise CorrdisError(
            f"errors in the labels could explain the leak between {listing(verdict['factors'])}, "
            "and then unmix would add a true one: give --exact-labels if they have none"
        )
    return verdict["verdict"] == "entangled" or (
        verdict["verdict"] == "separate" and not judged.wide
    )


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
    if before and (subjects := before.test.labels.subjects) is not None:
        seen = before.train.labels.subjects, fit.labelled.labels.subjects
        made["shares_subjects"] = any(np.isin(subjects, np.asarray(each)).any() for each in seen)
    if before and isinstance(fitted, Reweighter):
        # The code is as it was, and the map takes the probe's place.
        own.verdicts, tested = record.verdicts, before.probed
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
        if fitted.balanced and before.pairs:
            own.add(still_read(unseen))
    first = _probe_of(before) if before and fitted.balanced else None
    if first and (last := own.details or _probe_of(result.after[len(taught)])):
        own.add(last.change_from(first))
    made["verdicts"] = own.verdicts
    record.include(own, f"{fit.name}/")


def _probe_of(evaluation: Evaluation) -> ProbeReport | None:
    """The probe of the pair's first factor, if there is one."""
    reports = evaluation.findings("shortcuts").details or ()
    return next((each for each in reports if each.pair in evaluation.pairs[:1]), None)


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
