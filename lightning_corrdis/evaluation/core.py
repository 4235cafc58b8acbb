"""An evaluation runs metrics over one set of codes, and gathers what they find in a record."""

import fnmatch
import pkgutil
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from lightning_corrdis.arrays import IntArray
from lightning_corrdis.errors import CorrdisError, TooCostlyError
from lightning_corrdis.evaluation import later_scores, pairs, paper_scores, probes, recording
from lightning_corrdis.evaluation.fitted import Backend, Fitted
from lightning_corrdis.evaluation.sample import Sample, Unavailable
from lightning_corrdis.factors.joint import Pair
from lightning_corrdis.factors.splits import TRAINING, VALIDATION, rows_to_test
from lightning_corrdis.io.record import REMARKS, Findings, Record, Scores
from lightning_corrdis.io.tables import CodesFile, first_copies
from lightning_corrdis.metrics import FewRowsWarning
from lightning_corrdis.text.phrases import short, some

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["GROUPS", "Backend", "Evaluation", "Group", "Metric", "Sample", "find_metrics"]


class Metric:
    """A group of scores. Subclass it and write `measure`; the rest is optional."""

    needs_labels: ClassVar[bool] = True
    """Whether it is skipped on data without factors."""

    @property
    def name(self) -> str:
        """What selects it in `groups` and `--metrics`: by default the class's, in lower case."""
        return type(self).__name__.lower()

    def measure(self, evaluation: "Evaluation") -> Record:
        """Score the evaluation's rows. This is called once for each distribution of factors."""
        raise NotImplementedError

    def headline(self, evaluation: "Evaluation", record: Record) -> Iterable[str]:
        """Lines that lead the summary. The record keeps them."""
        return ()

    def lines(self, evaluation: "Evaluation", record: Record) -> Iterable[str]:
        """Lines below the summary's table, which the record keeps. By default, its scores."""
        if keys := [key for key in evaluation.findings(self).scores if key in record.scores]:
            yield ", ".join(f"{key} {record.scores[key]:z.3g}" for key in keys)

    def figures(self, evaluation: "Evaluation", record: Record) -> dict[str, "Figure"]:
        """Figures to save, by the names of their files."""
        return {}


@dataclass(frozen=True)
class FunctionMetric(Metric):
    """A function from an `Evaluation` to scores by key, or to a record, as a metric."""

    function: Callable[["Evaluation"], Scores | Record]

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def measure(self, evaluation: "Evaluation") -> Record:
        found = self.function(evaluation)
        return Findings(dict(found)) if isinstance(found, Mapping) else found


BUILT_IN = {
    function.__name__: FunctionMetric(function)
    for function in (
        probes.shortcuts,
        pairs.leak,
        paper_scores.disentanglement,
        paper_scores.entanglement,
        paper_scores.fairness,
        paper_scores.unsupervised,
        paper_scores.standard,
        paper_scores.intervention,
        later_scores.infomec,
        later_scores.mcc,
        later_scores.probe,
    )
}
GROUPS = tuple(BUILT_IN)
OF_THE_WHOLE_CODE = ("shortcuts", "leak", "probe")
"""Those that mean something where no single latent is a factor."""
_SPOILED = {*GROUPS} - {"shortcuts", "leak", "fairness", "intervention"}
"""These leave out wild rows, which the others withstand."""
_SIDE_BY_SIDE = {*GROUPS} - {"shortcuts", "leak", "unsupervised", "probe"}
"""These compare the factors, so they need training labels of each."""

Group = str | Metric | Callable[..., Any]
"""One of `GROUPS`; or a `Metric`, its class or a plain function, or the import path of one."""


