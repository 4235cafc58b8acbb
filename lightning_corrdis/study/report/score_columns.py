"""The scores that a report compares, with their names."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.study.report.results import RunRecord


@dataclass(frozen=True)
class ScoreColumn:
    """A score's key, its name, which way is better if either is, and its decimal places."""

    key: str
    title: str
    better: Literal["lower", "higher"] | None = None
    digits: int = 2

    @property
    def heading(self) -> str:
        """The name, with an arrow that points the better way."""
        return self.title + {"lower": " ↓", "higher": " ↑", None: ""}[self.better]

    @property
    def axis(self) -> str:
        """The same for a figure, where an arrow would be turned with the label."""
        return self.title + (f" ({self.better} is better)" if self.better else "")


LEAK = ScoreColumn("leak/pair", "Leak", "lower")
LEAK_OTHERS = ScoreColumn("leak/median_other", "Leak, other pairs", "lower")
PAPER = ScoreColumn("entanglement/pair", "Paper's score", "lower")
PAPER_OTHERS = ScoreColumn("entanglement/median_other", "Paper's score, other pairs", "lower")
FROM_INFORMATION = ScoreColumn("entanglement_mi/pair", "Paper's score, from information", "lower")
UNFAIRNESS = ScoreColumn("unfairness/pair", "Unfairness", "lower", 3)
DCI = ScoreColumn("dci/disentanglement", "DCI", "higher")
MIG = ScoreColumn("mig", "MIG", "higher")
RECONSTRUCTION = ScoreColumn("validation/reconstruction", "Reconstruction", "lower", 1)
ELBO = ScoreColumn("validation/elbo", "ELBO", "higher", 1)
SEEN = ScoreColumn("ood/reconstruction_seen", "Error, seen", "lower", 4)
UNSEEN = ScoreColumn("ood/reconstruction_unseen", "Error, unseen", "lower", 4)
MEAN_IMAGE = ScoreColumn("ood/reconstruction_baseline", "Error of the mean image", None, 4)

ANGLE = ScoreColumn("angle/pair", "Angle in degrees", "higher", 0)
PARITY = ScoreColumn("parity/pair", "Parity", "lower", 3)

OF_THE_MODEL = (
    DCI,
    MIG,
    ScoreColumn("infomec/modularity", "InfoM", "higher"),
    ScoreColumn("infomec/explicitness", "InfoE", "higher"),
    ScoreColumn("infomec/compactness", "InfoC", "higher"),
    RECONSTRUCTION,
    ELBO,
)
CONDITIONAL = ScoreColumn("cvae/nll", "Negative log-likelihood", "lower")
STANDARD = (
    ScoreColumn("sap", "SAP", "higher"),
    ScoreColumn("modularity", "Modularity", "higher"),
    ScoreColumn("irs", "IRS", "higher"),
    ScoreColumn("beta_vae", "BetaVAE score", "higher"),
    ScoreColumn("factor_vae", "FactorVAE score", "higher"),
)
FURTHER = (
    ScoreColumn("data/pearson_r", "Pearson r"),
    LEAK_OTHERS,
    ANGLE,
    ScoreColumn("independent/leak/pair", "Leak, independent rows", "lower"),
    PAPER_OTHERS,
    FROM_INFORMATION,
    ScoreColumn("entanglement_mi/median_other", "The same, other pairs", "lower"),
    ScoreColumn("unfairness/mean", "Unfairness, all pairs", "lower", 3),
    ScoreColumn("pair/dci/disentanglement", "DCI, the pair", "higher"),
    ScoreColumn("independent/dci/disentanglement", "DCI, independent rows", "higher"),
    ScoreColumn("independent/mig", "MIG, independent rows", "higher"),
    ScoreColumn("mcc", "MCC", "higher"),
    *STANDARD,
    SEEN,
    UNSEEN,
    MEAN_IMAGE,
)


def present(columns: Iterable[ScoreColumn], runs: Sequence[RunRecord]) -> list[ScoreColumn]:
    """The columns that any of these runs has. A leak that every run lacks is still worth seeing."""
    judged = any(run.verdict and run.protocol.get("view") != "wide" for run in runs)
    return [c for c in columns if (judged and c == LEAK) or any(c.key in r.scores for r in runs)]


def of_each_factor(runs: Sequence[RunRecord], prefix: str, title: str) -> list[ScoreColumn]:
    """A column such as `worst_group/size` for each factor of the runs' pairs."""
    names = dict.fromkeys(name for run in runs for pair in run.pairs for name in pair)
    return [ScoreColumn(f"{prefix}/{name}", f"{title}, {name}", "higher") for name in names]


def of_the_pair(runs: Sequence[RunRecord]) -> list[ScoreColumn]:
    """The scores of the runs' pair, led by the one that gives the verdict."""
    wide = any(run.protocol.get("view") == "wide" for run in runs)
    worst = of_each_factor(runs, "worst_group", "Worst group")
    return [ANGLE if wide else LEAK, PAPER, UNFAIRNESS, PARITY, *worst]


def find_column(name: str, runs: Sequence[RunRecord]) -> ScoreColumn:
    """The column with this key or title, in any letter case, which some run must have."""
    known = (*of_the_pair(runs), *OF_THE_MODEL, CONDITIONAL, *FURTHER)
    matches = (c for c in known if name.casefold() in (c.key.casefold(), c.title.casefold()))
    column = next(matches, ScoreColumn(name, name, digits=3))
    if not present([column], runs):
        keys = ", ".join(column.key for column in present(known, runs)[:8])
        raise CorrdisError(
            f"no run has the score {name!r}: give a key of scores.json, as in {keys}"
        )
    return column
