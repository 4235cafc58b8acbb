"""Judge the paper's six findings by fixed rules, once by the leak and once by the paper's score."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from lightning_corrdis.study.report import published
from lightning_corrdis.study.report import score_columns as columns
from lightning_corrdis.study.report.cohorts import Cohort, Series, number
from lightning_corrdis.study.report.results import RunRecord, adaptations, adapted_key
from lightning_corrdis.study.report.score_columns import MEAN_IMAGE, SEEN, UNFAIRNESS, UNSEEN
from lightning_corrdis.study.report.spread import Spread

MIN_SEEDS = 3
STRONG, WEAK = 0.4, 0.7
HELD, UNCLEAR, FAILED, TOO_FEW = "held", "unclear", "did not hold", "too few runs"

CLAIMS = {
    1: "The pair's entanglement rises as σ falls, while the other pairs' stays flat",
    2: "Global scores show that less clearly than a pairwise score",
    3: "The pair's unfairness rises with the correlation",
    4: "100 labels remove most of the entanglement",
    5: "Weak supervision removes it with no labels, and lowers the unfairness",
    6: "Models still reconstruct combinations that they never saw",
}
RULES = {
    1: "The pair's score is clearly higher at the smallest σ than at the largest, no step towards "
    "a smaller σ clearly lowers it, and the others' means span less than half of that rise.",
    2: "Between the same two σ, the pair's score rises, and by more standard deviations (Cohen's "
    "d) than any global score falls. It is unclear unless the pair's rise is clear.",
    3: "The pair's unfairness is clearly higher at the smallest σ than at the largest, and no step "
    "towards a smaller σ clearly lowers it.",
    4: "For each map and each σ up to 0.4: the pair's score clearly falls, by more than half of "
    "its excess over the other pairs.",
    5: "At the smallest σ that both have, against the unsupervised method with the most runs: the "
    "pair's score is clearly lower, by more than three quarters of that method's excess over the "
    "other pairs, and the pair's unfairness is clearly lower.",
    6: "At the smallest σ with unseen combinations, their error is at most twice that on seen "
    "ones, and under half of the mean image's.",
}

Cells = dict[str, list[RunRecord]]


@dataclass(frozen=True)
class Ruling:
    """A verdict, with the figures that it rests on."""

    verdict: str
    evidence: str


@dataclass(frozen=True)
class Finding:
    """One claim for one series.

    Attributes:
        rulings: By what was measured. The first gives the verdict, and is the leak's for a
            claim about entanglement.
    """

    number: int
    subject: str
    rulings: dict[str, Ruling]

    @property
    def claim(self) -> str:
        """What the paper found."""
        return CLAIMS[self.number]

    @property
    def verdict(self) -> str:
        """Whether the claim held."""
        return next(iter(self.rulings.values())).verdict

    @property
    def judged(self) -> set[str]:
        """The verdicts of the measures that had enough runs. Two mean that they disagree."""
        return {ruling.verdict for ruling in self.rulings.values()} - {TOO_FEW}


def judge(cohort: Cohort) -> list[Finding]:
    """Each claim for every series that the paper is about, in the claims' order.

    Where some series has the runs for a claim, those that lack them are left out.
    """
    theirs = [series for series in cohort.series if published.variant_of(series)]
    plain = [series for series in theirs if not series.runs[0].paired]
    found = []
    for series in plain:
        found += [
            _both_ways(1, series.label, partial(_rises, series)),
            _both_ways(2, series.label, partial(_global_scores, series)),
            Finding(3, series.label, {"unfairness": _unfairness(series)}),
            *_adaptations(series),
            Finding(6, series.label, {"reconstruction": _unseen(series)}),
        ]
    for series in theirs:
        if plain and series not in plain:
            alone = max(plain, key=lambda series: len(series.runs))
            subject = f"{series.label} against {alone.label}"
            found.append(_both_ways(5, subject, partial(_weak, series, alone)))
    findings = []
    for claim in CLAIMS:
        own = [finding for finding in found if finding.number == claim]
        # Every adapted series was meant for its claim, so none is passed over in silence.
        findings += own if claim == 4 else [f for f in own if f.judged] or own[:1]
    return findings


def tally(findings: list[Finding]) -> str:
    """The verdicts on one claim by each measure, and how often the measures disagree."""
    parts = []
    for measure in findings[0].rulings:
        counts = Counter(finding.rulings[measure].verdict for finding in findings)
        said = (v if len(counts) == 1 else f"{v} for {n}" for v, n in counts.items())
        parts.append(f"by {measure}, {', '.join(said)}")
    if disputed := sum(len(finding.judged) > 1 for finding in findings):
        parts.append(f"they disagree on {disputed} of {len(findings)}")
    return "; ".join(parts)


def _both_ways(claim: int, subject: str, rule: Callable[[str, str], Ruling]) -> Finding:
    rulings = {
        "the leak": rule(columns.LEAK.key, columns.LEAK_OTHERS.key),
        "the paper's score": rule(columns.PAPER.key, columns.PAPER_OTHERS.key),
    }
    return Finding(claim, subject, rulings)


def _rises(series: Series, key: str, rest: str) -> Ruling:
    if not (cells := _range(series, key, rest)):
        return _no_range(series, key)
    pair, others = _spreads(cells, key), _spreads(cells, rest)
    span = max(other.mean for other in others) - min(other.mean for other in others)
    holds = _ordered(pair) and span < (pair[0].mean - pair[-1].mean) / 2
    evidence = f"pair {_list(*pair)}; others {_list(*others)}; {_where(cells)}"
    evidence += _lacking(series.runs, key, rest)
    return _ruling(holds, pair[0].clearly_above(pair[-1]), evidence)


def _global_scores(series: Series, key: str, _: str) -> Ruling:
    if not (cells := _range(series, key, columns.DCI.key)):
        return _no_range(series, key)
    ends = {sigma: cells[sigma] for sigma in (next(iter(cells)), next(reversed(cells)))}
    strong, weak = _spreads(ends, key)
    rise = strong.effect_over(weak)
    evidence, falls = [f"pair {_list(strong, weak)}, d = {rise:.1f}"], []
    for column in (columns.DCI, columns.MIG, *columns.STANDARD):
        low, high = _spreads(ends, column.key)
        if min(len(low), len(high)) >= MIN_SEEDS:
            falls.append(high.effect_over(low))
            evidence.append(f"{column.title} {_list(low, high)}, d = {falls[-1]:.1f}")
    evidence.append(_where(ends) + _lacking(series.runs, key))
    return _ruling(rise > max(0, *falls), strong.clearly_above(weak), "; ".join(evidence))


def _unfairness(series: Series) -> Ruling:
    if not (cells := _range(series, UNFAIRNESS.key)):
        return _no_range(series, UNFAIRNESS.key)
    spreads = _spreads(cells, UNFAIRNESS.key)
    evidence = f"{_list(*spreads)}; {_where(cells)}"
    return _ruling(_ordered(spreads), spreads[0].clearly_above(spreads[-1]), evidence)


def _adaptations(series: Series) -> Iterator[Finding]:
    for sigma, runs in _strong(series.by_sigma).items():
        for kind in [kind for kind, labels in adaptations(runs) if labels == 100]:
            subject = f"{series.label}, {kind} map, σ = {sigma}"
            yield _both_ways(4, subject, partial(_adaptation, runs, kind))


def _adaptation(every: list[RunRecord], kind: str, key: str, rest: str) -> Ruling:
    adapted = adapted_key(key, 100, kind)
    # Codes that lack a factor cannot be adapted, which flatters the mean of the rest.
    runs, lacking = _having(every, key, rest, adapted), _lacking(every, key, rest, adapted)
    if len(runs) < MIN_SEEDS:
        return Ruling(TOO_FEW, f"needs {key} before and after for {MIN_SEEDS} seeds{lacking}")
    before, others, after = (Spread.of(runs, k) for k in (key, rest, adapted))
    # The same models are scored twice, so each run's own fall is what varies.
    fall = Spread(tuple(a - b for a, b in zip(before.values, after.values, strict=True)))
    share, removed = _removed(before, after, others)
    evidence = f"{removed}; {len(runs)} seeds{lacking}"
    return _ruling(share > 1 / 2, fall.clearly_above(Spread((0.0,))), evidence)


def _weak(series: Series, plain: Series, key: str, rest: str) -> Ruling:
    paired, alone = (_strong(_enough(s, key, rest, UNFAIRNESS.key)) for s in (series, plain))
    lacking = _lacking([*series.runs, *plain.runs], key, rest)
    sigma = next((sigma for sigma in paired if sigma in alone), None)
    if sigma is None:
        needs = f"needs {key} and unfairness from {MIN_SEEDS} seeds of each at one σ up to {STRONG}"
        return Ruling(TOO_FEW, needs + lacking)
    cells = {"without": alone[sigma], "with": paired[sigma]}
    (before, after), (unfair, fair) = _spreads(cells, key), _spreads(cells, UNFAIRNESS.key)
    share, removed = _removed(before, after, Spread.of(alone[sigma], rest))
    return _ruling(
        share > 3 / 4 and fair.mean < unfair.mean,
        before.clearly_above(after) and unfair.clearly_above(fair),
        f"{removed}; unfairness {_list(unfair)} to {_list(fair)}; at σ = {sigma} with "
        f"{len(before)} seeds without pairs and {len(after)} with{lacking}",
    )


def _unseen(series: Series) -> Ruling:
    errors = SEEN, UNSEEN, MEAN_IMAGE
    if not (cells := _enough(series, *(column.key for column in errors))):
        needs = f"needs {MIN_SEEDS} seeds with evaluation.extra [ood] and unseen combinations"
        return Ruling(TOO_FEW, needs)
    sigma, runs = next(iter(cells.items()))
    seen, unseen, mean_image = (Spread.of(runs, column.key) for column in errors)
    holds = unseen.mean <= 2 * seen.mean and unseen.mean < mean_image.mean / 2
    evidence = f"error unseen {_list(unseen)}, seen {_list(seen)}, mean image {_list(mean_image)}"
    return _ruling(holds, True, f"{evidence}; {_where({sigma: runs})}")


def _ruling(holds: bool, clear: bool, evidence: str) -> Ruling:
    return Ruling(FAILED if not holds else HELD if clear else UNCLEAR, evidence)


def _having(runs: list[RunRecord], *keys: str) -> list[RunRecord]:
    return [run for run in runs if all(key in run.scores for key in keys)]


def _lacking(runs: list[RunRecord], *keys: str) -> str:
    count = len(runs) - len(_having(runs, *keys))
    return f"; this score is missing in {count} of {len(runs)} runs" if count else ""


def _enough(series: Series, *keys: str) -> Cells:
    """The runs with all these scores, at each σ where they come from enough seeds."""
    cells = {s: _having(runs, *keys) for s, runs in series.by_sigma.items() if number(s) > 0}
    return {sigma: runs for sigma, runs in cells.items() if len(runs) >= MIN_SEEDS}


def _strong(cells: Cells) -> Cells:
    return {sigma: runs for sigma, runs in cells.items() if number(sigma) <= STRONG}


def _range(series: Series, *keys: str) -> Cells:
    """The same, or nothing unless they reach from a strong correlation to a weak one."""
    cells = _enough(series, *keys)
    return cells if _strong(cells) and max(map(number, cells)) >= WEAK else {}


def _no_range(series: Series, key: str) -> Ruling:
    needs = f"needs {key} from {MIN_SEEDS} seeds at a σ up to {STRONG} and at one from {WEAK}"
    return Ruling(TOO_FEW, needs + _lacking(series.runs, key))


def _ordered(spreads: list[Spread]) -> bool:
    reversed_step = any(weak.clearly_above(strong) for strong, weak in pairwise(spreads))
    return spreads[0].mean > spreads[-1].mean and not reversed_step


def _removed(before: Spread, after: Spread, others: Spread) -> tuple[float, str]:
    """The share of the pair's excess over the others that a remedy removes, and that in words."""
    figures = f"pair {_list(before)} to {_list(after)}; others {_list(others)}"
    if before.mean <= others.mean:
        return 0.0, f"{figures}; no excess to remove"
    share = (before.mean - after.mean) / (before.mean - others.mean)
    return share, f"{figures}; {share:.0%} of the excess removed"


def _spreads(cells: Cells, key: str) -> list[Spread]:
    return [Spread.of(runs, key) for runs in cells.values()]


def _list(*spreads: Spread) -> str:
    largest = max(abs(spread.mean) for spread in spreads)
    digits = 2 if largest >= 0.1 else 3 if largest >= 0.01 else 4
    return ", ".join(f"{spread.mean:.{digits}f} (sd {spread.sd:.{digits}f})" for spread in spreads)


def _where(cells: Cells) -> str:
    counts = [str(len(runs)) for runs in cells.values()]
    if len(counts) > 1 and len(set(counts)) == 1:
        return f"at σ = {', '.join(cells)} with {counts[0]} seeds each"
    return f"at σ = {', '.join(cells)} with {', '.join(counts)} seeds"
