"""Build a Weights & Biases workspace that compares sigmas, and publish it where a key is set."""

import shlex
from typing import Any

from lightning_corrdis.commands.parsing import CommandParser
from lightning_corrdis.errors import CorrdisError


def main(argv: list[str]) -> None:
    """Run `corrdis dashboard`."""
    parser = CommandParser("dashboard", __doc__)
    parser.add_argument("--study", metavar="NAME", help="show this study's runs alone")
    parser.add_argument("--project", help="default: $WANDB_PROJECT, or lightning-corrdis")
    parser.add_argument("--entity", help="the user or team (default: the key's own)")
    args = parser.parse_args(argv)

    from lightning_corrdis.study.workspace import build_workspace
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
