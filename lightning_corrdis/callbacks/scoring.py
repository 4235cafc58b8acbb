"""What the score callbacks share."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.evaluation.core import Evaluation
from lightning_corrdis.evaluation.plan import Plan
from lightning_corrdis.io.record import Record
from lightning_corrdis.sources.population import Population

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Extra = Literal["standard", "intervention", "ood"]


@dataclass
class Scoring:
    """One round of scoring, which every `ScoreCallback` reads from and adds to.

    Attributes:
        model: The model, in evaluation mode.
        data: The datamodule.
        codes: From row numbers to codes. It encodes each row once, on all ranks.
        plan: Sample sizes, trees and seed.
        extra: The slower scores that are wanted.
        final: Whether this is the end of `fit`, or `test`.
        draw: Whether figures are wanted.
        record: The scores so far.
        figures: The figures so far, by name.
    """

    model: Any
    data: Any
    codes: Callable[[IntArray], FloatArray]
    plan: Plan
    extra: Collection[Extra] = ()
    final: bool = True
    draw: bool = True
    record: Record = field(default_factory=Record)
    figures: dict[str, "Figure"] = field(default_factory=dict)

    @property
    def population(self) -> Population:
        """The rows that train and the rows that are scored: until the end, the validation rows."""
        population = self.data.population
        return population if self.final else population.validating

    @cached_property
    def evaluation(self) -> Evaluation:
        """The codes, and the one set of trees that is fitted to them."""
        return self.plan.evaluate(self.codes, self.population)
