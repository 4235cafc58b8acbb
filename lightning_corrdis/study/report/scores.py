"""The scores that a report compares, with their names."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.study.report.runs import pairs_of


@dataclass(frozen=True)
class Score:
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
        return self.title + (f"\n({self.better} is better)" if self.better else "")


LEAK = Score("leak/pair", "Leak", "lower")
LEAK_OTHERS = Score("leak/median_other", "Leak, other pairs", "lower")
ANGLE = Score("angle/pair", "Angle in degrees", "higher", 0)
PAPER = Score("entanglement/pair", "Paper's score", "lower")
PAPER_OTHERS = Score("entanglement/median_other", "Paper's score, other pairs", "lower")
FROM_INFORMATION = Score("entanglement_mi/pair", "Paper's score, from information", "lower")
UNFAIRNESS = Score("unfairness/pair", "Unfairness", "lower", 3)
PARITY = Score("parity/pair", "Parity", "lower", 3)
DCI = Score("dci/disentanglement", "DCI", "higher")
MIG = Score("mig", "MIG", "higher")
RECONSTRUCTION = Score("validation/reconstruction", "Reconstruction", "lower", 1)
CONDITIONAL = Score("cvae/nll", "Negative log-likelihood", "lower")

OF_THE_MODEL = (
    DCI,
    MIG,
    Score("infomec/modularity", "InfoM", "higher"),
    Score("infomec/explicitness", "InfoE", "higher"),
    Score("infomec/compactness", "InfoC", "higher"),
    RECONSTRUCTION,
    Score("validation/elbo", "ELBO", "higher", 1),
)
STANDARD = (
    Score("sap", "SAP", "higher"),
    Score("modularity", "Modularity", "higher"),
    Score("irs", "IRS", "higher"),
    Score("beta_vae", "BetaVAE score", "higher"),
    Score("factor_vae", "FactorVAE score", "higher"),
)
ERRORS = (
    Score("ood/reconstruction_seen", "Error, seen", "lower", 4),
    Score("ood/reconstruction_unseen", "Error, unseen", "lower", 4),
    Score("ood/reconstruction_baseline", "Error of the mean image", None, 4),
)
FURTHER = (
    Score("data/pearson_r", "Pearson r"),
    LEAK_OTHERS,
    ANGLE,
    Score("independent/leak/pair", "Leak, independent rows", "lower"),
    PAPER_OTHERS,
    FROM_INFORMATION,
    Score("entanglement_mi/median_other", "From information, other pairs", "lower"),
    Score("unfairness/mean", "Unfairness, all pairs", "lower", 3),
    Score("pair/dci/disentanglement", "DCI, the pair", "higher"),
    Score("independent/dci/disentanglement", "DCI, independent rows", "higher"),
    Score("independent/mig", "MIG, independent rows", "higher"),
    Score("mcc", "MCC", "higher"),
    *STANDARD,
    *ERRORS,
)


def present(scores: Iterable[Score], runs: pd.DataFrame) -> list[Score]:
    """The scores that any of these runs has. A leak that every run lacks is still worth seeing."""
    held = set(runs.select_dtypes(float).dropna(axis=1, how="all"))
    if runs.verdict.notna().any() and not _is_wide(runs):
        held.add(LEAK.key)
    return [score for score in scores if score.key in held]


def of_each_factor(runs: pd.DataFrame, prefix: str, title: str) -> list[Score]:
    """A score such as `worst_group/size` for each factor of a section's pairs."""
    names = dict.fromkeys(name for pair in pairs_of(runs.iloc[0]) for name in pair)
    return [Score(f"{prefix}/{name}", f"{title}, {name}", "higher") for name in names]


def of_the_pair(runs: pd.DataFrame) -> list[Score]:
    """The scores of a section's pair, led by the one that gives the verdict."""
    worst = of_each_factor(runs, "worst_group", "Worst group")
    return [ANGLE if _is_wide(runs) else LEAK, PAPER, UNFAIRNESS, PARITY, *worst]


def find_score(name: str, sections: Iterable[pd.DataFrame]) -> Score:
    """The score with this key or title, in any letter case, which some run must have."""
    held = []
    for runs in sections:
        known = (*of_the_pair(runs), *OF_THE_MODEL, CONDITIONAL, *FURTHER)
        held += present([*known, Score(name, name, digits=3)], runs)
    for score in held:
        if name.casefold() in (score.key.casefold(), score.title.casefold()):
            return score
    keys = ", ".join(score.key for score in held[:8]) or LEAK.key
    raise CorrdisError(f"no run has the score {name!r}: give a key of scores.json, as in {keys}")


def _is_wide(runs: pd.DataFrame) -> bool:
    return "view" in runs and (runs["view"] == "wide").any()
