"""Find this process's place among the ranks, however they were launched.

Lightning's cluster environments decide it, in their own order: torchrun, Slurm, LSF, MPI, and
last its own launcher, which reads NODE_RANK. The one exception is a Slurm job in which this
process runs alone, or is the only task.
"""

import os
import secrets
from collections.abc import Mapping
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from pytorch_lightning.utilities import rank_zero_only

from lightning_corrdis.errors import CorrdisError


def with_environment(plugins: list[Any], trainer: Mapping[str, Any]) -> list[Any]:
    """The user's plugins, with Lightning's own launcher where Slurm starts no ranks for this run.

    Args:
        plugins: Those that the config names.
        trainer: The trainer's other arguments.
    """
    own = [*plugins, getattr(trainer["strategy"], "cluster_environment", None)]
    is_chosen = any(isinstance(plugin, ClusterEnvironment) for plugin in own)
    if is_chosen or TorchElasticEnvironment.detect() or not SLURMEnvironment.detect():
        return plugins
    if os.environ["SLURM_NTASKS"] == "1" or _is_one_process(trainer):
        return [*plugins, LightningEnvironment()]
    try:
        return [*plugins, SLURMEnvironment(auto_requeue=False)]
    except RuntimeError as error:
        raise CorrdisError(f"Lightning cannot place this job's tasks: {error}") from error


def leads(trainer: Trainer) -> bool:
    """Whether this process is the one that writes and prints. It must fit its launcher."""
    environment = getattr(trainer.strategy, "cluster_environment", None)
    if environment is None and TorchElasticEnvironment.detect():
        environment = TorchElasticEnvironment()
    try:
        if environment:
            environment.validate_settings(trainer.num_devices, trainer.num_nodes)
    except ValueError as error:
        raise CorrdisError(
            f"{error} Set --trainer.devices to the processes on each node, and "
            "--trainer.num_nodes to the nodes"
        ) from error
    # Lightning sets this only for several devices. Loggers would take a lone task 3 for rank 3.
    rank_zero_only.rank = trainer.global_rank  # type: ignore[attr-defined]
    return trainer.is_global_zero


def random_seed(trainer: Mapping[str, Any]) -> int:
    """A random seed. Ranks share it by Lightning's variable; those started apart take 0."""
    started = max(int(os.environ.get(name, 1)) for name in ("WORLD_SIZE", "SLURM_NTASKS"))
    apart = trainer["num_nodes"] > 1 or (started > 1 and not _is_one_process(trainer))
    return int(os.environ.get("PL_GLOBAL_SEED", 0 if apart else secrets.randbits(31)))


def _is_one_process(trainer: Mapping[str, Any]) -> bool:
    """Only a trainer can count devices such as "auto" or [0, 2]."""
    if trainer["num_nodes"] > 1 or trainer["devices"] == 1:
        return trainer["num_nodes"] == 1
    hardware = {key: trainer[key] for key in ("accelerator", "devices")}
    return Trainer(**hardware, plugins=[LightningEnvironment()], logger=False).num_devices == 1
