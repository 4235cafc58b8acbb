"""Say in plain words what an evaluation found."""

import itertools
import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lightning_corrdis import metrics
from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.core import Evaluation
from lightning_corrdis.factors.joint import Pair
from lightning_corrdis.io.record import Record

ENTANGLED = 0.1
"""A pair is entangled if it scores so much more than the median of the others."""
SLIGHTLY = 0.05
"""It is slightly entangled from this lead, if it also scores more than `ORDINARY`."""
ORDINARY = 0.1
"""About what independent pairs score in the paper. It stands in where there is no other pair."""
CORRELATED = 0.1
"""The |r| or Cramér's V from which two factors are called correlated."""
BY_CHANCE = 4
"""Among many pairs, a correlation under this / √rows may be chance, and is not listed."""
LEARNED = 0.05
"""The share of a baseline's errors that the code must avoid to be said to hold a factor."""
STANDARD_ERRORS = 2
"""The code's lead over the baseline must also be so many times the test rows' noise."""

WIDTH, _MOST_PAIRS, _MOST_NAMES = 100, 15, 4
_GLOBAL = {
    "dci/disentanglement": "DCI",
    "dci/completeness": "complete",
    "dci/informativeness": "inform.",
    "mig": "MIG",
    "sap": "SAP",
    "modularity": "modular",
    "explicitness": "explicit",
    "irs": "IRS",
    "beta_vae": "BetaVAE",
    "factor_vae": "FactorVAE",
}
_FAIRNESS = {"unfairness": "Unfairness", "parity": "Demographic parity gap"}
_UNSUPERVISED = {"total_correlation": "total correlation", "mutual_information": "information"}


def pair_latents(importance: FloatArray, pair: Pair) -> tuple[int, int]:
    """Each factor's most important latent, from an importance matrix (latents, factors).

    Where both name the same one, the factor that leans on it less takes the best of the rest by
    their summed importance.

    >>> pair_latents(np.array([[0.1, 0.0], [0.6, 0.7], [0.3, 0.3]]), (0, 1))
    (2, 1)
    """
    if len(importance) < 2:
        raise CorrdisError("the code has one latent, and a pair needs two: give more latents")
    shares = importance[:, list(pair)]
    first, second = shares.argmax(axis=0).tolist()
    if first != second:
        return first, second
    rest = np.where(np.arange(len(shares)) == first, -np.inf, shares.sum(axis=1))
    other = int(rest.argmax())
    return (first, other) if shares[first, 0] >= shares[first, 1] else (other, first)


def ranked_pairs(importance: FloatArray) -> list[Pair]:
    """All pairs of factors, the most entangled first. Of equals, one that shares a latent leads."""
    score = metrics.pairwise_entanglement(importance)
    pairs = itertools.combinations(range(len(score)), 2)
    return sorted(pairs, key=lambda p: (-score[p], -importance[:, list(p)].min(axis=1).max()))


@dataclass(frozen=True)
class Holding:
    """How well a factor is predicted on the test rows: accuracy, or R² if it is continuous.

    Attributes:
        codes: From the codes.
        chance: From nothing.
        baseline: From the true value of `partner`, or `chance` if no factor does better.
        partner: The other factor that predicts it best, if any beats chance.
        rows: How many test rows there are.
    """

    codes: float
    chance: float
    baseline: float
    partner: int | None
    rows: int

    @property
    def absent(self) -> bool:
        """Whether the codes do no better than chance."""
        return not _beats(self.codes, self.chance, self.rows)

    @property
    def doubtful(self) -> bool:
        """Whether all that the codes say of the factor may come from its partner."""
        return not _beats(self.codes, self.baseline, self.rows)


