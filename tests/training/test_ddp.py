"""Two real processes, over gloo on loopback, train the model that one process trains."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

pytestmark = pytest.mark.filterwarnings("ignore::lightning_corrdis.errors.CorrdisWarning")

TWO = {"trainer.devices": 2, "trainer.strategy": "ddp"}
SUBTLE = {"FactorVAE", "BetaTCVAE", "DIPVAE-II", "AdaGVAE", "HFSVAE", "CVAE", "a few labels"}
"""Their losses look across the batch, or they have pairs, stages or batches of their own."""


def on_loopback():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
    device = "lo0" if sys.platform == "darwin" else "lo"
    return os.environ | {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": port,
        "GLOO_SOCKET_IFNAME": device,
    }


def signalled(corrdis, folder):
    settings = {"model": "my_models.EventfulVAE", "model.signal": signal.SIGTERM.value}
    return corrdis.flags(
        folder,
        settings=settings | TWO | {"trainer.max_steps": 1000, "trainer.log_every_n_steps": 5},
    )


def assert_stopped_once(corrdis, folder, errors):
    assert errors.count("resume with") == 1 and "Traceback" not in errors
    assert corrdis.saved(folder)["global_step"] == 5


@pytest.mark.parametrize("subtle", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_two_ranks_train_and_score_as_one_process_and_stop_together(
    corrdis, small_grid, tmp_path, subtle
):
    models = {name: case for name, case in corrdis.models.items() if (name in SUBTLE) == subtle}
    calls = [
        corrdis.flags(tmp_path / "two" / name, config, settings | TWO)
        for name, (config, settings) in models.items()
    ]
    scored = small_grid | {"evaluation.independent": "false", "trainer.logger": "null"}
    begun = corrdis.fit(tmp_path / "two/on", settings=scored | {"evaluation.at_end": "false"})
    more = ["--trainer.max_steps", "6", "--evaluation.at_end", "true", "--trainer.devices", "2"]
    calls.append(["--ckpt_path", str(begun), *more])
    calls.append(signalled(corrdis, tmp_path / "stopped"))
    (tmp_path / "calls.json").write_text(json.dumps(calls))
    command = [sys.executable, Path(__file__).with_name("each_rank.py"), tmp_path / "calls.json"]
    ranks = subprocess.run(command, env=on_loopback(), capture_output=True, text=True)
    assert ranks.stdout.splitlines()[-1:] == [f"{128 + signal.SIGTERM} 0"], ranks.stderr
    assert_stopped_once(corrdis, tmp_path / "stopped", ranks.stderr)
    for name, case in models.items():
        corrdis.fit(tmp_path / "one" / name, *case)
    corrdis.fit(tmp_path / "one/on", settings=scored | {"trainer.max_steps": 6})
    for name in models:
        one, two = (corrdis.saved(tmp_path / count / name) for count in ("one", "two"))
        # Adam hides a gradient's scale from the weights, but not from its first moment.
        for part, tolerance in ((weights, 1e-5), (moments, 1e-4)):
            assert (part(one) - part(two)).norm() <= tolerance * part(one).norm(), name
    runs = [path.name.rpartition("-")[2] for path in tmp_path.glob("two/on/wandb/offline-run-*")]
    assert len(runs) == 2 and len(set(runs)) == 1
    one, two = (corrdis.record(tmp_path / count / "on")["scores"] for count in ("one", "two"))
    assert set(one) == set(two)
    for key in ("mig", "entanglement/pair", "validation/elbo"):
        assert two[key] == pytest.approx(one[key], abs=0.02)


def weights(checkpoint):
    return torch.cat([value.flatten() for value in checkpoint["state_dict"].values()])


def moments(checkpoint):
    states = checkpoint["optimizer_states"][0]["state"]
    return torch.cat([states[index]["exp_avg"].flatten() for index in sorted(states)])


@pytest.mark.slow
def test_a_signal_stops_the_ranks_that_lightning_started(corrdis, tmp_path):
    process = corrdis.start("fit", *signalled(corrdis, tmp_path), env=on_loopback())
    _, errors = process.communicate(timeout=200)
    assert process.returncode == 128 + signal.SIGTERM, errors
    assert_stopped_once(corrdis, tmp_path, errors)
