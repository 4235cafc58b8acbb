"""Import paths of earlier releases, which lead to where each module and name lies today."""

import pkgutil
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    "adaptation.saving": "adaptation.map_files",
    "batches": "nn.batches",
    "callbacks.adaptation": "callbacks.adapting",
    "callbacks.base": "callbacks.scoring",
    "callbacks.base:ScoreCallback": "callbacks:ScoreCallback",
    "callbacks.scores": "callbacks.score_groups",
    "checkpoints": "io.checkpoint_files",
    "datamodules.base": "datamodules.steps",
    "dependence": "factors.dependence",
    "evaluation.findings": "evaluation.wording",
    "evaluation.findings:Holding": "evaluation.held:FactorAccuracy",
    "families": "nn.families",
    "figures.adaptation": "figures.before_after",
    "figures.joint": "figures.joint_table",
    "figures.scores": "figures.matrices",
    "files": "io.atomic",
    "joint": "factors.joint",
    "labels": "factors.labels",
    "layers": "nn.layers",
    "likelihoods": "nn.likelihoods",
    "losses": "nn.losses",
    "metrics.boosting": "metrics.trees.boosting",
    "metrics.forest": "metrics.trees.forest",
    "metrics.scores": "metrics.summaries",
    "metrics.splits": "metrics.trees.cuts",
    "metrics.trees:BACKENDS": "metrics:BACKENDS",
    "metrics.trees:Trees": "metrics:Trees",
    "metrics.trees:fit_trees": "metrics:fit_trees",
    "models.base": "models.model",
    "models.priors": "nn.priors",
    "networks": "nn.networks",
    "population": "sources.population",
    "ranks": "nn.ranks",
    "record": "io.record",
    "sources.catalog": "sources.official.catalog",
    "sources.containers": "io.archives",
    "sources.converted": "sources.official.converted",
    "sources.digits": "sources.official.small",
    "sources.dsprites": "sources.rendered.dsprites",
    "sources.layouts": "sources.official.layouts",
    "sources.official:OfficialSource": "sources.official.download:OfficialSource",
    "sources.official:fetch": "sources.official.download:fetch",
    "sources.own.pixels": "io.pixels",
    "sources.resize": "io.resize",
    "sources.room": "sources.rendered.room",
    "sources.shapes3d": "sources.rendered.shapes3d",
    "sources.solids": "sources.rendered.solids",
    "sources.sprites": "sources.rendered.sprites",
    "study.cohorts": "study.report.cohorts",
    "study.dashboard": "study.workspace",
    "study.findings": "study.report.claims",
    "study.folder": "study.launch.tasks",
    "study.plan": "study.planning",
    "study.plots": "study.report.plots",
    "study.pool": "study.launch.pool",
    "study.progress": "study.launch.countdown",
    "study.published": "study.report.published",
    "study.report:Report": "study.report.page:Report",
    "study.report:save_plots": "study.report.page:save_plots",
    "study.report:write_report": "study.report.page:write_report",
    "study.results": "study.report.results",
    "study.slurm": "study.launch.slurm",
    "study.spread": "study.report.spread",
    "study.views": "study.report.views",
    "tables": "io.tables",
    "tables.archives": "io.archives",
    "tables.cells": "io.tables.cells",
    "tables.codes": "io.tables.codes",
    "tables.delimited": "io.tables.delimited",
    "tables.delimited:read_table": "io.tables.columns:read_table",
    "tables.labelling": "io.tables.labelling",
    "tables.roles": "io.tables.roles",
    "tables.weights": "io.tables.weights",
    "tables.writing": "io.tables.writing",
    "torchmetrics": "evaluation.torchmetrics",
    "training.folders": "io.run_folders",
}
"""From a module, or a `module:name`, to its present path. Both are inside the package."""


def moved_names(module: str) -> Callable[[str], Any]:
    """A `__getattr__` that finds the names which have left a module."""
    inside = module.partition(".")[2]

    def find(name: str) -> Any:
        if path := MOVED.get(f"{inside}:{name}"):
            return pkgutil.resolve_name(f"{__package__}.{path}")
        if inside in MOVED and not name.startswith("__"):
            return getattr(import_module(f"{__package__}.{MOVED[inside]}"), name)
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return find


class _Aliases(MetaPathFinder, Loader):
    """Answers an earlier name with the present module, or a stand-in if that was split up."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        package, _dot, inside = name.partition(".")
        return ModuleSpec(name, self) if package == __package__ and inside in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        inside = module.__name__.partition(".")[2]
        if any(path.startswith(f"{inside}:") for path in MOVED):
            vars(module)["__getattr__"] = moved_names(module.__name__)
        else:
            sys.modules[module.__name__] = import_module(f"{__package__}.{MOVED[inside]}")


def install() -> None:
    """Put the table first in line, or a moved package would load its modules a second time."""
    sys.meta_path.insert(0, _Aliases())
