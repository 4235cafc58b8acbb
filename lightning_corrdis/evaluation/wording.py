"""Say in plain words what an evaluation found."""

import itertools
import math
from collections.abc import Iterable, Iterator

from lightning_corrdis import metrics
from lightning_corrdis.evaluation.core import Evaluation, Unavailable
from lightning_corrdis.evaluation.groups import BUILT_IN
from lightning_corrdis.evaluation.groups.shared_latents import pair_latents, ranked_pairs
from lightning_corrdis.evaluation.held import holdings
from lightning_corrdis.factors.joint import Pair
from lightning_corrdis.io.record import Record, Scores
from lightning_corrdis.text.phrases import both, listed, short, some, wrapped

__all__ = ["holdings", "pair_latents", "ranked_pairs", "summary", "wrapped"]

CORRELATED = 0.1
"""The |r| or Cramér's V from which two factors are called correlated."""
BY_CHANCE = 4
"""Among many pairs, a correlation under this / √rows may be chance, and is not listed."""

_MOST_NAMES = 4


def summary(evaluation: Evaluation, record: Record, *, headlines: bool = True) -> str:
    """A short table and a few sentences on what `record` holds. No score is computed anew.

    Args:
        evaluation: The rows that were scored.
        record: Their scores.
        headlines: Whether to begin with the verdicts. An audit has printed them already.
    """
    measured = evaluation.metrics_in(record)
    leading = [line for m in measured if headlines for line in m.headline(evaluation, record)]
    columns = {key: text for m in (*BUILT_IN, *measured) for key, text in m.columns.items()}
    own = [line for metric in measured for line in metric.lines(evaluation, record)]
    blocks = [
        leading,
        [*_correlations(evaluation, record), *_held(evaluation, record)],
        [*_table(evaluation, record.scores, columns)],
        [*own, *_of_a_run(evaluation, record.scores)],
        [*_rows(evaluation, record), *_caveats(evaluation, record)],
    ]
    return "\n\n".join(paragraph(block) for block in blocks if block)


def paragraph(lines: Iterable[str]) -> str:
    """Lines of output, each `wrapped`."""
    return "\n".join(map(wrapped, lines))


def _correlations(evaluation: Evaluation, record: Record) -> Iterator[str]:
    pairs, names = evaluation.pairs, evaluation.names
    for pair in pairs[:_MOST_NAMES]:
        strength, measures = _dependence(evaluation, record, pair)
        if math.isfinite(strength):
            verdict = "correlated" if strength >= CORRELATED else "about independent"
            gap = record.scores.get("data/likelihood_gap") if len(pairs) == 1 else None
            cost = "" if gap is None else f", likelihood gap {gap:.2f} nats"
            yield f"In the data, {both(names, pair)}: {verdict} ({measures}{cost})."
    if not pairs and len(names) > 1:
        strong = []
        for pair in itertools.combinations(range(len(names)), 2):
            size, text = _dependence(evaluation, record, pair)
            rows = min(len(evaluation.labelled_classes(pair)), len(evaluation.train.distinct.codes))
            if rows and size >= max(CORRELATED, min(BY_CHANCE / math.sqrt(rows), 0.5)):
                strong.append((size, f"{both(names, pair)} ({text})"))
        texts = [text for _, text in sorted(strong, reverse=True)]
        yield f"Correlated in the data: {some(texts, 3, '; ') or 'no pair'}."


def _dependence(evaluation: Evaluation, record: Record, pair: Pair) -> tuple[float, str]:
    """How strongly two factors depend on each other, and the measures of that in words."""
    v = float(evaluation.association[pair])
    if not all(evaluation.train.labels.ordered[factor] for factor in pair):
        return v, f"Cramér's V = {v:.2f}"
    r = float(record.matrices["correlation"][pair])
    # r misses a dependence that is not monotonic.
    curved = v > abs(r) + CORRELATED
    return max(v, abs(r)), f"r = {r:z.2f}" + f", Cramér's V = {v:.2f}" * curved


