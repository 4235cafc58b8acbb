"""Learn and audit disentangled representations of correlated data.

The names here are imported when they are first used, because Lightning takes seconds to load.
"""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

_HOMES = {
    "Autoencoder": "models",
    "VAE": "models",
    "Latents": "models",
    "load_model": "models",
    "load_run": "training.runs",
    "CorrelatedDataModule": "datamodules",
    "PairedDataModule": "datamodules",
    "audit": "evaluation.audit",
    "adapt": "adaptation",
    "encode": "encoding",
    "score": "evaluation",
    "Metric": "evaluation",
    "conditional_leak": "metrics",
    "ConditionalLeak": "evaluation.torchmetrics",
    "CorrdisError": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
