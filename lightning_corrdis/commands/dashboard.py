"""Build a Weights & Biases workspace that compares sigmas, and publish it where a key is set."""

import shlex
from typing import Any

from lightning_corrdis.commands.parsing import CommandParser
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.study.report.statistics import LEAK, PAPER, SCORES, Score, in_tables

_OF_THE_PAIR = [PAPER.key, "entanglement/median_other", "unfairness/pair"]
_MEANS: dict[str, Any] = {"groupby_aggfunc": "mean", "groupby_rangefunc": "stderr"}
_MEANS["max_runs_to_show"] = 100
FIGURES = ["figures/leak", "figures/importance", "figures/pair_latents", "figures/traversals"]


def main(argv: list[str]) -> None:
    """Run `corrdis dashboard`."""
    parser = CommandParser("dashboard", __doc__)
    parser.add_argument("--study", metavar="NAME", help="show this study's runs alone")
    parser.add_argument("--project", help="default: $WANDB_PROJECT, or lightning-corrdis")
    parser.add_argument("--entity", help="the user or team (default: the key's own)")
    args = parser.parse_args(argv)

    from lightning_corrdis.training.tracking import Tracking

    tracking = Tracking(args.project, args.entity)
    workspace = build_workspace(args.entity or "", tracking.project, args.study)
    if tracking.mode == "online":
        print(_publish(workspace))
        return
    print(
        "The workspace is valid. It was not published, as W&B is offline or has no key.\n"
        "To upload the offline runs of a study in DIR, and publish it:\n"
        "  unset WANDB_MODE; wandb online; wandb login\n"
        "  wandb sync DIR/runs/*/wandb/offline-run-*\n"
        f"  {shlex.join(['corrdis', 'dashboard', *argv])}"
    )


def _publish(workspace: Any) -> str:
    import wandb

    try:
        workspace.entity = workspace.entity or wandb.Api().default_entity
        return workspace.save().url
    except Exception as error:  # The SDK raises errors of many unrelated classes.
        raise CorrdisError(
            f"W&B did not take the workspace ({error}): check the key and --entity, "
            f"and that runs have been synced to the project {workspace.project}"
        ) from error


def build_workspace(entity: str, project: str, study: str | None = None) -> Any:
    """The workspace, for one study's group or the whole project. Nothing is sent anywhere."""
    try:
        import wandb_workspaces.reports.v2 as wr
        import wandb_workspaces.workspaces as ws
    except ImportError:
        raise CorrdisError(
            'the dashboard needs wandb-workspaces: run `pip install ".[dashboard]"` in the clone'
        ) from None

    def by_sigma(score: Score) -> Any:
        return wr.LinePlot(
            title=f"{score.title} by σ",
            x="data/pearson_r",  # A line's x must be logged, and σ is only in the config.
            y=[score.key],
            title_x="The pair's Pearson r, which rises as σ falls",
            groupby=wr.Config("label"),
            aggregate=True,
            **_MEANS,
        )

    def bars(title: str, *keys: str) -> Any:
        return wr.BarPlot(title=title, metrics=list(keys), max_bars_to_show=100, **_MEANS)

    def scatter(title: str, x: Any) -> Any:
        y, z = wr.SummaryMetric(LEAK.key), wr.Config("sigma_order")
        return wr.ScatterPlot(title=title, x=x, y=y, z=z)

    adapted = [f"adapted_100{suffix}" for suffix in ("", "_gp", "_mlp")]
    sections = {
        "Leak": [
            by_sigma(LEAK),
            bars("The pair's leak against the other pairs'", LEAK.key, "leak/median_other"),
            scatter("The leak by reconstruction", wr.SummaryMetric("validation/reconstruction")),
            scatter("The leak by strength", wr.Config("strength")),
            scatter("The leak by the pair's Pearson r", wr.Config("r")),
        ],
        "The correlated pair": [by_sigma(SCORES[key]) for key in _OF_THE_PAIR],
        "The whole model": [by_sigma(score) for score in in_tables("model")],
        "Adaptation": [
            bars(
                f"{score.title} before, and after 100 labels by each map",
                score.key,
                *(f"{stage}/{score.key}" for stage in adapted),
            )
            for score in (LEAK, PAPER)
        ],
        "Unseen combinations": [bars("Error", *(s.key for s in in_tables("errors")))],
        "Figures": [wr.MediaBrowser(title=key, media_keys=[key]) for key in FIGURES],
        "Training": [
            wr.LinePlot(title=key, x="trainer/global_step", y=[key])
            for key in ("train/loss", "train/reconstruction", "train/kl")
        ],
    }
    try:
        return ws.Workspace(
            entity=entity,
            project=project,
            name=f"Sigmas of {study}" if study else "Sigmas",
            sections=[ws.Section(name, panels, is_open=True) for name, panels in sections.items()],
            settings=ws.WorkspaceSettings(max_runs=100),
            runset_settings=ws.RunsetSettings(
                filters=[ws.Metric("Group") == study] if study else "",
                groupby=[ws.Config("sigma"), ws.Config("label")],
                order=[ws.Ordering(ws.Config("sigma_order"), ascending=True)],
            ),
        )
    except ValueError as error:
        raise CorrdisError(f"W&B refuses these names ({error}): choose plainer ones") from None
