"""Each rank's command, under the variables that its launcher would set. No rank is joined."""

import functools
import os

import pytest
from jsonargparse import Namespace
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import (
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from pytorch_lightning.utilities import rank_zero_only

from lightning_corrdis.io.record import Record
from lightning_corrdis.training.command_line import CorrdisCLI
from lightning_corrdis.training.trainers import random_seed

pytestmark = pytest.mark.filterwarnings("ignore::lightning_corrdis.errors.CorrdisWarning")

JOB = {"SLURM_JOB_NAME": "job", "SLURM_PROCID": 0, "SLURM_LOCALID": 0, "SLURM_NODEID": 0}
SRUN = JOB | {"SLURM_NTASKS": 2, "SLURM_NTASKS_PER_NODE": 2, "SLURM_PROCID": 1, "SLURM_LOCALID": 1}
TORCHRUN = {"TORCHELASTIC_RUN_ID": "a", "WORLD_SIZE": 2, "RANK": 1, "LOCAL_RANK": 1}
TWO = {"trainer.devices": 2}
STRATEGY = {"trainer.strategy": "{class_path: DDPStrategy}"}


def instead_of_fit(action):
    return functools.wraps(Trainer.fit)(lambda *_, **__: action())


@pytest.fixture
def launched(monkeypatch):
    def set_variables(variables):
        monkeypatch.setattr(os, "environ", os.environ | {k: str(v) for k, v in variables.items()})
        # As Lightning does when it is imported.
        ranks = [variables[k] for k in ("RANK", "LOCAL_RANK", "SLURM_PROCID") if k in variables]
        monkeypatch.setattr(rank_zero_only, "rank", [*ranks, 0][0])

    return set_variables


@pytest.mark.parametrize(
    ("variables", "settings", "environment", "rank"),
    [
        (SRUN, TWO, SLURMEnvironment, 1),
        (SRUN, TWO | STRATEGY, SLURMEnvironment, 1),
        (JOB | {"SLURM_NTASKS": 1} | TORCHRUN, TWO, TorchElasticEnvironment, 1),
        (JOB | {"SLURM_NTASKS": 1}, TWO, LightningEnvironment, 0),
        ({"NODE_RANK": 1}, {"trainer.num_nodes": 2}, LightningEnvironment, 1),
    ],
)
def test_a_rank_finds_its_place(
    corrdis, tmp_path, monkeypatch, launched, variables, settings, environment, rank
):
    launched(variables)
    monkeypatch.setattr(Trainer, "fit", instead_of_fit(lambda: None))
    cli = CorrdisCLI(["fit", *corrdis.flags(tmp_path / "run", settings=settings)])
    chosen = cli.trainer.strategy.cluster_environment
    assert type(chosen) is environment and not getattr(chosen, "auto_requeue", False)
    assert (cli.trainer.global_rank, cli.trainer.world_size) == (rank, 2)
    assert (tmp_path / "run").exists() == (rank == 0)


def test_one_device_in_a_job_of_eight_tasks_is_a_run_of_its_own(corrdis, tmp_path, launched):
    launched(JOB | {"SLURM_NTASKS": 8, "SLURM_PROCID": 3})
    corrdis.fit(tmp_path, settings={"trainer.devices": "auto"})
    assert corrdis.saved(tmp_path)["global_step"] == 4
    assert (tmp_path / "config.yaml").exists() and (tmp_path / "curves.csv").exists()


@pytest.mark.parametrize(
    ("variables", "settings", "remedy"),
    [
        (JOB | {"SLURM_NTASKS": 2}, TWO, "--ntasks-per-node=2"),
        (SRUN, {"trainer.devices": 4}, "--trainer.devices"),
        (TORCHRUN, {}, "--trainer.devices"),
    ],
)
def test_settings_that_do_not_fit_the_launch_get_one_line(
    corrdis, tmp_path, launched, capsys, variables, settings, remedy
):
    launched(variables)
    with pytest.raises(SystemExit, match="2"):
        corrdis.fit(tmp_path, settings=settings)
    (line,) = capsys.readouterr().err.splitlines()
    assert remedy in line


def test_every_rank_leaves_a_finished_run(corrdis, tmp_path, monkeypatch, launched):
    corrdis.fit(tmp_path)
    Record({"steps": 4, "max_steps": 4}).write(tmp_path / "scores.json")
    launched(SRUN)
    monkeypatch.setattr(Trainer, "fit", instead_of_fit(lambda: pytest.fail("it would wait")))
    corrdis.again("fit", tmp_path, "--trainer.devices", 2)
    with pytest.raises(SystemExit, match="2"):  # So does every rank where rank 0 is refused.
        corrdis.fit(tmp_path, settings=TWO)


def test_a_random_seed_is_shared_by_nodes_but_not_by_lone_tasks(monkeypatch, launched):
    monkeypatch.delenv("PL_GLOBAL_SEED", raising=False)
    assert len({random_seed(Namespace(num_nodes=2, devices=1)) for _ in range(3)}) == 1
    launched(SRUN)
    assert len({random_seed(Namespace(num_nodes=1, devices=1)) for _ in range(3)}) > 1
