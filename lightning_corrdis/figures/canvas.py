"""Lay panels out in inches, fit the page around them, and save it.

Panels keep their size however long their labels are, and a figure is measured once, where
matplotlib's layout engines would measure it several times for each file.
"""

import re
import textwrap
import warnings
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from lightning_corrdis.errors import CorrdisWarning
from lightning_corrdis.io.atomic import atomic

DPI = 200
SMALL, MEDIUM, LARGE = 8, 9, 10
INK, MUTED, ACCENT = "#222222", "#777777", "#d55e00"

_MISSING_GLYPH = r"Glyph \d+ .*missing from|Matplotlib currently does not support"


def literal(text: object, most: int = 40) -> str:
    r"""A user's text as matplotlib must be given it, with the middle of a long line left out.

    >>> print(literal("$a_b$"), literal("abcdefghij", 7))
    \$a_b\$ abc…hij
    """
    half = (most - 1) // 2
    lines = (" ".join(line.split()) for line in str(text).split("\n"))
    short = (line if len(line) <= most else f"{line[:half]}…{line[-half:]}" for line in lines)
    return "\n".join(short).replace("$", r"\$")


def page() -> Figure:
    """An empty figure whose coordinates are inches until it is `fitted`."""
    figure = Figure(figsize=(1, 1), dpi=DPI, facecolor="white")
    figure.set_layout_engine("none")
    FigureCanvasAgg(figure)
    return figure


def panel(figure: Figure, width: float, height: float, left: float = 0, bottom: float = 0) -> Axes:
    """Add axes to a `page`, in inches."""
    axes = figure.add_axes((left, bottom, width, height))
    axes.tick_params(labelsize=SMALL, length=2.5, width=0.6, color=MUTED)
    axes.spines[:].set(linewidth=0.6, color=MUTED)
    axes.grid(False)
    return axes


def colour_bar(axes: Axes, colours: ScalarMappable, label: str) -> Colorbar:
    """Add a scale to the right of a panel."""
    box, figure = axes.get_position(), axes.figure
    assert isinstance(figure, Figure)
    height = max(min(box.height, 3.0), 1.0)
    scale = panel(figure, 0.11, height, box.x1 + 0.1, box.y0 + (box.height - height) / 2)
    bar = figure.colorbar(colours, cax=scale, ticks=MaxNLocator(5, steps=[1, 2, 5, 10]))
    bar.set_label(literal(label), fontsize=MEDIUM)
    scale.spines[:].set_visible(False)
    return bar


def fitted(figure: Figure, title: str) -> Figure:
    """Put a title over a `page`, and make it just large enough for all that it holds."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _MISSING_GLYPH)
        box = figure.get_tightbbox()
        lines = textwrap.fill(title, max(int(13 * box.width), 40))
        heading = figure.suptitle(literal(lines, len(lines) + 1), fontsize=LARGE, va="top")
        extent = heading.get_window_extent()
    if hasattr(Text, "set_fontfeatures"):
        # From matplotlib 3.11 a ligature embeds the font twice, which doubles a PDF's time.
        for text in figure.findobj(Text):
            text.set_fontfeatures(["-liga"])
    margin = 0.06
    width = max(box.width, extent.width / DPI) + 2 * margin
    height = box.height + (extent.height / DPI + 0.1 if title else 0) + 2 * margin
    left, bottom = box.x0 - (width - box.width) / 2, box.y0 - margin
    for axes in figure.axes:
        x, y, across, up = axes.get_position(original=True).bounds
        axes.set_position(((x - left) / width, (y - bottom) / height, across / width, up / height))
        axes.set_in_layout(True)
    heading.set_y(1 - margin / height)
    figure.set_size_inches(width, height)
    return figure


def save(figure: Figure, folder: str | Path, name: str) -> Path:
    """Write `folder/name.png` and a PDF beside it, each atomically, and return the PNG's path."""
    png, pdf = (Path(folder) / f"{name}.{suffix}" for suffix in ("png", "pdf"))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with atomic(png) as partial:
            figure.savefig(partial, dpi=DPI, pil_kwargs={"compress_level": 3})
        # Publishers refuse the default, Type 3 fonts.
        with matplotlib.rc_context({"pdf.fonttype": 42}), atomic(pdf) as partial:
            figure.savefig(partial, dpi=DPI, metadata={"CreationDate": None})
    for warning in caught:
        if re.match(_MISSING_GLYPH, str(warning.message)):
            _warn_once_of_the_font()
        else:
            warnings.warn(warning.message, stacklevel=2)
    return png


@cache
def _warn_once_of_the_font() -> None:
    warnings.warn(
        "the figures' font lacks some characters of your names: "
        "set font.family in a matplotlibrc file to one that has them",
        CorrdisWarning,
        stacklevel=1,
    )
