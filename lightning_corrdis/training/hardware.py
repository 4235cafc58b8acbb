"""What follows from the machine: the precision, and this process's place among the ranks."""

import ctypes
import os
import platform
import secrets
from typing import Any

import torch
from jsonargparse import Namespace
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from pytorch_lightning.utilities import rank_zero_only

from lightning_corrdis.errors import CorrdisError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def native_precision(accelerator: str = "auto") -> str:
    """bf16 where the hardware does it natively; emulated, it is slower than fp32."""
    if accelerator in ("auto", "gpu", "cuda") and torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    elif accelerator in ("auto", "cpu"):
        abilities = torch.cpu.get_capabilities()
        native = bool(abilities.get("amx_bf16") or abilities.get("avx512_bf16"))
    else:
        native = False
    return "bf16-mixed" if native else "32-true"


def keep_freed_memory() -> None:
    """Have glibc reuse a step's buffers; by default it maps fresh, zeroed pages for each one."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)


def with_environment(plugins: list[Any], trainer: Namespace) -> list[Any]:
    """The user's plugins, and Lightning's launcher where Slurm starts no ranks for this run."""
    own = [*plugins, getattr(trainer.strategy, "cluster_environment", None)]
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


def random_seed(trainer: Namespace) -> int:
    """A random seed. Ranks share it by Lightning's variable; those started apart take 0."""
    started = max(int(os.environ.get(name, 1)) for name in ("WORLD_SIZE", "SLURM_NTASKS"))
    apart = trainer.num_nodes > 1 or (started > 1 and not _is_one_process(trainer))
    return int(os.environ.get("PL_GLOBAL_SEED", 0 if apart else secrets.randbits(31)))


def _is_one_process(trainer: Namespace) -> bool:
    devices = len(trainer.devices) if isinstance(trainer.devices, list) else trainer.devices
    if str(devices) in ("auto", "-1"):
        devices = 1 if trainer.accelerator == "cpu" else torch.cuda.device_count() or 1
    return trainer.num_nodes == 1 and str(devices) == "1"
