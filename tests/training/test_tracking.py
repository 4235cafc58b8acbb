"""Weights & Biases, offline."""

import json
import math
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from lightning_corrdis.commands import main
from lightning_corrdis.study import workspace as dashboard
from lightning_corrdis.training import config, tracking

pytestmark = pytest.mark.filterwarnings("ignore::lightning_corrdis.errors.CorrdisWarning")


@pytest.mark.parametrize(
    ("environment", "netrc", "mode"),
    [
        ({}, "", "offline"),
        ({"WANDB_MODE": "online"}, "", "offline"),
        ({"WANDB_API_KEY": "k"}, "", "online"),
        ({}, "machine api.wandb.ai login user password k", "online"),
        ({"WANDB_API_KEY": "k", "WANDB_MODE": "offline"}, "", "offline"),
        ({"WANDB_MODE": "disabled"}, "", "disabled"),
    ],
)
def test_the_mode_is_online_only_with_a_key(tmp_path, monkeypatch, environment, netrc, mode):
    (tmp_path / "netrc").write_text(netrc)
    for name in ("WANDB_MODE", "WANDB_API_KEY", "WANDB_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    for name, value in (environment | {"NETRC": str(tmp_path / "netrc")}).items():
        monkeypatch.setenv(name, value)
    assert tracking.Tracking().mode == mode


def read_back(folder, command, *options):
    (path,) = folder.glob("wandb/offline-run-*/run-*.wandb")
    leet = [sys.executable, "-m", "wandb", "leet", command, *options, path]
    return json.loads(subprocess.run(leet, check=True, capture_output=True).stdout)


def test_an_offline_run_holds_the_scores_and_every_key_that_a_panel_names(
    corrdis, small_grid, tmp_path, capsys
):
    settings = small_grid | {
        "trainer.logger": "null",
        "trainer.max_steps": 60,
        "data.sigma": 0.1,
        "evaluation.figures": "true",
        "evaluation.extra": "[ood]",
        "evaluation.independent": "true",
        "adaptation.labels": "[100]",
        "adaptation.maps": "[linear,gp,mlp]",
        "wandb.group": "mine",
    }
    corrdis.fit(tmp_path, settings=settings)
    assert "wandb sync" in capsys.readouterr().out
    run = read_back(tmp_path, "summary", "--keys", "*")
    scores = corrdis.record(tmp_path)["scores"]
    assert {key: run["summary"][key] for key in scores} == pytest.approx(scores)
    flat = {"sigma": 0.1, "kernel": "gaussian", "method": "BetaTCVAE", "strength": 8, "seed": 0}
    assert flat.items() <= run["config"].items()
    assert run["config"]["r"] == pytest.approx(scores["data/pearson_r"])

    text = dashboard.specification(dashboard.build_workspace("me", "project", "mine"))
    metrics = set(re.findall(r'"(?:summary:)?(mig|\w+/[\w/]+)"', text))
    keys = set(re.findall(r'"(?:config:)?(\w+)\.value"', text))
    assert len(metrics) > 20 and {key for key in metrics if "leak/" not in key} <= set(
        run["summary"]
    )
    assert {"sigma", "method", "sigma_order", "r", "strength"} <= keys <= set(run["config"])


def test_infinite_sigma_sorts_last():
    orders = [tracking.flat_keys({"sigma": s}, 0)["sigma_order"] for s in (0.2, 0.7, 50, math.inf)]
    assert orders == sorted(set(orders))


def test_without_a_key_the_dashboard_is_validated_and_says_how_to_publish(capsys):
    main(["dashboard", "--study", "laptop"])
    output = capsys.readouterr().out
    assert "The workspace is valid" in output and "wandb sync" in output


def test_the_sweeps_command_is_one_that_fit_takes():
    sweep = yaml.safe_load((Path(__file__).parents[2] / "examples/sweep.yaml").read_text())
    flags = [f"--{key}={axis['values'][-1]}" for key, axis in sweep["parameters"].items()]
    resolved = config.resolve([*sweep["command"][3:-1], *flags])
    assert resolved["data"]["init_args"]["sigma"] == math.inf
    assert (resolved["model"]["init_args"]["beta"], resolved["seed_everything"]) == (16, 2)
