"""Adapt the codes of a file, whose rows may be labelled in part."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lightning_corrdis.adaptation.evidence import most_correlated, require_two_factors
from lightning_corrdis.adaptation.fits import Fit, on_factors
from lightning_corrdis.adaptation.kinds import BALANCING, FEWEST_LABELS, Kind, require_kind
from lightning_corrdis.adaptation.maps import fit_map
from lightning_corrdis.adaptation.pools import LabelPool
from lightning_corrdis.adaptation.result import Result, checked_budgets, require_seed
from lightning_corrdis.arrays import IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.audit import given_codes, held_out
from lightning_corrdis.evaluation.copies import first_copies
from lightning_corrdis.evaluation.core import Backend, Evaluation, Sample
from lightning_corrdis.factors.joint import Pair
from lightning_corrdis.factors.space import find_pair
from lightning_corrdis.factors.splits import PARTS, TRAINING, describe_split
from lightning_corrdis.io.tables import CodesFile
from lightning_corrdis.text.phrases import listing

FEWEST_SCORED, FEWEST_IN_A_PART = 100, 20


def adapt(
    data: Any,
    pair: Sequence[str] | None = None,
    *,
    kind: Kind = "linear",
    labels: int | Sequence[int] | None = None,
    trees: Backend = "xgboost",
    seed: int = 0,
    **reading: Any,
) -> Result:
    """What `corrdis adapt` finds, for codes in memory or in a file. This call writes nothing.

    Args:
        data: As for `audit`: a path, a DataFrame, or an array or tensor (rows, latents).
        pair: The two factors. `reweight` and `erase` protect the first from the second.
        kind: The map.
        labels: How many labelled rows to use, as in `adapt_codes`.
        trees: What builds the trees.
        seed: Seeds the draw of labelled rows, the maps, and any split.
        reading: `factors`, `factor_names`, `split`, `codes` and so on, as for `audit`.
    """
    return adapt_codes(given_codes(data, **reading), labels, pair, kind, trees=trees, seed=seed)


def adapt_codes(
    file: CodesFile,
    labels: int | Sequence[int] | None = None,
    pair: Sequence[str] | None = None,
    kind: Kind = "linear",
    *,
    trees: Backend = "xgboost",
    seed: int = 0,
    rows: Sequence[int] | IntArray = (),
) -> Result:
    """Fit a map for each budget of labels, and score it on rows that no map saw.

    Args:
        file: From `read_codes` or `as_codes`.
        labels: How many labelled rows to use. `None` takes all but the file's test rows, and
            `reweight` and `erase` then keep to the validation rows, if those have labels.
        pair: The two factors; by default the most correlated on the labelled rows. `reweight`
            and `erase` protect the first from the second.
        kind: The map.
        trees: What builds the trees.
        seed: Seeds the draw of labelled rows, the maps, and any split.
        rows: The numbers of rows to learn from before any others, such as suggested ones.
    """
    require_two_factors(file.labels.names)
    require_kind(kind)
    require_seed(seed)
    budgets, notes = [] if labels is None else checked_budgets(labels), []
    pool, names = LabelPool(file, kind, seed, np.asarray(rows, int)), file.labels.names
    factors: Pair = (0, 1) if pair is None else find_pair(pair, names)
    if pair is None and kind in BALANCING and len(names) > 2:
        raise CorrdisError(
            f"--map {kind} protects one factor from another: name them with --pair TARGET OTHER"
        )
    if dropped := (file.split is not None) * int(pool.is_test[pool.chosen].sum()):
        notes.append(f"{dropped:,} of the rows that you named are test rows, which never teach.")
    if pair is None and len(names) > 2:
        labelled = pool.labelled(range(len(names)))
        if len(labelled) < max(budgets, default=FEWEST_LABELS):
            raise CorrdisError(
                f"only {len(labelled):,} rows have every label: name the two factors with --pair, "
                "or ask for fewer labels"
            )
        seen = labelled[: min(budgets or [pool.default_budget(range(len(names)))])]
        factors = most_correlated(file.labels[seen])
        notes.append(f"No pair was named: this is the most correlated on {len(seen):,} rows.")
    if pair is None and kind in BALANCING:
        notes.append(f"No pair was named, so {names[0]} is the target. --pair names another.")
    if pair is not None or not budgets or len(names) == 2:
        labelled = pool.labelled(factors)
    pool.require(factors, max(budgets, default=FEWEST_LABELS))
    budgets = budgets or checked_budgets(pool.default_budget(factors))

    def fit(own: IntArray) -> Fit:
        codes, known = file.codes[own], on_factors(file.labels[own], factors)
        options: dict[str, Any] = {"code_names": file.code_names, "backend": trees, "seed": seed}
        fitted = fit_map(codes, known, kind, unlabelled=file.codes[pool.peers(own)], **options)
        return Fit(fitted, Sample(codes, known, own), pool.origin(own))

    fits = [fit(labelled[:budget]) for budget in budgets]
    train, test = _scored_rows(pool, labelled[: budgets[-1]], notes)
    before = _evaluation(
        train, test, factors, FEWEST_IN_A_PART if kind in BALANCING else FEWEST_SCORED
    )
    before = before and replace(before, backend=trees, seed=seed)
    result = Result.scored(file, fits, before, seed)
    split = "a seeded shuffle" if file.split is None else "the file's own"
    result.record.protocol |= {"split": before and split, "latents": list(file.code_names)}
    result.notes.extend(notes)
    result.record.protocol["notes"] = [*result.record.protocol.get("notes", ()), *file.notes]
    _note_missing(result, len(train.codes) + len(test.codes))
    return result


def _scored_rows(pool: LabelPool, taught: IntArray, notes: list[str]) -> tuple[Sample, Sample]:
    """The training and the test rows that are left, without copies of those that `taught`."""
    file, numbers = pool.file, first_copies(pool.file)
    left = ~np.isin(numbers, numbers[taught])
    if file.ids is not None:
        # Rows of one id are one sample too, but each part of a file may count its ids anew.
        ids = np.unique(file.ids, return_inverse=True)[1]
        ids = ids if file.split is None else ids * len(PARTS) + file.split
        left &= ~np.isin(ids, ids[taught])
    if copies := np.count_nonzero(~left) - len(taught):
        notes.append(f"Copies of the labelled rows are not scored: {copies:,} in all.")
    numbers[taught] = taught
    train, test = left & (pool.split == TRAINING), left & pool.is_test
    known = np.isfinite(file.labels.values).any(1)
    counts = (train & known).sum(), (test & known).sum()
    if file.split is None:
        notes.append("The file has no split, so a seeded shuffle made one.")
        # Labels use up training rows first. The split stays while each side keeps half its share.
        kept = 1 / 6 <= counts[1] / max(sum(counts), 1) <= 2 / 3 or pool.kind in BALANCING
        if not kept and left.any():
            rest = CodesFile(file.codes[left], file.code_names, file.labels[left])
            test[left] = held_out(rest, pool.seed)
            train = left & ~test
    else:
        notes.append(describe_split(file.split))
    own = taught[pool.split[taught] == TRAINING]
    scarce = file.split is not None and counts[0] < FEWEST_SCORED <= counts[1]
    if len(own) and (scarce or (pool.kind in BALANCING and (test & known).any())):
        train[own] = True
        notes.append("The rows that taught the map also train the probes and trees that score it.")
    everything = Sample(file.codes, file.labels, numbers)
    return everything.take(train), everything.take(test)


def _evaluation(train: Sample, test: Sample, pair: Pair, fewest: int) -> Evaluation | None:
    """These rows with the factors that they can score, or `None` if they are too few for any."""
    both = train.joined(test)
    known = np.isfinite(both.labels.values)
    tested = np.isfinite(test.labels.values).sum(0) >= FEWEST_IN_A_PART // 2
    factors = np.flatnonzero((known.sum(0) >= fewest) & tested & both.varies).tolist()
    train, test = (replace(s, labels=on_factors(s.labels, factors)) for s in (train, test))
    if factors:
        train, test = (
            s.take(np.flatnonzero(np.isfinite(s.labels.values).any(1))) for s in (train, test)
        )
    if len(both.codes) < fewest or min(len(train.codes), len(test.codes)) < FEWEST_LABELS:
        return None
    judged = {*pair} <= {*factors} and known[:, pair].all(1).sum() >= fewest
    pairs = ((factors.index(pair[0]), factors.index(pair[1])),) if judged else ()
    return Evaluation(train, test, pairs, limit_cost=True, view="auto")


def _note_missing(result: Result, left: int) -> None:
    """Say which scores could not be computed, and why."""
    before, budget = result.before, result.largest.budget
    unscored = [n for n in result.file.labels.names if not before or n not in before.names]
    if before is None:
        keys, what = "all scores", "any score"
        reason = (
            f"{budget:,} labels leave {left:,} other rows, and scores need {FEWEST_SCORED}, "
            "among them labelled training and test rows"
        )
    elif unscored or not before.pairs:
        reason = (
            f"beside the {budget:,} rows that the map learned from, too few have varied labels of "
            f"{listing(unscored or result.pair)} (scores need {FEWEST_SCORED}, with test rows)"
        )
        keys = ", ".join(f"accuracy/{name}" for name in unscored)
        what = "the accuracy of those factors"
        if not before.names:
            keys, what = "supervised scores", "the leak, or any other score that needs labels"
        elif not before.pairs:
            keys, what = f"*/pair, {keys}".rstrip(", "), "the pair's scores"
    else:
        return
    result.record.skip(keys, reason)
    remedy = "For scores, label more rows or give a smaller --labels."
    if before and before.pairs:
        remedy = "The other scores cover only the factors in the table."
    result.notes.append(f"{reason[0].upper()}{reason[1:]}. Cannot compute {what}. {remedy}")
