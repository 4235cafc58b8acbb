"""Score a trained model again after fast adaptation."""

import itertools
from typing import Any

from lightning_corrdis.adaptation.drawing import fit_on_source
from lightning_corrdis.adaptation.fits import Aftermath
from lightning_corrdis.adaptation.kinds import Kind, require_budget, require_kind
from lightning_corrdis.callbacks.evaluator import ScoreCallback
from lightning_corrdis.callbacks.scoring import Scoring
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.core import Evaluation
from lightning_corrdis.evaluation.wording import holdings
from lightning_corrdis.io.record import Record


class Adaptation(ScoreCallback):
    """Adapt the correlated pair with a few labels, at the end of `fit` and in `test`.

    Args:
        labels: The budgets of labelled rows. Without any, nothing is done.
        maps: The maps to fit; by default linear. The first one's scores go under `adapted_100/`,
            and each further one's under `adapted_100_gp/` and so on. Those on independent factors
            follow, as in `adapted_100/independent/`.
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
        protocol: dict[str, Any] = {"maps": self.maps, "labels": self.labels, "seed": seed}
        record.protocol["adaptation"] = protocol
        if obstacle := _obstacle(before):
            record.skip("adapted_*", obstacle)
            return
        protocol["pair"] = pair = [before.names[factor] for factor in before.pairs[0]]
        stages = {}
        for budget, kind in itertools.product(self.labels, self.maps):
            name = f"adapted_{budget}" + ("" if kind == self.maps[0] else f"_{kind}")
            try:
                fit = fit_on_source(before, scoring.codes, scoring.population, kind, budget, seed)
                Aftermath(before, fit).add_to(record, name)
            except CorrdisError as reason:
                record.skip(f"{name}/*", str(reason))
            else:
                stages[f"{kind}, {budget:,} labels"] = name
        if stages and scoring.draw:
            from lightning_corrdis.figures.before_after import change_figure

            scores = before.disentanglement | before.findings("leak").scores | record.scores
            scoring.figures["adaptation"] = change_figure(scores, before.names, pair, stages)


def _obstacle(evaluation: Evaluation) -> str | None:
    """Why these codes cannot be adapted, if they cannot."""
    if not evaluation.pairs:
        return "no pair of factors is named"
    accuracies = Record()
    evaluation.add_to(accuracies, "disentanglement")
    held = holdings(evaluation, accuracies)
    absent = [evaluation.names[f] for f in evaluation.pairs[0] if f in held and held[f].absent]
    return f"the codes do not hold {' or '.join(absent)}" if absent else None
