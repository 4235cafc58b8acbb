"""Score a trained model again after fast adaptation."""

import itertools
from typing import Any, Literal

from lightning_corrdis.adaptation.core import adapt_pool
from lightning_corrdis.adaptation.encoder import SourcePool
from lightning_corrdis.adaptation.maps import MAPS, checked_budgets, map_class
from lightning_corrdis.callbacks.evaluator import ScoreCallback, Scoring
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.figures.evidence import change_figure

Kind = Literal[*MAPS]  # type: ignore[valid-type]


class Adaptation(ScoreCallback):
    """Adapt the correlated pair with a few labels, at the end of `fit` and in `test`.

    Args:
        labels: The budgets of labelled rows. Without any, nothing is done.
        maps: The maps to fit; by default linear. The first one's scores go under `adapted_100/`,
            and each further one's under `adapted_100_gp/` and so on.
    """

    def __init__(self, labels: list[int] | None = None, maps: list[Kind] | None = None) -> None:
        super().__init__()
        self.labels = checked_budgets(labels) if labels else []
        self.maps = [kind for kind in dict.fromkeys(maps or ["linear"]) if map_class(kind)]

    def score(self, scoring: Scoring) -> None:
        if not (self.labels and scoring.final):
            return
        record, scored, seed = scoring.record, scoring.evaluation, scoring.plan.seed
        made: dict[str, Any] = {"maps": self.maps, "labels": self.labels, "seed": seed}
        record.protocol["adaptation"] = made
        if not scored.pairs:
            record.skip("adapted_*", "no pair of factors is named")
            return
        made["pair"] = pair = [scored.names[factor] for factor in scored.pairs[0]]
        stages = {}
        for budget, kind in itertools.product(self.labels, self.maps):
            name = f"adapted_{budget}" + ("" if kind == self.maps[0] else f"_{kind}")
            pool = SourcePool(kind, scored.backend, seed, scored, scoring.codes, scoring.population)
            try:
                result = adapt_pool(pool, budget, pair)
            except CorrdisError as reason:
                record.skip(f"{name}/*", str(reason))
            else:
                record.include(result.largest.record, f"{name}/")
                made[name] = result.record.protocol["adaptation"][result.largest.name]
                stages[f"{kind}, {budget:,} labels"] = name
        if stages and scoring.draw:
            scores = result.record.scores | record.scores
            scoring.figures["adaptation"] = change_figure(scores, scored.names, pair, stages)
