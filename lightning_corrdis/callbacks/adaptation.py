"""Score a trained model again after fast adaptation."""

from dataclasses import replace

from lightning_corrdis.adaptation.drawing import adapt_on_source
from lightning_corrdis.adaptation.maps import Kind, require_budget, require_kind
from lightning_corrdis.callbacks.base import ScoreCallback, Scoring
from lightning_corrdis.errors import CorrdisError


class Adaptation(ScoreCallback):
    """Adapt the correlated pair with a few labels, at the end of `fit` and in `test`.

    Args:
        labels: The budgets of labelled rows. Without any, nothing is done.
        maps: The maps to fit; by default linear. The first one's scores go under `adapted_100/`,
            and each further one's under `adapted_100_gp/` and so on.
    """

    def __init__(self, labels: list[int] | None = None, maps: list[Kind] | None = None) -> None:
        super().__init__()
        self.labels = sorted(set(labels or ()))
        self.maps: list[Kind] = list(dict.fromkeys(maps or ["linear"]))
        for budget in self.labels:
            require_budget(budget)
        for kind in self.maps:
            require_kind(kind)

    def score(self, scoring: Scoring) -> None:
        if not (self.labels and scoring.final):
            return
        record, before, seed = scoring.record, scoring.evaluation, scoring.plan.seed
        record.protocol["adaptation"] = {"maps": self.maps, "labels": self.labels, "seed": seed}
        if not before.pairs:
            record.skip("adapted_*", "no pair of factors is named")
            return
        pair = before.pairs[0]
        record.protocol["adaptation"]["pair"] = [before.names[factor] for factor in pair]
        for budget in self.labels:
            for kind in self.maps:
                name = f"adapted_{budget}" + ("" if kind == self.maps[0] else f"_{kind}")
                try:
                    outcome = adapt_on_source(
                        before, scoring.codes, scoring.population, pair, kind, budget, seed
                    )
                    after = replace(outcome.after, independent="they were not asked for")
                    replace(outcome, after=after).add_to(record, name)
                except CorrdisError as reason:
                    record.skip(f"{name}/*", str(reason))
