"""Adapt the codes of a file, whose rows may be labelled in part."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lightning_corrdis.adaptation.evidence import most_correlated, require_two_factors
from lightning_corrdis.adaptation.fits import Fit, on_factors
from lightning_corrdis.adaptation.maps import FEWEST_LABELS, Kind, fit_map
from lightning_corrdis.adaptation.result import Result, checked_budgets, require_seed
from lightning_corrdis.arrays import BoolArray, IntArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.audit import held_out
from lightning_corrdis.evaluation.core import Backend, Evaluation, Sample
from lightning_corrdis.factors.joint import Pair
from lightning_corrdis.factors.space import find_pair
from lightning_corrdis.io.tables import CodesFile
from lightning_corrdis.io.tables.cells import listing
from lightning_corrdis.streams import Stream

FEWEST_SCORED = 100
_ENOUGH_SCORED = 1_500


def adapt_codes(
    file: CodesFile,
    labels: int | Sequence[int] | None = None,
    pair: Sequence[str] | None = None,
    kind: Kind = "linear",
    *,
    trees: Backend = "xgboost",
    seed: int = 0,
) -> Result:
    """Fit a map for each budget of labels, and score it on rows that no map saw.

    Args:
        file: From `read_codes`, with `partial=True` if some labels are empty.
        labels: How many labelled rows to use. `None` takes all, if some rows have no labels.
        pair: The two factors; by default the most correlated on the labelled rows.
        kind: The map.
        trees: What builds the trees.
        seed: Seeds the draw of labelled rows, the maps, and any split.
    """
    require_two_factors(file.labels.names)
    require_seed(seed)
    budgets = [] if labels is None else checked_budgets(labels)
    notes = []
    if pair is None and len(file.labels.names) > 2:
        pool = _labelled(file, range(len(file.labels.names)), seed)
        if len(pool) < max(budgets, default=FEWEST_LABELS):
            raise CorrdisError(
                f"only {len(pool):,} rows have every label: name the two factors with --pair, "
                "or ask for fewer labels"
            )
        seen = pool[: min(budgets, default=None)]
        factors = most_correlated(file.labels[seen])
        notes.append(f"No pair was named: this is the most correlated on {len(seen):,} rows.")
        pool = pool if budgets else _labelled(file, factors, seed)
    else:
        factors = (0, 1) if pair is None else find_pair(pair, file.labels.names)
        pool = _labelled(file, factors, seed)
    budgets = _within(budgets, len(pool), file, factors)

    def fit(rows: IntArray) -> Fit:
        codes, known = file.codes[rows], on_factors(file.labels[rows], factors)
        fitted = fit_map(codes, known, kind, code_names=file.code_names, backend=trees, seed=seed)
        return Fit(fitted, Sample(codes, known, rows), "the file's own rows")

    fits = [fit(pool[:budget]) for budget in budgets]
    # Rows of one id are one sample, as where a file was drawn with replacement.
    ids = np.arange(len(file.codes)) if file.ids is None else np.array(file.ids)
    left = np.flatnonzero(~np.isin(ids, ids[pool[: budgets[-1]]]))
    before, split = _evaluation(file, left, factors, trees, seed)
    result = Result.scored(file, fits, before, seed)
    result.record.protocol |= {"split": split, "latents": list(file.code_names)}
    if file.is_test is not None and before and split != "the file's own":
        notes.append("The file's split left too few rows on one side, so the rest was split anew.")
    result.notes.extend(notes)
    _note_missing(result, len(left))
    return result


def _labelled(file: CodesFile, factors: Sequence[int], seed: int) -> IntArray:
    """The rows that have these labels, shuffled whatever their values, with any test rows last."""
    order = Stream.LABELLED_ROWS.rng(seed).permutation(len(file.codes))
    order = order[np.argsort(held_out(file, seed)[order], kind="stable")]
    return order[~np.isnan(file.labels.values[order][:, list(factors)]).any(1)]


def _within(budgets: list[int], count: int, file: CodesFile, pair: Pair) -> list[int]:
    both = " and ".join(repr(file.labels.names[factor]) for factor in pair)
    if count < FEWEST_LABELS:
        raise CorrdisError(
            f"{count} rows have labels of both {both}, too few to adapt on: "
            f"label at least {FEWEST_LABELS}, and 100 if you can"
        )
    if not budgets and count == len(file.codes):
        raise CorrdisError("every row is labelled: say how many to use, as in --labels 100")
    if budgets and budgets[-1] > count:
        raise CorrdisError(
            f"{budgets[-1]:,} labels were asked for, but only {count:,} rows have labels of both "
            f"{both}: ask for fewer"
        )
    return budgets or checked_budgets(count)


def _evaluation(
    file: CodesFile, left: IntArray, pair: Pair, trees: Backend, seed: int
) -> tuple[Evaluation | None, str | None]:
    """The rows `left` with the factors that they can score, and how they were split."""
    if len(left) < FEWEST_SCORED:
        return None, None
    known = ~np.isnan(file.labels.values[left])
    factors = _scorable(known, pair)
    rows = left[known[:, factors].all(1)]
    is_test, split = held_out(file, seed), "the file's own"
    share, is_test = is_test.mean(), is_test[rows]
    # Labels use up training rows first. The split stays while each side keeps half its share.
    kept = share / 2 <= is_test.mean() <= (1 + share) / 2
    kept &= min(is_test.sum(), (~is_test).sum()) >= FEWEST_SCORED // 5
    if not kept:
        is_test = held_out(replace(file, codes=file.codes[rows], is_test=None), seed)
    if not kept or file.is_test is None:
        split = "a seeded shuffle"
    factors = [f for f in factors if np.ptp(file.labels.values[rows[~is_test], f]) > 0]
    labels = on_factors(file.labels, factors)
    train, test = (Sample(file.codes[r], labels[r], r) for r in (rows[~is_test], rows[is_test]))
    pairs = ((factors.index(pair[0]), factors.index(pair[1])),) if {*pair} <= {*factors} else ()
    return Evaluation(train, test, pairs, trees, seed), split


def _scorable(known: BoolArray, pair: Pair) -> list[int]:
    """Drop the least labelled factors, the pair's last, until enough rows have all the others."""
    counts = known.sum(0)
    factors = [factor for factor, count in enumerate(counts) if count >= FEWEST_SCORED]
    on_pair = known[:, pair].all(1).sum()
    most = on_pair if on_pair >= FEWEST_SCORED else counts.max()
    wanted = np.clip(most // 2, FEWEST_SCORED, _ENOUGH_SCORED)
    while factors and known[:, factors].all(1).sum() < wanted:
        factors.remove(min(factors, key=lambda f: (f in pair and most == on_pair, counts[f])))
    return factors


def _note_missing(result: Result, left: int) -> None:
    """Say which scores could not be computed, and why."""
    before, budget = result.before, result.largest.budget
    unscored = [n for n in result.file.labels.names if not before or n not in before.names]
    if before is None:
        keys, what = "all scores", "any score"
        reason = f"{budget:,} labels leave {left} other rows, and scores need {FEWEST_SCORED}"
    elif unscored:
        reason = (
            f"beside the {budget:,} rows that the map learned from, too few have varied labels of "
            f"{listing(unscored)} (scores need {FEWEST_SCORED} or more)"
        )
        keys = ", ".join(f"accuracy/{name}" for name in unscored)
        what = "the accuracy of those factors"
        if not before.names:
            keys, what = "supervised scores", "entanglement, DCI, MIG, parity and accuracies"
        elif not before.pairs:
            keys, what = f"entanglement/pair, {keys}", f"the pair's scores, and {what}"
    else:
        return
    result.record.skip(keys, reason)
    remedy = "For scores, label more rows or give a smaller --labels."
    if before and before.names:
        remedy = "The other scores cover only the factors in the table."
    result.notes.append(f"{reason[0].upper()}{reason[1:]}. Cannot compute {what}. {remedy}")
