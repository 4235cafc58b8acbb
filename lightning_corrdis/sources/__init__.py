"""Images by row number: rendered, official, or the user's own.

Its names are imported at their first use, so that listing the datasets does not load torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lightning_corrdis.sources.base import GridSource, Source
    from lightning_corrdis.sources.opening import open_source

__all__ = ["GridSource", "Source", "open_source"]

_MODULES = {"GridSource": "base", "Source": "base", "open_source": "opening"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
