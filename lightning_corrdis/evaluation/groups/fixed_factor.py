"""The BetaVAE and FactorVAE scores."""

from typing import TYPE_CHECKING, ClassVar

from lightning_corrdis import metrics
from lightning_corrdis.evaluation.hazards import Hazard
from lightning_corrdis.evaluation.metric import Findings, Metric
from lightning_corrdis.evaluation.sample import Unavailable
from lightning_corrdis.streams import Stream

if TYPE_CHECKING:
    from lightning_corrdis.evaluation.core import Evaluation


class FixedFactor(Metric):
    """How well the code tells which factor a group of rows shares, from a group for each row."""

    compares_factors = True
    name = "intervention"
    columns: ClassVar = {"beta_vae": "BetaVAE", "factor_vae": "FactorVAE"}
    moved_by: ClassVar = dict.fromkeys([Hazard.SCALE, Hazard.UNEVEN], tuple(columns))

    def measure(self, evaluation: "Evaluation") -> Findings:
        if isinstance(world := evaluation.interventions, Unavailable):
            return Findings(skipped={"beta_vae, factor_vae": world.reason})
        scorers = {"beta_vae": metrics.beta_vae_score, "factor_vae": metrics.factor_vae_score}
        return Findings(
            evaluation.and_on_pair(
                lambda columns: {
                    key: score(
                        world.sample,
                        world.represent,
                        Stream.INTERVENTIONS.rng(evaluation.seed),
                        columns=columns,
                        train_groups=len(evaluation.train.codes),
                        test_groups=len(evaluation.test.codes),
                    )
                    for key, score in scorers.items()
                }
            )
        )
