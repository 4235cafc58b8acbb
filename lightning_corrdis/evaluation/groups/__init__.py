"""The built-in metrics, one a file, and how a name or an import path leads to a metric."""

import pkgutil
from collections.abc import Callable, Sequence
from typing import Any

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.groups.bias import Bias
from lightning_corrdis.evaluation.groups.dci import DCI
from lightning_corrdis.evaluation.groups.fixed_factor import FixedFactor
from lightning_corrdis.evaluation.groups.info_scores import InfoMEC
from lightning_corrdis.evaluation.groups.label_free import LabelFree
from lightning_corrdis.evaluation.groups.leak import Verdicts
from lightning_corrdis.evaluation.groups.mcc import MCC
from lightning_corrdis.evaluation.groups.probe_r2 import ProbeR2
from lightning_corrdis.evaluation.groups.shared_latents import SharedLatents
from lightning_corrdis.evaluation.groups.shortcuts import Shortcuts
from lightning_corrdis.evaluation.groups.standard import Standard
from lightning_corrdis.evaluation.metric import FunctionMetric, Metric

BUILT_IN: tuple[Metric, ...] = (
    Shortcuts(),
    Verdicts(),
    DCI(),
    SharedLatents(),
    Bias(),
    LabelFree(),
    Standard(),
    FixedFactor(),
    InfoMEC(),
    MCC(),
    ProbeR2(),
)
GROUPS = tuple(metric.name for metric in BUILT_IN)

Group = str | Metric | Callable[..., Any]
"""One of `GROUPS`; or a `Metric`, its class or a plain function, or the import path of one."""


def find_metric(group: Group) -> Metric:
    """The metric that a name, an import path, a class or a function stands for."""
    found: Any = group
    if isinstance(group, str):
        if group.lower() in GROUPS:
            return BUILT_IN[GROUPS.index(group.lower())]
        remedy = f"choose from {', '.join(GROUPS)}, or give an import path such as my_file.MyMetric"
        if "." not in group:
            raise CorrdisError(f"unknown metric {group!r}: {remedy}")
        try:
            found = pkgutil.resolve_name(group)
        except (ImportError, AttributeError, ValueError) as error:
            raise CorrdisError(f"cannot import the metric {group!r} ({error}): {remedy}") from error
    if isinstance(found, type) and issubclass(found, Metric):
        found = found()
    if isinstance(found, Metric):
        if found.name in GROUPS and type(found) not in map(type, BUILT_IN):
            raise CorrdisError(f"a built-in metric is called {found.name!r}: rename yours")
        return found
    if isinstance(found, type) or not callable(found):
        raise CorrdisError(f"{group!r} is no metric: give a subclass of Metric, or a function")
    return find_metric(FunctionMetric(found))


def find_metrics(groups: Sequence[Group]) -> list[Metric]:
    """Each of these metrics once; `all` stands for ours. A mistake is raised before any work."""
    given = [groups] if isinstance(groups, str) else groups
    listed = [each for group in given for each in (GROUPS if group == "all" else [group])]
    found = list(dict.fromkeys(map(find_metric, listed)))
    names = [metric.name for metric in found]
    if twice := [name for name in names if names.count(name) > 1]:
        raise CorrdisError(f"two metrics are called {twice[0]!r}: give each its own name")
    return found
