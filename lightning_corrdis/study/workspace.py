"""A Weights & Biases workspace that compares runs by σ and method."""

from typing import Any

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.study.report.claims import BASELINE, OTHERS, PAIR, SEEN, UNFAIRNESS, UNSEEN

DCI = "dci/disentanglement"
ADAPTED = [f"adapted_100{suffix}/{PAIR}" for suffix in ("", "_gp", "_mlp")]
FIGURES = ["figures/importance", "figures/pair_latents", "figures/traversals"]


def build_workspace(entity: str, project: str, study: str | None = None) -> Any:
    """The workspace, for one study's group or the whole project. Nothing is sent anywhere."""
    try:
        import wandb_workspaces.reports.v2 as wr
        import wandb_workspaces.workspaces as ws
    except ImportError:
        raise CorrdisError(
            'the dashboard needs wandb-workspaces: run `pip install ".[dashboard]"` in the clone'
        ) from None

    def bars(title: str, *keys: str) -> Any:
        return wr.BarPlot(
            title=title,
            metrics=list(keys),
            groupby_aggfunc="mean",
            groupby_rangefunc="stddev",
            max_runs_to_show=100,
            max_bars_to_show=100,
        )

    def scatter(title: str, x: str, y: str) -> Any:
        return wr.ScatterPlot(
            title=title, x=wr.Config(x), y=wr.SummaryMetric(y), z=wr.Config("sigma_order")
        )

    def against_none(title: str, key: str) -> Any:
        panel = bars(title, key)
        panel.groupby = wr.Config("pairing")
        return panel

    sections = {
        "Entanglement": [
            bars("The correlated pair against the median of the others", PAIR, OTHERS),
            scatter("The pair, by its Pearson r", "r", PAIR),
            scatter("The other pairs, by the pair's Pearson r", "r", OTHERS),
        ],
        "Method and strength": [
            scatter("The pair's entanglement by strength", "strength", PAIR),
            scatter("DCI by strength", "strength", DCI),
        ],
        "Global scores": [
            bars("DCI and MIG", DCI, "mig"),
            bars("The same on independent factors", f"independent/{DCI}", "independent/mig"),
        ],
        "Unfairness": [
            bars("The correlated pair against all pairs", UNFAIRNESS, "unfairness/mean"),
            scatter("The pair, by its Pearson r", "r", UNFAIRNESS),
        ],
        "Adaptation": [bars("The pair before, and after 100 labels by each map", PAIR, *ADAPTED)],
        "Weak supervision against none": [
            against_none("The pair's entanglement", PAIR),
            against_none("DCI", DCI),
            against_none("The pair's unfairness", UNFAIRNESS),
        ],
        "Unseen combinations": [bars("Reconstruction error", UNSEEN, SEEN, BASELINE)],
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
                groupby=[ws.Config("sigma"), ws.Config("method")],
                order=[ws.Ordering(ws.Config("sigma_order"), ascending=True)],
            ),
        )
    except ValueError as error:
        raise CorrdisError(f"W&B refuses these names ({error}): choose plainer ones") from None


def specification(workspace: Any) -> str:
    """The JSON that saving would send; making it validates every panel."""
    return workspace._to_model().spec.model_dump_json(by_alias=True, exclude_none=True)