def holdings(evaluation: Evaluation, record: Record) -> dict[int, Holding]:
    """For each factor with an accuracy in `record`, on independent factors if there are any."""
    prefix, rows = "", evaluation
    if isinstance(evaluation.independent, Evaluation):
        prefix, rows = "independent/", evaluation.independent
    found, count = {}, len(rows.test.codes)
    for factor, name in enumerate(evaluation.names):
        if (accuracy := record.scores.get(f"{prefix}accuracy/{name}")) is not None:
            guesses = rows.baselines[factor]
            chance, best = guesses[factor], int(guesses.argmax())
            partner = best if _beats(guesses[best], chance, count) else None
            baseline = chance if partner is None else guesses[best]
            found[factor] = Holding(accuracy, float(chance), float(baseline), partner, count)
    return found


def _beats(score: float, baseline: float, rows: int) -> bool:
    share = min(max(baseline, 1 / rows), 1)
    noise = STANDARD_ERRORS * math.sqrt(share * (1 - share) / rows)
    # However few the rows, to halve the errors is enough.
    return score - baseline > max(LEARNED * (1 - baseline), min(noise, (1 - baseline) / 2))


def summary(evaluation: Evaluation, record: Record) -> str:
    """A short table and a few sentences on what `record` holds. No score is computed anew."""
    held, scores = holdings(evaluation, record), record.scores
    ranking = []
    if not evaluation.pairs and "entanglement" in record.matrices:
        ranking = ranked_pairs(evaluation.trees.importance)
    blocks = [
        [*_named_pairs(evaluation, record), *_ranking(evaluation, record, ranking)],
        [*_held(evaluation, held), *_unlearned(evaluation, record, held, ranking)],
        [*_global_table(evaluation, scores)],
        [*_other_scores(evaluation, scores), *_caveats(evaluation, record)],
    ]
    return "\n\n".join("\n".join(map(wrapped, block)) for block in blocks if block)


