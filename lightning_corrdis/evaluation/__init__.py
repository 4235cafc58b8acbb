"""Plan the rows, encode each once, and score the codes."""

from typing import TYPE_CHECKING, Any

from lightning_corrdis.evaluation.core import GROUPS, Evaluation, Metric, Sample
from lightning_corrdis.io.record import Findings

if TYPE_CHECKING:
    from lightning_corrdis.evaluation.plan import Plan, score

__all__ = ["GROUPS", "Evaluation", "Findings", "Metric", "Plan", "Sample", "score"]


def __getattr__(name: str) -> Any:
    # These need torch, which an audit of a codes file does without.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from lightning_corrdis.evaluation import plan

    return getattr(plan, name)
