"""Bring the class paths in a stored checkpoint or config up to date."""

import re
from typing import Any

_MODULES = {
    "nn.networks": "Encoder Decoder Dense",
    "nn.layers": "Upsample Standardise",
    "models": "AnnealedVAE BetaTCVAE BetaVAE DIPVAE FactorVAE HFSVAE",
    "callbacks": "Adaptation Disentanglement Entanglement Fairness History Leak ScoreCallback",
}
"""Where each class lies today that a config can name, and that has moved since a release."""
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
_OLD_PATH = re.compile(rf"lightning_corrdis\.(?:\w+\.)+({'|'.join(_HOMES)})")


def migrated(value: Any) -> Any:
    """A copy of any part of a config, in which each moved class has its present path.

    >>> migrated({"encoder": {"class_path": "lightning_corrdis.networks.Encoder"}})
    {'encoder': {'class_path': 'lightning_corrdis.nn.networks.Encoder'}}
    """
    if isinstance(value, dict):
        return {key: migrated(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [migrated(part) for part in value]
    if isinstance(value, str) and (old := _OLD_PATH.fullmatch(value)):
        return f"lightning_corrdis.{_HOMES[old[1]]}.{old[1]}"
    return value
