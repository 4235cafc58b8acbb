"""Begin a figure that matplotlib lays out, and save it."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from lightning_corrdis.io.atomic import atomic
from lightning_corrdis.io.ownership import Output


def literal(text: object, most: int = 40) -> str:
    r"""A user's text as matplotlib must be given it, with the middle of a long line left out.

    >>> print(literal("$a_b$"), literal("abcdefghij", 7))
    \$a_b\$ abc…hij
    """
    half = (most - 1) // 2
    lines = (" ".join(line.split()) for line in str(text).split("\n"))
    short = (line if len(line) <= most else f"{line[:half]}…{line[-half:]}" for line in lines)
    return "\n".join(short).replace("$", r"\$")


def room(labels: Iterable[str]) -> float:
    """The inches that the widest of these labels takes."""
    measure, lines = text_to_path.get_text_width_height_descent, "\n".join(labels).splitlines()
    return max((measure(line, FontProperties(), False)[0] for line in lines), default=0) / 72


def page(title: str, width: float, height: float) -> Figure:
    """An empty figure of so many inches."""
    figure = Figure((max(width, 3.5), height), dpi=200, layout="constrained")
    figure.suptitle(literal(title, 120), wrap=True)
    return figure


def save(figure: Figure, folder: str | Path, name: str) -> Path:
    """Write `folder/name.png` and a PDF beside it, each atomically, and return the PNG's path."""
    for suffix, draw in _FORMATS.items():
        with atomic(Path(folder) / f"{name}.{suffix}") as path:
            draw(figure, path)
    return Path(folder) / f"{name}.png"


def save_result(figure: Figure, output: Output, name: str) -> Path:
    """The same in a command's `figures/`, where a user's file is never replaced."""
    files = {f"figures/{name}.{suffix}": partial(draw, figure) for suffix, draw in _FORMATS.items()}
    png, _ = (output.write(file, draw) for file, draw in files.items())
    return png


def _png(figure: Figure, path: Path) -> None:
    figure.savefig(path, dpi=200, pil_kwargs={"compress_level": 3})


def _pdf(figure: Figure, path: Path) -> None:
    figure.set_layout_engine("none")  # The PDF keeps the PNG's layout.
    if hasattr(Text, "set_fontfeatures"):
        # From matplotlib 3.11 a ligature embeds the font twice, which doubles a PDF's time.
        for text in figure.findobj(Text):
            text.set_fontfeatures(["-liga"])
    with matplotlib.rc_context({"pdf.fonttype": 42}):  # Publishers refuse the default, Type 3.
        figure.savefig(path, dpi=200, metadata={"CreationDate": None})


_FORMATS = {"png": _png, "pdf": _pdf}
