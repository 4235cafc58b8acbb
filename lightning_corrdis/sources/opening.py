"""Turn a name or a path into a source."""

import difflib
import os
from collections.abc import Sequence
from pathlib import Path

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.containers import open_container
from lightning_corrdis.sources.base import Source
from lightning_corrdis.sources.cache import cache_folder
from lightning_corrdis.sources.official.catalog import NAMES, OFFICIAL
from lightning_corrdis.sources.official.converted import FileGrid, FileRows
from lightning_corrdis.sources.official.download import OfficialSource
from lightning_corrdis.sources.official.layouts import read_contents
from lightning_corrdis.sources.rendered.dsprites import RenderedDSprites
from lightning_corrdis.sources.rendered.shapes3d import RenderedShapes3D

MAX_RESOLUTION = 1024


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
    """The source with this name, or at this path. Nothing is downloaded or converted yet.

    Args:
        source: A name that `corrdis data list` shows, or a file or folder.
        resolution: The side, in pixels, to which the images are resized.
        cache: The folder for downloads and conversions, if not the usual one.
        labels: For a user's own images, a table of their labels.
        continuous: For a user's own images, factors to treat as continuous.
        discrete: For a user's own images, factors to treat as discrete.
        layout: For a user's own array of images, `channels_first` or `channels_last`.

    >>> source = open_source("dsprites_rendered", 32)
    >>> len(source), source.shape
    (737280, (1, 32, 32))
    """
    if not 1 <= resolution <= MAX_RESOLUTION:
        raise CorrdisError(
            f"the resolution is {resolution}: choose from 1 to {MAX_RESOLUTION} pixels, such as 64"
        )
    folder, path = cache_folder(cache), Path(os.path.expanduser(source))  # noqa: PTH111
    if source in NAMES or not (source and os.path.exists(path)):  # noqa: PTH110
        known = _named(source, resolution, folder)
    elif labels is None and (found := _in_official_layout(path, resolution, folder)) is not None:
        known = found
    else:
        from lightning_corrdis.sources.own import open_own

        return open_own(
            path,
            resolution,
            cache=folder,
            labels=labels,
            continuous=continuous,
            discrete=discrete,
            layout=layout,
        )
    options = {"labels": labels, "continuous": continuous, "discrete": discrete, "layout": layout}
    if given := [option for option, value in options.items() if value]:
        raise CorrdisError(
            f"{source} has a fixed layout and discrete factors: leave out {' and '.join(given)}"
        )
    return known


def _named(source: str, resolution: int, cache: Path) -> Source:
    name = source.casefold()
    if name == RenderedShapes3D.name:
        return RenderedShapes3D(resolution)
    if name == RenderedDSprites.name:
        return RenderedDSprites(resolution)
    if name in OFFICIAL:
        return OfficialSource(OFFICIAL[name], resolution, cache)
    close = [] if Path(source).suffix else difflib.get_close_matches(name, NAMES, n=1)
    hint = f" (did you mean {close[0]}?)" if close else ""
    raise CorrdisError(
        f"no dataset, file or folder is called {source!r}{hint}: "
        f"check the path, or choose from {', '.join(NAMES)}"
    )


def _in_official_layout(path: Path, resolution: int, cache: Path) -> Source | None:
    file = open_container(path) if path.is_file() else None
    if file is None or (contents := read_contents(file)) is None:
        return None
    rows, order = FileRows(file, contents, resolution, cache), contents.grid_order()
    return rows if order is None else FileGrid(rows, order)
