"""All that one call of fast adaptation gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral

import numpy as np

from lightning_corrdis.adaptation.advice import summary
from lightning_corrdis.adaptation.fits import GROUPS, Aftermath, Fit
from lightning_corrdis.adaptation.kinds import require_budget
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.core import Evaluation, Group
from lightning_corrdis.io.record import Record
from lightning_corrdis.io.tables import CodesFile

MOST_BUDGETS = 12
_GROUPS: tuple[Group, ...] = (*GROUPS, "unsupervised")


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The maps, and the scores of the same rows before and after each. It prints as a summary.

    Attributes:
        file: The codes before adaptation: a file's own rows, or an encoder's scored ones.
        fits: By number of labels.
        before: The scored rows; `None` if too few are left. No map saw any of its test rows.
        after: The same rows by number of labels; empty if too few are left.
        record: Plain keys are the scores before, and `adapted_100/` + a key those after.
        notes: Sentences on the choices made, and on the scores that could not be computed.
        outcomes: By number of labels, the verdict's evidence and the probe after adaptation.
    """

    file: CodesFile
    fits: dict[int, Fit]
    before: Evaluation | None
    after: dict[int, Evaluation] = field(default_factory=dict)
    record: Record = field(default_factory=Record)
    notes: list[str] = field(default_factory=list)
    outcomes: dict[int, Aftermath] = field(default_factory=dict)

    def __repr__(self) -> str:
        return summary(self)

    @classmethod
    def scored(
        cls, file: CodesFile, fits: Sequence[Fit], before: Evaluation | None, seed: int
    ) -> "Result":
        """Score `before`, and its rows after each map."""
        record = before.record(_GROUPS) if before else Record()
        result = cls(file, {fit.budget: fit for fit in fits}, before, {}, record)
        record.protocol |= {"command": "adapt", "pair": list(result.pair)}
        record.protocol["adaptation"] = {
            "maps": [fits[0].map.kind],
            "labels": list(result.fits),
            "pair": list(result.pair),
            "seed": seed,
        }
        for fit in fits:
            record.protocol["adaptation"][fit.name] = fit.protocol
            record.matrices[f"{fit.name}/labelled_rows"] = np.asarray(fit.labelled.rows)
            if before:
                result.outcomes[fit.budget] = outcome = Aftermath(before, fit)
                result.after[fit.budget] = outcome.after
                outcome.add_to(record, fit.name, _GROUPS)
        return result

    @property
    def largest(self) -> Fit:
        """The fit with the most labels."""
        return self.fits[max(self.fits)]

    @property
    def pair(self) -> tuple[str, ...]:
        """The two factors."""
        return self.largest.map.pair

    def adapted(self, budget: int) -> CodesFile:
        """Every row of `file`, adapted with that many labels."""
        return self.fits[budget].map.apply(self.file)


def checked_budgets(labels: int | Sequence[int]) -> list[int]:
    """The distinct budgets, from the smallest."""
    listed = np.ravel(labels).tolist()
    if not 1 <= len(listed) <= MOST_BUDGETS or not all(isinstance(n, Integral) for n in listed):
        raise CorrdisError(
            f"the numbers of labels are {labels}: give 1 to {MOST_BUDGETS} whole numbers"
        )
    for budget in listed:
        require_budget(budget)
    return sorted(set(listed))


def require_seed(seed: int) -> None:
    """Refuse a seed that NumPy would."""
    if seed < 0:
        raise CorrdisError(f"the seed is {seed}: give a whole number from 0")