def wrapped(line: str) -> str:
    """A line of output, broken at `WIDTH` columns and without control characters."""
    line = "".join(c if c.isprintable() else " " for c in line)
    return textwrap.fill(line, WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def _named_pairs(evaluation: Evaluation, record: Record) -> Iterator[str]:
    pairs, scores = evaluation.pairs, record.scores
    if (score := scores.get("entanglement/pair")) is not None:
        median = scores.get("entanglement/median_other")
        subject = _both(evaluation, pairs[0]) if len(pairs) == 1 else f"The {len(pairs)} pairs"
        yield f"{subject}: {_verdict(score, median)}."
        against = "" if median is None else f", against a median of {median:.2f} for other pairs"
        yield f"  In the code: entanglement {score:.2f}{against}."
    for pair in pairs[:_MOST_NAMES]:
        who = "" if len(pairs) == 1 and score is not None else f", {_both(evaluation, pair)}"
        strength, measures = _dependence(evaluation, record, pair)
        verdict = "correlated" if strength >= CORRELATED else "about independent"
        gap = scores.get("data/likelihood_gap") if len(pairs) == 1 else None
        cost = "" if gap is None else f", likelihood gap {gap:.2f} nats"
        yield f"  In the data{who}: {verdict} ({measures}{cost})."


def _ranking(evaluation: Evaluation, record: Record, ranking: list[Pair]) -> Iterator[str]:
    if not ranking:
        return
    matrix, median = record.matrices["entanglement"], _median(record, ranking)
    shown = ranking if len(ranking) <= _MOST_PAIRS else ranking[:10]
    some = "" if shown is ranking else f", the top {len(shown)} of {len(ranking):,}"
    some += "" if median is None else f" (median {median:.2f})"
    yield f"Pairs by entanglement{some}, with their correlation in the data:"
    width = max(len(_both(evaluation, pair)) for pair in shown)
    for pair in shown:
        verdict = "ENTANGLED" if _stands_out(matrix[pair], median) else ""
        measures = _dependence(evaluation, record, pair, "V")[1]
        yield f"  {_both(evaluation, pair):<{width}}  {matrix[pair]:.2f} {verdict:<9}  {measures}"
    if not _stands_out(matrix[ranking[0]], median):
        alike = _stands_out(matrix[ranking[0]], None)
        yield "No pair stands out, but the scores are high." if alike else "No pair is entangled."
    found = sorted(((*_dependence(evaluation, record, p), p) for p in ranking), reverse=True)
    least = max(CORRELATED, min(BY_CHANCE / math.sqrt(len(evaluation.train.codes)), 0.5))
    strong = [f"{_both(evaluation, p)} ({text})" for size, text, p in found if size >= least]
    yield f"Correlated in the data: {_some(strong, 3, '; ') or 'no pair'}."


def _held(evaluation: Evaluation, held: dict[int, Holding]) -> Iterator[str]:
    where = "" if isinstance(evaluation.independent, str) else " on independent factors"
    for factor in sorted({f for pair in evaluation.pairs for f in pair} & held.keys()):
        holding = held[factor]
        measure = "R²" if evaluation.train.labels.continuous[factor] else "accuracy"
        others = f"{holding.chance:z.2f} by chance"
        if holding.partner is not None:
            others += f", {holding.baseline:.2f} from the true {_name(evaluation, holding.partner)}"
        yield f"{_name(evaluation, factor)}: {measure} {holding.codes:z.2f}{where} ({others})."
    if absent := [_name(evaluation, f) for f, holding in held.items() if holding.absent]:
        yield f"The code does not hold {_some(absent, 12)}: it does about as well as chance{where}."
    borrowed = [
        f"{_name(evaluation, f)} ({h.codes:.2f} from the code, {h.baseline:.2f} from the true "
        f"{_name(evaluation, h.partner)} alone)"
        for f, h in held.items()
        if h.partner is not None and h.doubtful and not h.absent
    ]
    if borrowed:
        yield f"The code may not hold {_some(borrowed, _MOST_NAMES)}."
    elif not absent and len(held) == len(evaluation.names) > 0:
        yield "The code holds something of every factor."


def _unlearned(
    evaluation: Evaluation, record: Record, held: dict[int, Holding], ranking: list[Pair]
) -> Iterator[str]:
    if "entanglement" not in record.matrices:
        return
    matrix, median = record.matrices["entanglement"], _median(record, ranking)
    pairs = evaluation.pairs or [pair for pair in ranking if _stands_out(matrix[pair], median)]
    doubtful = [f for f, h in held.items() if h.doubtful and any(f in pair for pair in pairs)]
    if doubtful:
        names = _some([_name(evaluation, factor) for factor in doubtful], _MOST_NAMES)
        high = "high " * any(_stands_out(matrix[pair], median) for pair in pairs)
        yield (
            f"Warning: {'the' if len(pairs) == 1 else 'a'} pair's {high}score may come from "
            f"a factor that was never learned ({names}). The trees predict such a factor through "
            "its partner's latents, which looks like entanglement."
        )


def _global_table(evaluation: Evaluation, scores: dict[str, float]) -> Iterator[str]:
    keys = [key for key in _GLOBAL if key in scores]
    rows = {"": "these rows" if isinstance(evaluation.independent, str) else "independent"}
    if isinstance(evaluation.independent, Evaluation):
        rows = {"": "correlated", "independent/": "independent"}
    if keys:
        yield " " * 11 + "".join(f"  {_GLOBAL[key]:>5}" for key in keys)
        for prefix, label in rows.items():
            cells = (_number(scores, prefix + key).rjust(max(len(_GLOBAL[key]), 5)) for key in keys)
            yield f"{label:<11}  " + "  ".join(cells)


def _other_scores(evaluation: Evaluation, scores: dict[str, float]) -> Iterator[str]:
    def listed(heading: str, prefix: str, words: dict[str, str]) -> Iterator[str]:
        found = [
            text.format(scores[prefix + k]) for k, text in words.items() if prefix + k in scores
        ]
        if found:
            yield f"{heading}: {', '.join(found)}."

    for key, heading in _FAIRNESS.items():
        yield from listed(
            heading, key, {"/pair": "{:.2f} for the pair", "/mean": "{:.2f} on average"}
        )
    between = {key: f"{text} {{:.2f}} nats" for key, text in _UNSUPERVISED.items()}
    yield from listed("Between latents", "unsupervised/", between)
    yield from listed("Validation", "validation/", {"elbo": "ELBO {:.1f}", "kl": "KL {:.1f} nats"})
    unseen = {
        "unseen_share": "{:.0%} of all",
        "reconstruction_unseen": "reconstruction error {:.4g}",
        "reconstruction_seen": "against {:.4g} on seen ones",
        "reconstruction_baseline": "and {:.4g} for the mean image",
    }
    yield from listed("Unseen combinations", "ood/", unseen)
    shifts = [
        f"{_name(evaluation, factor)} {_number(scores, f'ood/accuracy_seen/{name}')} / "
        + _number(scores, f"ood/accuracy_unseen/{name}")
        for factor, name in enumerate(evaluation.names)
        if f"ood/accuracy_unseen/{name}" in scores
    ]
    if shifts:
        yield f"  Accuracy, seen / unseen: {_some(shifts, 8)}."


def _caveats(evaluation: Evaluation, record: Record) -> Iterator[str]:
    flags = evaluation.train.labels.continuous
    if continuous := [_name(evaluation, factor) for factor, flag in enumerate(flags) if flag]:
        yield (
            f"Continuous: {_some(continuous, 8)}. Scored with regression trees (R² for accuracy) "
            "and with information in 20 bins."
        )
    by_reason: dict[str, list[str]] = {}
    for keys, reason in record.protocol.get("skipped", {}).items():
        by_reason.setdefault(reason, []).append(keys)
    for reason, skipped in by_reason.items():
        yield f"Skipped {', '.join(skipped)}: {reason}."
    if (rows := len(evaluation.train.codes)) < metrics.FEW_ROWS:
        yield (
            f"Warning: too few rows. Scores from {rows} training rows are noisy and biased: "
            f"use {metrics.FEW_ROWS:,} or more."
        )


def _dependence(
    evaluation: Evaluation, record: Record, pair: Pair, v_name: str = "Cramér's V"
) -> tuple[float, str]:
    """How strongly two factors depend on each other, and the measures of that in words."""
    v = float(evaluation.association[pair])
    if not all(evaluation.train.labels.ordered[factor] for factor in pair):
        return v, f"{v_name} = {v:.2f}"
    r = float(record.matrices["correlation"][pair])
    # r misses a dependence that is not monotonic.
    curved = v > abs(r) + CORRELATED
    return max(v, abs(r)), f"r = {r:z.2f}" + f", {v_name} = {v:.2f}" * curved


def _stands_out(score: float, median: float | None, lead: float = ENTANGLED) -> bool:
    return score > (ORDINARY if median is None else median) + lead


def _verdict(score: float, median: float | None) -> str:
    if _stands_out(score, median):
        return "ENTANGLED"
    if score > ORDINARY and _stands_out(score, median, SLIGHTLY):
        return "SLIGHTLY ENTANGLED"
    if _stands_out(score, None):
        return "NO MORE ENTANGLED than the other pairs, which score high too"
    return "NOT ENTANGLED"


def _median(record: Record, ranking: list[Pair]) -> float | None:
    return record.scores.get("entanglement/median_other") if len(ranking) != 1 else None


def _name(evaluation: Evaluation, factor: int) -> str:
    name = evaluation.names[factor]
    return name if len(name) <= 27 else f"{name[:13]}…{name[-13:]}"


def _both(evaluation: Evaluation, pair: Pair) -> str:
    return " and ".join(_name(evaluation, factor) for factor in pair)


def _some(texts: Sequence[str], most: int, separator: str = ", ") -> str:
    return separator.join(texts[:most]) + f" and {len(texts) - most:,} more" * (len(texts) > most)


def _number(scores: dict[str, float], key: str) -> str:
    return f"{scores[key]:z.2f}" if key in scores else "-"
