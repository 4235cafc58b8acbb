"""The folder for what belongs to the user, and to no single run."""

import os
from pathlib import Path


def cache_folder(override: str | None = None) -> Path:
    """The cache: `override`, else `$CORRDIS_CACHE`, else the user's cache folder."""
    if chosen := override or os.environ.get("CORRDIS_CACHE"):
        return Path(chosen).expanduser().absolute()
    import pooch

    return Path(pooch.os_cache("lightning-corrdis"))
