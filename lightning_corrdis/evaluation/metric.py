"""What a metric is: something that reads an `Evaluation`, and gives `Findings`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from lightning_corrdis.arrays import Array
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.hazards import Hazard
from lightning_corrdis.io.record import Record, Scores

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lightning_corrdis.evaluation.core import Evaluation

EMBEDDING = 256
"""Past so many latents, the scores of single latents are not worth a wait."""


class TooCostlyError(CorrdisError):
    """A score would take minutes on these rows, and the evaluation was told to spare them."""


@dataclass
class Findings:
    """What one metric found on one distribution of factors.

    Attributes:
        scores: By key. One that is not finite is listed under `skipped`, with a reason.
        matrices: By name.
        verdicts: For each judged pair, its `factors`, its `verdict` and any other fields.
        notes: Sentences for the reader.
        skipped: From keys, separated by commas, to the reason why they are absent.
        warnings: From a cause for doubt to the keys of the scores that it moves.
        protocol: How the scores were made, where a reader could not otherwise tell.
        details: Anything that the metric's own lines and figures need. It is not stored.
    """

    scores: Scores = field(default_factory=dict)
    matrices: dict[str, Array] = field(default_factory=dict)
    verdicts: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    warnings: dict[str, list[str]] = field(default_factory=dict)
    protocol: dict[str, Any] = field(default_factory=dict)
    details: Any = None

    @contextmanager
    def unless_costly(self, keys: str) -> Iterator[None]:
        """Leave the block, and list `keys` as skipped, if it asks for work that is too costly."""
        try:
            yield
        except TooCostlyError as reason:
            self.skipped[keys] = str(reason)


class Metric:
    """A group of scores. Subclass it and write `measure`; the rest is optional."""

    needs_labels: ClassVar[bool] = True
    """Whether it is skipped on data without factors."""
    compares_factors: ClassVar[bool] = False
    """Whether it sets the factors side by side, and so needs training labels of each."""
    columns: ClassVar[Mapping[str, str]] = {}
    """From keys to their headings in the summary's table."""
    moved_by: ClassVar[Mapping[Hazard, tuple[str, ...]]] = {}
    """The keys that get a warning where the codes have each hazard."""

    @property
    def name(self) -> str:
        """What selects it in `groups` and `--metrics`: by default the class's, in lower case."""
        return type(self).__name__.lower()

    def measure(self, evaluation: "Evaluation") -> Findings:
        """Score the evaluation's rows. This is called once for each distribution of factors."""
        raise NotImplementedError

    def headline(self, evaluation: "Evaluation", record: Record) -> Iterable[str]:
        """Lines that lead the summary. An audit prints them as soon as they are known."""
        return ()

    def lines(self, evaluation: "Evaluation", record: Record) -> Iterable[str]:
        """Lines below the summary's table. By default, the scores of a metric with no `columns`."""
        keys = [key for key in evaluation.findings(self).scores if key in record.scores]
        if keys and not self.columns:
            yield ", ".join(f"{key} {record.scores[key]:z.3g}" for key in keys)

    def figures(self, evaluation: "Evaluation", record: Record) -> dict[str, "Figure"]:
        """Figures to save, by the names of their files."""
        return {}


@dataclass(frozen=True)
class FunctionMetric(Metric):
    """A function from an `Evaluation` to scores by key, or to `Findings`, as a metric."""

    function: Callable[["Evaluation"], Scores | Findings]

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def measure(self, evaluation: "Evaluation") -> Findings:
        found = self.function(evaluation)
        return Findings(dict(found)) if isinstance(found, Mapping) else found
