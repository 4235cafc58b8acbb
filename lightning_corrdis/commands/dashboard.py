"""Build a Weights & Biases workspace that compares sigmas, and publish it where a key is set."""

import shlex
from typing import Any

from lightning_corrdis.commands.parsing import CommandParser
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.schema import SHIFTS
from lightning_corrdis.study.report.runs import VERDICTS
from lightning_corrdis.study.report.statistics import LEAK, PAPER, SCORES, in_tables, is_leak

_OF_THE_PAIR = [PAPER.key, "entanglement/median_other", "unfairness/pair"]
_FIGURES = ["figures/importance", "figures/pair_latents", "figures/traversals"]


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

    from lightning_corrdis.training.tracking import FINAL

    # These panels read only the summary's final scores. A line would take a run's whole history.
    def by_sigma(title: str, *keys: str) -> Any:
        median = is_leak(keys[0])
        return wr.BarPlot(
            title=f"{title}, by σ",
            metrics=[FINAL + key for key in keys],
            groupby_aggfunc="median" if median else "mean",
            groupby_rangefunc="minmax" if median else "stderr",
            max_bars_to_show=100,
            max_runs_to_show=100,
        )

    def scatter(title: str, x: Any) -> Any:
        y, z = wr.SummaryMetric(FINAL + LEAK.key), wr.Config("sigma_order")
        return wr.ScatterPlot(title=title, x=x, y=y, z=z)

    stages = ["", *(f"adapted_100{suffix}/" for suffix in ("", "_gp", "_mlp"))]
    error = wr.SummaryMetric(f"{FINAL}validation/reconstruction")
    sections = {
        "Leak": [
            scatter("The leak by the pair's Pearson r", wr.Config("r")),
            by_sigma("The pair's leak and the other pairs'", LEAK.key, "leak/median_other"),
            by_sigma("The share of each verdict", *(f"verdict/{word}" for word in VERDICTS)),
            wr.MediaBrowser(title="The evidence", media_keys=[f"{FINAL}evidence"]),
            scatter("The leak by reconstruction", error),
            scatter("The leak by strength", wr.Config("strength")),
        ],
        "The correlated pair": [
            by_sigma("Frozen accuracy as r turns to -r", *(f"shift/{shift}" for shift in SHIFTS)),
            *(by_sigma(SCORES[key].title, key) for key in _OF_THE_PAIR),
        ],
        "The whole model": [by_sigma(score.title, score.key) for score in in_tables("model")],
        "Adaptation": [
            by_sigma(f"{s.title} before and after 100 labels", *(at + s.key for at in stages))
            for s in (LEAK, PAPER)
        ],
        "Unseen combinations": [by_sigma("Error", *(s.key for s in in_tables("errors")))],
        "Figures": [wr.MediaBrowser(title=key, media_keys=[key]) for key in _FIGURES],
        "Training": [
            wr.LinePlot(title=key, x="trainer/global_step", y=[key])
            for key in ("train/loss", "train/reconstruction", "train/kl", LEAK.key)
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
                pinned_columns=[f"summary:{FINAL}verdict"],
                order=[ws.Ordering(ws.Config("sigma_order"), ascending=True)],
            ),
        )
    except ValueError as error:
        raise CorrdisError(f"W&B refuses these names ({error}): choose plainer ones") from None
