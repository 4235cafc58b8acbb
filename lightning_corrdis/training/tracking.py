"""Mirror a run to Weights & Biases, without ever waiting for input."""

import math
import netrc
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from pytorch_lightning.loggers import WandbLogger

from lightning_corrdis.io.record import Record, plain

Mode = Literal["online", "offline", "disabled"]
FINAL = "final/"
_FLAT = ("source", "kernel", "method", "strength", "seed", "pairing", "prior")
_PATIENCE = 15
"""Seconds to wait for the server, unless `$WANDB_INIT_TIMEOUT` says otherwise."""


class _Logger(WandbLogger):
    def log_final(self, record: Record, evidence: Path | None) -> None:
        """Put a finished run's scores, verdict and evidence in its summary, under `final/`.

        The plain keys also take the scores from the middle of training.
        """
        import wandb

        final: dict[str, Any] = {"leak/pair": None, "verdict": record.conclusion}
        final |= record.scores | record.verdict_scores
        self.experiment.summary.update({FINAL + key: value for key, value in final.items()})
        if evidence:
            self.experiment.log(
                {f"{FINAL}evidence": wandb.Image(evidence, caption=record.conclusion)}
            )


class Tracking:
    """Where a run goes in Weights & Biases.

    Args:
        project: The project; by default `$WANDB_PROJECT`, or lightning-corrdis.
        entity: The user or team.
        group: The group of runs, such as a study.
        name: The run's name; by default its folder's.
        mode: By default what `$WANDB_MODE` or `wandb offline` chose, or else online. With no key
            it is never online.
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
        wanted = self._mode or _settings().mode
        if wanted in ("online", "run", "shared") and has_key():
            return "online"
        return "disabled" if wanted == "disabled" else "offline"

    @contextmanager
    def running(
        self, folder: Path, run_id: str | None, config: dict[str, Any], model: Any, data: Any
    ) -> Iterator[WandbLogger]:
        """A new run, or the one called `run_id`, which is finished however the block ends."""
        import wandb

        r = data.population.scores.get("data/pearson_r") if hasattr(data, "population") else None
        flat = flat_keys(data.protocol | model.protocol | {"seed": data.seed}, r)
        patience = float(os.environ.get("WANDB_INIT_TIMEOUT") or _PATIENCE)
        start = partial(
            wandb.init,
            project=self.project,
            entity=self.entity,
            group=self.group,
            name=self.name or folder.resolve().name,
            id=run_id,
            dir=folder,
            config=plain(config | flat),
            resume="allow",
            reinit="create_new",
            settings=wandb.Settings(silent=True, console="off", init_timeout=patience),
        )
        try:
            run = start(mode=self.mode)
        except wandb.Error as error:
            if self.mode != "online":
                raise
            print(f"Weights & Biases cannot be reached ({error}); logging offline", file=sys.stderr)
            wandb.teardown()  # Or the failed attempt keeps the run's id in use.
            run = start(mode="offline")
        run.define_metric("*", step_metric="trainer/global_step")
        try:
            yield _Logger(experiment=run, save_dir=folder)
        except BaseException:
            run.finish(exit_code=1)
            raise
        if not run.disabled:
            upload = f"wandb sync {shlex.quote(str(folder / 'wandb'))}/offline-run-*"
            print("Weights & Biases:", f"offline; upload with {upload}" if run.offline else run.url)
        run.finish()


def has_key() -> bool:
    """Whether W&B finds credentials for its host, such as those that `wandb login` stores."""
    import wandb

    settings = _settings()
    hosts = [urlsplit(settings.base_url).netloc]
    hosts += ["api.wandb.ai"] * (settings.base_url == wandb.Settings().base_url)
    for name in [os.environ["NETRC"]] if os.environ.get("NETRC") else ["~/.netrc", "~/_netrc"]:
        with suppress(OSError, netrc.NetrcParseError):
            logins = map(netrc.netrc(Path(name).expanduser()).authenticators, hosts)
            if any(login and login[2] for login in logins):
                return True
    return bool(settings.api_key or settings.identity_token_file)


def _settings() -> Any:
    """W&B's own reading of its settings files and variables, which contacts nobody."""
    import wandb

    # `wandb.setup()` would start a service, and keep its first reading for good.
    folder = Path(os.environ.get("WANDB_CONFIG_DIR") or "~/.config/wandb").expanduser()
    settings = wandb.Settings(quiet=True, settings_system=str(folder / "settings"))
    settings.update_from_system_settings()
    settings.update_from_env_vars(dict(os.environ))
    return settings


def flat_keys(protocol: dict[str, Any], r: float | None) -> dict[str, Any]:
    """The keys by which runs are grouped. `sigma_order` is σ / (1 + σ), so inf sorts last.

    >>> flat_keys({"sigma": math.inf}, 0.0)["sigma_order"]
    1.0
    """
    sigma = protocol.get("sigma")
    least = min(sigma) if isinstance(sigma, list) else sigma
    order = None if least is None else 1.0 if math.isinf(least) else least / (1 + least)
    strength, prior = protocol.get("strength"), protocol.get("prior")
    method = f"{protocol.get('method')}{'' if strength is None else f' ({strength:g})'}"
    unusual = filter(None, [prior != "standard" and prior, protocol.get("pairing")])
    return {key: protocol.get(key) for key in _FLAT} | {
        "label": ", ".join([method, *map(str, unusual)]),
        "sigma": str(sigma) if isinstance(sigma, list) else sigma,
        "sigma_order": order,
        "r": r,
    }
