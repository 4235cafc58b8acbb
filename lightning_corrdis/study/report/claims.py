"""Judge the paper's six findings on a family of runs, by fixed rules."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from lightning_corrdis.study.report.cohorts import Family, Series, number
from lightning_corrdis.study.report.results import Result, adaptations, adapted_key
from lightning_corrdis.study.report.spread import Spread

MIN_SEEDS = 3
STRONG, WEAK = 0.4, 0.7
HELD, UNCLEAR, FAILED, TOO_FEW = "held", "unclear", "did not hold", "too few runs"

PAIR, OTHERS, UNFAIRNESS = "entanglement/pair", "entanglement/median_other", "unfairness/pair"
SEEN, UNSEEN, BASELINE = (f"ood/reconstruction_{rows}" for rows in ("seen", "unseen", "baseline"))
GLOBAL_SCORES = {
    "dci/disentanglement": "DCI",
    "mig": "MIG",
    "sap": "SAP",
    "modularity": "modularity",
    "irs": "IRS",
    "beta_vae": "BetaVAE score",
    "factor_vae": "FactorVAE score",
}

CLAIMS = {
    1: "The pair's entanglement rises as σ falls, while the other pairs' stays flat",
    2: "Global scores show that less clearly than the pairwise score",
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
    5: "At the smallest σ that both have, against the largest unsupervised series: the pair's "
    "score is clearly lower, by more than three quarters of that series' excess over the other "
    "pairs, and the pair's unfairness is clearly lower.",
    6: "At the smallest σ with unseen combinations, their error is at most twice that on seen "
    "ones, and under half of the mean image's.",
}

Cells = dict[str, list[Result]]


@dataclass(frozen=True)
class Finding:
    """The verdict on one claim for one series, with the figures that it rests on."""

    number: int
    subject: str
    verdict: str
    evidence: str

    @property
    def claim(self) -> str:
        """What the paper found."""
        return CLAIMS[self.number]


def judge(family: Family) -> list[Finding]:
    """A verdict on each claim for every series that can bear on it, in the claims' order."""
    plain = [series for series in family.leading if not series.paired]
    found: list[Finding] = []
    for series in plain:
        found += [_rises(series), _global_scores(series), _unfairness(series)]
        found += [*_adaptation(series), _unseen(series)]
    found += [_weak(series, plain[0]) for series in family.leading if series.paired and plain]
    needs = {4: "runs with adaptation.labels [100]", 5: "runs with pairs, and runs without"}
    findings = []
    for claim in CLAIMS:
        own = [finding for finding in found if finding.number == claim]
        judged = [finding for finding in own if finding.verdict != TOO_FEW]
        lacking = Finding(claim, "", TOO_FEW, f"needs {needs.get(claim, 'unsupervised runs')}")
        # Every adapted series was meant for its claim, so none is passed over in silence.
        findings += (own if claim == 4 else judged or own[:1]) or [lacking]
    return findings


def _rises(series: Series) -> Finding:
    cells = _range(series, PAIR, OTHERS)
    if not cells:
        return _no_range(1, series, PAIR)
    pair, others = _spreads(cells, PAIR), _spreads(cells, OTHERS)
    span = max(other.mean for other in others) - min(other.mean for other in others)
    holds = _ordered(pair) and span < (pair[0].mean - pair[-1].mean) / 2
    evidence = f"pair {_list(pair)}; others {_list(others)}; {_where(cells)}"
    return Finding(1, series.label, _verdict(holds, pair[0].clearly_above(pair[-1])), evidence)


def _global_scores(series: Series) -> Finding:
    cells = _range(series, PAIR, "dci/disentanglement")
    if not cells:
        return _no_range(2, series, f"{PAIR} and dci/disentanglement")
    ends = {sigma: cells[sigma] for sigma in (next(iter(cells)), next(reversed(cells)))}
    strong, weak = _spreads(ends, PAIR)
    rise = strong.effect_over(weak)
    evidence, falls = [f"pair {_list([strong, weak])} (d = {rise:.1f})"], []
    for key, name in GLOBAL_SCORES.items():
        low, high = _spreads(ends, key)
        if min(low.seeds, high.seeds) >= MIN_SEEDS:
            falls.append(high.effect_over(low))
            evidence.append(f"{name} {_list([low, high])} (d = {falls[-1]:.1f})")
    verdict = _verdict(rise > max(0, *falls), strong.clearly_above(weak))
    return Finding(2, series.label, verdict, "; ".join([*evidence, _where(ends)]))


def _unfairness(series: Series) -> Finding:
    cells = _range(series, UNFAIRNESS)
    if not cells:
        return _no_range(3, series, UNFAIRNESS)
    unfairness = _spreads(cells, UNFAIRNESS)
    verdict = _verdict(_ordered(unfairness), unfairness[0].clearly_above(unfairness[-1]))
    return Finding(3, series.label, verdict, f"unfairness {_list(unfairness)}; {_where(cells)}")