def _held(evaluation: Evaluation, record: Record) -> Iterator[str]:
    held, names = holdings(evaluation, record), [short(name) for name in evaluation.names]
    where = "" if isinstance(evaluation.independent, Unavailable) else " on independent factors"
    for factor in filter(held.__contains__, evaluation.pair_columns):
        found = held[factor]
        measure = "R²" if evaluation.continuous[factor] else "accuracy"
        others = f"{found.chance:z.2f} by chance"
        if found.partner is not None:
            others += f", {found.baseline:.2f} from the true {names[found.partner]}"
        yield f"{names[factor]}: {measure} {found.codes:z.2f}{where} ({others})."
    if absent := [names[factor] for factor, found in held.items() if found.absent]:
        yield f"The code does not hold {some(absent, 12)}: it does about as well as chance{where}."
    borrowed = [
        f"{names[f]} ({h.codes:.2f} from the code, {h.baseline:.2f} from the true "
        f"{names[h.partner]} alone)"
        for f, h in held.items()
        if h.partner is not None and h.doubtful and not h.absent
    ]
    if borrowed:
        yield f"The code may not hold {some(borrowed, _MOST_NAMES)}."
    elif not absent and len(held) == len(names) > 0:
        yield "The code holds something of every factor."
    if "importance" in record.matrices and len(held) < len(names):
        unjudged = [name for factor, name in enumerate(names) if factor not in held]
        yield (
            f"{some(unjudged, 12)} cannot be judged on these test rows: that takes two or more "
            "values, among both the training rows and the test rows that are no copies of them."
        )


def _table(evaluation: Evaluation, scores: Scores, columns: dict[str, str]) -> Iterator[str]:
    rows = {"": "independent" if evaluation.independent is None else "these rows"}
    if evaluation.on_independent:
        rows = {"": "correlated", "independent/": "independent"}
    if widths := {key: max(len(text), 5) for key, text in columns.items() if key in scores}:
        yield " " * 11 + "".join(f"  {columns[key]:>{width}}" for key, width in widths.items())
        for prefix, label in rows.items():
            cells = (_number(scores, prefix + key).rjust(width) for key, width in widths.items())
            yield f"{label:<11}  " + "  ".join(cells)


def _of_a_run(evaluation: Evaluation, scores: Scores) -> Iterator[str]:
    """The scores that need the model itself."""
    fit = {"validation/elbo": "ELBO {:.1f}", "validation/kl": "KL {:.1f} nats"}
    yield from listed("Validation", scores, fit)
    unseen = {
        "ood/unseen_share": "{:.0%} of all",
        "ood/reconstruction_unseen": "reconstruction error {:.4g}",
        "ood/reconstruction_seen": "against {:.4g} on seen ones",
        "ood/reconstruction_baseline": "and {:.4g} for the mean input",
    }
    yield from listed("Unseen combinations", scores, unseen)
    shifts = [
        f"{short(name)} {_number(scores, f'ood/accuracy_seen/{name}')} / "
        + _number(scores, f"ood/accuracy_unseen/{name}")
        for name in evaluation.names
        if f"ood/accuracy_unseen/{name}" in scores
    ]
    if shifts:
        yield f"  Accuracy, seen / unseen: {some(shifts, 8)}."


def _rows(evaluation: Evaluation, record: Record) -> Iterator[str]:
    if labelled := record.protocol.get("labelled_rows"):
        counts = [f"{short(name)} {n['train']:,} / {n['test']:,}" for name, n in labelled.items()]
        yield (
            "Each score uses the rows that have the labels it needs. Labelled training / test "
            f"rows: {some(counts, 8)}."
        )
    if continuous := [short(name) for name in record.protocol.get("continuous", ())]:
        yield (
            f"Continuous: {some(continuous, 8)}. Scored with regression trees (R² for accuracy) "
            "and with information in 20 bins."
        )
    yield from record.protocol.get("notes", ())


def _caveats(evaluation: Evaluation, record: Record) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for keys, reason in record.protocol.get("skipped", {}).items():
        by_reason.setdefault(reason, []).extend(keys.split(", "))
    for reason, skipped in by_reason.items():
        yield f"Skipped {some(skipped, 12)}: {reason}."
    yield from (f"Warning: {sentence}" for sentence in doubts(record))
    known = [counts["train"] for counts in record.protocol.get("labelled_rows", {}).values()]
    known = list(filter(None, known))  # Nothing is fitted to a factor that no training row labels.
    if (rows := min([len(evaluation.train.distinct.codes), *known])) < metrics.FEW_ROWS:
        kind = "labelled " if rows in known else "distinct " * (rows < len(evaluation.train.codes))
        yield (
            f"Warning: too few rows. Scores from {rows} {kind}training rows are noisy and biased: "
            f"use {metrics.FEW_ROWS:,} or more."
        )


def doubts(record: Record) -> Iterator[str]:
    """The record's warnings, each as its cause and the scores that it moves."""
    for cause, keys in record.protocol.get("warnings", {}).items():
        yield f"{cause}. That moves {some(keys, 20)}."


def _number(scores: Scores, key: str) -> str:
    return f"{scores[key]:z.2f}" if key in scores else "-"
