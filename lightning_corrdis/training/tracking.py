"""Mirror a run to Weights & Biases, without ever waiting for input."""

import math
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from pytorch_lightning.loggers import WandbLogger
from requests.utils import get_netrc_auth

from lightning_corrdis.io.record import plain

Mode = Literal["online", "offline", "disabled"]
_FLAT = ("source", "kernel", "method", "strength", "seed", "pairing", "prior")


class Tracking:
    """Where a run goes in Weights & Biases.

    Args:
        project: The project; by default `$WANDB_PROJECT`, or lightning-corrdis.
        entity: The user or team.
        group: The group of runs, such as a study.
        name: The run's name; by default its folder's.
        mode: By default `$WANDB_MODE`, or online. With no key it is never online.
    """

    def __init__(
        self,
        project: str | None = None,
        entity: str | None = None,
        group: str | None = None,
        name: str | None = None,
        mode: Mode | None = None,
    ) -> None:
        self.project = project or os.environ.get("WANDB_PROJECT") or "lightning-corrdis"
        self.entity, self.group, self.name, self._mode = entity, group, name, mode

    @property
    def mode(self) -> Mode:
        """The mode that is used."""
        wanted = self._mode or os.environ.get("WANDB_MODE") or "online"
        if wanted == "online" and has_key():
            return "online"
        return "disabled" if wanted == "disabled" else "offline"

    def start(self, folder: Path, run_id: str | None, config: dict[str, Any]) -> WandbLogger:
        """Start a run, or continue the one called `run_id`."""
        import wandb

        def start_in(mode: Mode) -> Any:
            return wandb.init(
                project=self.project,
                entity=self.entity,
                group=self.group,
                name=self.name or folder.resolve().name,
                id=run_id,
                dir=folder,
                config=plain(config),
                mode=mode,
                resume="allow" if mode == "online" else None,
                reinit="create_new",
                settings=wandb.Settings(silent=True, console="off"),
            )

        try:
            run = start_in(self.mode)
        except wandb.Error as error:
            if self.mode != "online":
                raise
            print(f"Weights & Biases cannot be reached ({error}); logging offline", file=sys.stderr)
            run = start_in("offline")
        run.define_metric("*", step_metric="trainer/global_step")
        return WandbLogger(experiment=run, save_dir=folder)

    @contextmanager
    def running(
        self, folder: Path, run_id: str | None, config: dict[str, Any], model: Any, data: Any
    ) -> Iterator[WandbLogger]:
        """A run with the keys that group it, which is finished however the block ends."""
        r = data.population.scores.get("data/pearson_r") if hasattr(data, "population") else None
        flat = flat_keys(data.protocol | model.protocol | {"seed": data.seed}, r)
        logger, code = self.start(folder, run_id, config | flat), 1
        try:
            yield logger
            code = 0
            if line := whereabouts(logger.experiment, folder):
                print(line)
        finally:
            logger.experiment.finish(exit_code=code)


def has_key() -> bool:
    """Whether a key is in `$WANDB_API_KEY`, or where `wandb login` puts it."""
    host = os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")
    return bool(os.environ.get("WANDB_API_KEY") or get_netrc_auth(host))


def flat_keys(protocol: dict[str, Any], r: float | None) -> dict[str, Any]:
    """The keys by which runs are grouped. `sigma_order` is σ / (1 + σ), so inf sorts last.

    >>> flat_keys({"sigma": math.inf}, 0.0)["sigma_order"]
    1.0
    """
    sigma = protocol.get("sigma")
    order = None if sigma is None else 1.0 if math.isinf(sigma) else sigma / (1 + sigma)
    strength, prior = protocol.get("strength"), protocol.get("prior")
    method = f"{protocol.get('method')}{'' if strength is None else f' ({strength:g})'}"
    unusual = filter(None, [prior != "standard" and prior, protocol.get("pairing")])
    return {key: protocol.get(key) for key in _FLAT} | {
        "label": ", ".join([method, *map(str, unusual)]),
        "sigma": sigma,
        "sigma_order": order,
        "r": r,
    }


def whereabouts(run: Any, folder: Path) -> str | None:
    """One line on where a run's W&B copy is."""
    if run.disabled:
        return None
    if run.offline:
        runs = f"{shlex.quote(str(folder / 'wandb'))}/offline-run-*"
        return f"Weights & Biases ran offline. To upload: wandb sync {runs}"
    return f"Weights & Biases: {run.url}"