def _adaptation(series: Series) -> Iterator[Finding]:
    for kind in [kind for kind, labels in adaptations(series.runs) if labels == 100]:
        key, subject = adapted_key(PAIR, 100, kind), f"{series.label}, {kind} map"
        cells = _enough(series, PAIR, OTHERS, key)
        for sigma, every in _strong(series.by_sigma).items():
            unadapted = _unadapted(every, key)
            if not (runs := cells.get(sigma)):
                if unadapted or Spread.of(every, key):
                    needs = f"needs {MIN_SEEDS} adapted seeds at σ = {sigma}{unadapted}"
                    yield Finding(4, subject, TOO_FEW, needs)
                continue
            before, others, after = (Spread.of(runs, k) for k in (PAIR, OTHERS, key))
            # The same models are scored twice, so each run's own fall is what varies.
            fall = Spread(tuple(run.scores[PAIR] - run.scores[key] for run in runs), after.seeds)
            share, removed = _removed(before, after, others)
            verdict = _verdict(share > 1 / 2, fall.clearly_above(Spread((0.0,), 1)))
            evidence = f"pair {before} to {after}; others {others}; {removed}"
            evidence += f"; {_where({sigma: runs})}{unadapted}"
            yield Finding(4, subject, verdict, evidence)


def _unadapted(runs: list[Result], key: str) -> str:
    """Codes that lack a factor cannot be adapted, which flatters the mean of the rest."""
    asked = [run for run in runs if 100 in (run.protocol.get("adaptation.labels") or ())]
    count = sum(key not in run.scores for run in asked)
    return f"; {count} could not be adapted" if count else ""


def _weak(series: Series, plain: Series) -> Finding:
    subject = f"{series.label} against {plain.label}"
    paired, alone = (_strong(_enough(s, PAIR, OTHERS, UNFAIRNESS)) for s in (series, plain))
    sigma = next((sigma for sigma in paired if sigma in alone), None)
    if sigma is None:
        needs = f"needs {MIN_SEEDS} seeds of each, with {UNFAIRNESS}, at one σ up to {STRONG}"
        return Finding(5, subject, TOO_FEW, needs)
    cells = {"without": alone[sigma], "with": paired[sigma]}
    (before, after), (unfair, fair) = _spreads(cells, PAIR), _spreads(cells, UNFAIRNESS)
    others = Spread.of(alone[sigma], OTHERS)
    share, removed = _removed(before, after, others)
    verdict = _verdict(
        share > 3 / 4 and fair.mean < unfair.mean,
        before.clearly_above(after) and unfair.clearly_above(fair),
    )
    evidence = (
        f"pair {before} to {after}; others {others}; {removed}; unfairness {unfair} to {fair}; "
        f"at σ = {sigma} with {len(before)} runs without pairs and {len(after)} with"
    )
    return Finding(5, subject, verdict, evidence)


def _unseen(series: Series) -> Finding:
    cells = _enough(series, SEEN, UNSEEN, BASELINE)
    if not cells:
        needs = f"needs {MIN_SEEDS} seeds with evaluation.extra [ood] and unseen combinations"
        return Finding(6, series.label, TOO_FEW, needs)
    sigma, runs = next(iter(cells.items()))
    seen, unseen, baseline = (Spread.of(runs, key) for key in (SEEN, UNSEEN, BASELINE))
    holds = unseen.mean <= 2 * seen.mean and unseen.mean < baseline.mean / 2
    evidence = f"error unseen {unseen}, seen {seen}, mean image {baseline}; {_where({sigma: runs})}"
    return Finding(6, series.label, _verdict(holds, clear=True), evidence)


def _verdict(holds: bool, clear: bool) -> str:
    return FAILED if not holds else HELD if clear else UNCLEAR


def _enough(series: Series, *keys: str) -> Cells:
    """The runs with all these scores, at each σ where they come from enough seeds."""
    cells = {
        sigma: [run for run in runs if all(key in run.scores for key in keys)]
        for sigma, runs in series.by_sigma.items()
        if number(sigma) > 0
    }
    return {s: runs for s, runs in cells.items() if Spread.of(runs, keys[0]).seeds >= MIN_SEEDS}


def _strong(cells: Cells) -> Cells:
    return {sigma: runs for sigma, runs in cells.items() if number(sigma) <= STRONG}


def _range(series: Series, *keys: str) -> Cells:
    """The same, or nothing unless they reach from a strong correlation to a weak one."""
    cells = _enough(series, *keys)
    return cells if _strong(cells) and max(map(number, cells)) >= WEAK else {}


def _no_range(claim: int, series: Series, keys: str) -> Finding:
    needs = f"needs {keys} from {MIN_SEEDS} seeds at a σ up to {STRONG} and at one from {WEAK}"
    return Finding(claim, series.label, TOO_FEW, needs)


def _ordered(spreads: list[Spread]) -> bool:
    reversed_step = any(weak.clearly_above(strong) for strong, weak in pairwise(spreads))
    return spreads[0].mean > spreads[-1].mean and not reversed_step


def _removed(before: Spread, after: Spread, others: Spread) -> tuple[float, str]:
    """The share of the pair's excess over the others that a remedy removes, and that in words."""
    if before.mean <= others.mean:
        return 0.0, "no excess to remove"
    share = (before.mean - after.mean) / (before.mean - others.mean)
    return share, f"{share:.0%} of the excess removed"


def _spreads(cells: Cells, key: str) -> list[Spread]:
    return [Spread.of(runs, key) for runs in cells.values()]


def _list(spreads: list[Spread]) -> str:
    return ", ".join(map(str, spreads))


def _where(cells: Cells) -> str:
    counts = [str(len(runs)) for runs in cells.values()]
    if len(counts) > 1 and len(set(counts)) == 1:
        return f"at σ = {', '.join(cells)} with {counts[0]} runs each"
    return f"at σ = {', '.join(cells)} with {', '.join(counts)} runs"
