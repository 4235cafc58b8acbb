"""Import paths of earlier releases, which lead to where each module lies today."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    "adaptation.saving": "adaptation.map_files",
    "batches": "nn.batches",
    "callbacks.adaptation": "callbacks.adapting",
    "callbacks.base": "callbacks.scoring",
    "callbacks.scores": "callbacks.score_groups",
    "checkpoints": "io.checkpoint_files",
    "datamodules.base": "datamodules.steps",
    "dependence": "factors.dependence",
    "evaluation.findings": "evaluation.wording",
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
    "models.base": "models.model",
    "models.priors": "nn.priors",
    "networks": "nn.networks",
    "population": "sources.population",
    "ranks": "nn.ranks",
    "record": "io.record",
    "sources.catalog": "sources.official.catalog",
    "sources.containers": "io.containers",
    "sources.converted": "sources.official.converted",
    "sources.digits": "sources.official.digits",
    "sources.dsprites": "sources.rendered.dsprites",
    "sources.layouts": "sources.official.layouts",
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
    "study.results": "study.report.results",
    "study.slurm": "study.launch.slurm",
    "study.spread": "study.report.spread",
    "study.views": "study.report.views",
    "tables": "io.tables",
    "tables.archives": "io.archives",
    "tables.cells": "io.tables.cells",
    "tables.codes": "io.tables.codes",
    "tables.delimited": "io.tables.delimited",
    "tables.labelling": "io.tables.labelling",
    "tables.roles": "io.tables.roles",
    "tables.weights": "io.tables.weights",
    "tables.writing": "io.tables.writing",
    "torchmetrics": "evaluation.torchmetrics",
}
"""From a module's earlier name to its present one, both inside the package."""


class _Aliases(MetaPathFinder, Loader):
    """Answers the import of an earlier name with the present module itself."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        package, _dot, inside = name.partition(".")
        return ModuleSpec(name, self) if package == __package__ and inside in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        present = MOVED[module.__name__.partition(".")[2]]
        sys.modules[module.__name__] = importlib.import_module(f"{__package__}.{present}")


def install() -> None:
    """Put the table first in line, or a moved package would load its modules a second time."""
    sys.meta_path.insert(0, _Aliases())