class Evaluation(Fitted):
    """Codes under one distribution of factors, and the metrics on them, each computed once."""

    @classmethod
    def of(
        cls, file: CodesFile, split: IntArray, pairs: Sequence[Pair] = (), **options: Any
    ) -> "Evaluation":
        """The evaluation of some codes, given each row's part. `options` are further attributes."""
        rows, is_test = Sample(file.codes, file.labels, first_copies(file)), rows_to_test(split)
        apart = (split == VALIDATION) & ~is_test
        train, validation = rows.take(split == TRAINING), rows.take(apart) if apart.any() else None
        return cls(train, rows.take(is_test), tuple(pairs), validation=validation, **options)

    @property
    def protocol(self) -> dict[str, Any]:
        """How these scores are made."""
        return recording.protocol(self)

    @cached_property
    def hazards(self) -> dict[str, tuple[str, ...]]:
        """What in these codes moves some scores by their definition, with patterns of the keys."""
        with warnings.catch_warnings(action="ignore", category=FewRowsWarning):
            return recording.find_hazards(self._tame)

    def record(self, groups: Sequence[Group] = GROUPS) -> Record:
        """The scores of `groups` on both distributions, with their matrices and protocol."""
        record = recording.describe_rows(self)
        for metric in find_metrics(groups):
            self.add_to(record, metric)
        return record

    def findings(self, group: Group) -> Record:
        """What one metric finds on these rows, with a reason for each score that is undefined."""
        metric = find_metric(group)
        if metric.name not in self._found or self._found[metric.name][0] != metric:
            self._found[metric.name] = metric, self._measure(metric)
        return self._found[metric.name][1]

    def add_to(self, record: Record, group: Group) -> None:
        """Add one metric's findings, and under `independent/` its scores on independent factors."""
        metric = find_metric(group)
        if not self.names and metric.needs_labels and metric.name != "unsupervised":
            record.skip("supervised scores", "the data have no labels")
            return
        found = self.findings(metric)
        record.include(found, "")
        record.protocol |= {k: v for k, v in found.protocol.items() if k not in REMARKS}
        record.verdicts += [verdict for verdict in found.verdicts if verdict not in record.verdicts]
        record.shortcuts = record.shortcuts or found.shortcuts
        record.note(metric.name, under="metrics")
        for note in found.notes:
            record.note(note)
        defined = [key for key in found.scores if key in record.scores]
        hazards = self.hazards if metric.name != "leak" else {}  # It is made to withstand them.
        for cause, patterns in (found.warnings | hazards).items():
            record.warn(cause, [key for p in patterns for key in _matching(defined, p)])
        if isinstance(self.independent, Unavailable):
            record.skip("independent/*", self.independent.reason)
        elif self.names:
            there = (self.on_independent or self).findings(metric)
            record.include(Findings(there.scores, skipped=there.skipped), "independent/")
        if metric.name not in BUILT_IN:
            for under, write in ("headlines", metric.headline), ("lines", metric.lines):
                for line in write(self, record):
                    record.note(line, under)

    def metrics_in(self, record: Record) -> list[Metric]:
        """The metrics that have added to a record of these rows, in that order."""
        names = record.protocol.get("metrics", ())
        return [self._found[name][0] for name in names if name in self._found]

    def _measure(self, metric: Metric) -> Record:
        try:
            with warnings.catch_warnings(action="ignore", category=FewRowsWarning):  # A hazard.
                found = metric.measure(self._tame if metric.name in _SPOILED else self)
        except TooCostlyError as reason:
            return Findings(skipped={metric.name: str(reason)})
        if not isinstance(found, Record):
            raise CorrdisError(
                f"the metric {metric.name} gave a {type(found).__name__}: return Findings, "
                "or from a plain function a dict of scores"
            )
        if metric.name in _SPOILED and self._tame is not self:
            rows = self.train.joined(self.test)
            numbers = np.arange(len(rows.codes)) if rows.rows is None else rows.rows
            wild = some([*map(str, np.unique(numbers[np.r_[self.train.wild, self.test.wild]]))], 5)
            found.note(f"Far out, so left out of some scores: row {wild} (from 0).")
        unlabelled = np.array(self.names)[np.isnan(self.train.labels.values).all(axis=0)]
        if len(unlabelled) and metric.name in _SIDE_BY_SIDE:
            # Such a factor would pass for one that no latent holds or mixes.
            lost = [key for key in found.scores if not key.startswith("accuracy/")]
            found = Findings(found.scores | dict.fromkeys(lost, np.nan), skipped=found.skipped)
            names = some([*map(short, unlabelled)], 4)
            found.skip(", ".join(lost) or metric.name, f"no training row has a label of {names}")
        explained = {key for keys in found.skipped for key in keys.split(", ")}
        for key, value in found.scores.items():
            if not np.isfinite(value) and key not in explained:
                found.skip(key, recording.why_undefined(self))
        return found

    @cached_property
    def _tame(self) -> "Evaluation":
        """Without the wild rows, of which one is enough to spoil bins and covariances."""
        train, test = self.train, self.test
        if not (train.wild.any() or test.wild.any()):
            return self
        return replace(self, train=train.take(~train.wild), test=test.take(~test.wild))

    @cached_property
    def _found(self) -> dict[str, tuple[Metric, Record]]:
        return {}


def _matching(keys: list[str], pattern: str) -> list[str]:
    return [key for key in keys if key == pattern or fnmatch.fnmatchcase(key, pattern)]


def find_metric(group: Group) -> Metric:
    """The metric that a name, an import path, a class or a function stands for."""
    found: Any = group
    if isinstance(group, str):
        if group.lower() in GROUPS:
            return BUILT_IN[group.lower()]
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
        if found.name in GROUPS and found != BUILT_IN[found.name]:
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
