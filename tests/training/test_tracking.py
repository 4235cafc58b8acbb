"""Weights & Biases, offline."""

import json
import math
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import wandb
import yaml

from lightning_corrdis.commands import dashboard, main
from lightning_corrdis.io.record import Record
from lightning_corrdis.training import config, tracking

pytestmark = pytest.mark.filterwarnings("ignore::lightning_corrdis.errors.CorrdisWarning")

KEY = "0" * 40


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A user with no settings and no key of W&B's."""
    monkeypatch.chdir(tmp_path)
    for name in ("MODE", "API_KEY", "BASE_URL", "IDENTITY_TOKEN_FILE"):
        monkeypatch.delenv(f"WANDB_{name}", raising=False)
    for name in ("NETRC", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name.lower()))
    return tmp_path


@pytest.fixture
def server(home):
    """A stand-in on loopback, to which the user has logged in."""
    from stand_in import StandIn

    with StandIn() as stand_in:
        wandb.teardown()
        choose(home, base_url=stand_in.url)
        (home / "netrc").write_text(f"machine {urlsplit(stand_in.url).netloc} password {KEY}")
        assert wandb.setup().settings.base_url == stand_in.url
        yield stand_in
        wandb.teardown()


def choose(home, **settings):
    """Write the settings file, as `wandb login --host` and `wandb offline` do."""
    (home / "wandb_config_dir").mkdir(exist_ok=True)
    lines = ["[default]", *(f"{key} = {value}" for key, value in settings.items())]
    (home / "wandb_config_dir/settings").write_text("\n".join(lines))


@pytest.mark.parametrize(
    ("environment", "netrc", "mode"),
    [
        ({}, "", "offline"),
        ({"WANDB_MODE": "online"}, "", "offline"),
        ({"WANDB_API_KEY": "k"}, "", "online"),
        ({}, "machine api.wandb.ai login user password k", "online"),
        ({"WANDB_API_KEY": "k", "WANDB_MODE": "offline"}, "", "offline"),
        ({"WANDB_MODE": "disabled"}, "", "disabled"),
        ({}, f"machine {urlsplit(wandb.Settings().base_url).netloc} password {KEY}", "online"),
    ],
)
def test_the_mode_is_online_only_with_a_key(home, monkeypatch, environment, netrc, mode):
    (home / "netrc").write_text(netrc)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert tracking.Tracking().mode == mode


def test_wandb_offline_is_obeyed_unless_a_flag_overrules_it(home, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    choose(home, mode="offline")
    assert (tracking.Tracking().mode, tracking.Tracking(mode="online").mode) == (
        "offline",
        "online",
    )


def test_after_a_login_a_run_uploads_and_resumes_offline_if_the_server_fails(
    corrdis, server, home, monkeypatch, capsys
):
    logged = {"trainer.logger": "null", "trainer.log_every_n_steps": 1, "data.sigma": 0.2}
    corrdis.fit(home / "run", settings=logged)
    run_id = corrdis.saved(home / "run")["corrdis"]["wandb_id"]
    assert server.runs == {run_id} and not list(home.glob("run/wandb/offline-run-*"))
    assert sum("train/loss" in row for row in server.rows) == 4

    server.is_down = True
    monkeypatch.setenv("WANDB_INIT_TIMEOUT", "1")
    corrdis.again("fit", home / "run", "--trainer.max_steps", 6)
    assert "offline" in capsys.readouterr().err
    assert corrdis.saved(home / "run")["global_step"] == 6
    (offline,) = home.glob(f"run/wandb/offline-run-*-{run_id}/run-*.wandb")
    assert offline.stat().st_size


def read_back(folder, command, *options):
    (path,) = folder.glob("wandb/offline-run-*/run-*.wandb")
    leet = [sys.executable, "-m", "wandb", "leet", command, *options, path]
    return json.loads(subprocess.run(leet, check=True, capture_output=True).stdout)


def test_an_offline_run_holds_the_scores_and_every_key_that_a_panel_names(
    corrdis, small_grid, tmp_path, capsys
):
    settings = small_grid | {
        "trainer.logger": "null",
        "trainer.max_steps": 6,
        "trainer.log_every_n_steps": 3,
        "data.sigma": 0.1,
        "evaluation.figures": "true",
        "evaluation.extra": "[ood]",
        "evaluation.every_n_steps": 3,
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
    assert run["config"]["sigma_order"] == pytest.approx(0.1 / 1.1)
    assert run["config"]["r"] == pytest.approx(scores["data/pearson_r"])

    record, summary = Record.read(tmp_path / "scores.json"), run["summary"]
    assert summary["final/verdict"] == record.verdicts[0]["verdict"]
    assert summary[f"final/verdict/{record.conclusion}"] == 1
    workspace = dashboard.build_workspace("me", "project", "mine")
    drawn = {}
    for section in workspace.sections:
        for panel in section.panels:
            kind = type(panel).__name__
            assert (kind == "LinePlot") == (section.name == "Training")  # Lines read the history.
            if kind in ("BarPlot", "ScatterPlot"):
                keys = panel.metrics if kind == "BarPlot" else [panel.y.name]
                drawn |= {key.removeprefix("final/"): summary.get(key) for key in keys}
            for key in panel.media_keys if kind == "MediaBrowser" else ():
                assert any(name.startswith(key) for name in summary), key
    final = scores | record.verdict_scores
    assert drawn == pytest.approx({key: final.get(key) for key in drawn})
    assert len(drawn) > 25 and all("leak/" in key for key in drawn.keys() - final.keys())

    text = workspace._to_model().spec.model_dump_json(by_alias=True, exclude_none=True)
    keys = set(re.findall(r'"(?:config:)?(\w+)\.value"', text))
    assert {"sigma", "label", "sigma_order", "r", "strength"} <= keys <= set(run["config"])


def test_a_run_that_is_scored_only_on_the_way_has_no_final_scores(corrdis, small_grid, tmp_path):
    settings = {
        "trainer.logger": "null",
        "evaluation.every_n_steps": 2,
        "evaluation.at_end": "false",
    }
    corrdis.fit(tmp_path, settings=small_grid | settings | {"evaluation.independent": "false"})
    summary = read_back(tmp_path, "summary", "--keys", "*")["summary"]
    assert {"mig", "verdict/entangled"} <= summary.keys()
    assert not [key for key in summary if key.startswith(("final/", "data/"))]


def test_infinite_sigma_sorts_last():
    orders = [tracking.flat_keys({"sigma": s}, 0)["sigma_order"] for s in (0.2, 0.7, 50, math.inf)]
    assert orders == sorted(set(orders))


def test_without_a_key_the_dashboard_is_validated_and_says_how_to_publish(capsys):
    main(["dashboard", "--study", "laptop"])
    output = capsys.readouterr().out
    assert "wandb sync" in output


def test_the_sweeps_command_is_one_that_fit_takes():
    sweep = yaml.safe_load((Path(__file__).parents[2] / "examples/sweep.yaml").read_text())
    flags = [f"--{key}={axis['values'][-1]}" for key, axis in sweep["parameters"].items()]
    resolved = config.resolve([*sweep["command"][3:-1], *flags])
    assert resolved["data"]["init_args"]["sigma"] == math.inf
    assert (resolved["model"]["init_args"]["beta"], resolved["seed_everything"]) == (16, 2)
