"""Turn a name or a path into a source."""

from collections.abc import Sequence
from pathlib import Path

from lightning_corrdis.sources.base import Source
from lightning_corrdis.sources.cache import cache_folder
from lightning_corrdis.sources.shapes3d import RenderedShapes3D


def open_source(
    source: str,
    resolution: int,
    *,
    cache: str | None = None,
    labels: str | None = None,
    continuous: Sequence[str] = (),
    discrete: Sequence[str] = (),
    layout: str | None = None,
) -> Source:
    """The source with this name, or at this path. Nothing is downloaded or converted yet."""
    if source == RenderedShapes3D.name:
        return RenderedShapes3D(resolution)
    from lightning_corrdis.sources.own import open_own

    return open_own(
        Path(source),
        resolution,
        cache=cache_folder(cache),
        labels=labels,
        continuous=continuous,
        discrete=discrete,
        layout=layout,
    )
