"""Compare finished runs in a table and a page."""

from typing import Any


def __getattr__(name: str) -> Any:
    """The page is imported on demand, as matplotlib and SciPy take a second."""
    if name not in ("Report", "save_plots", "write_report"):
        raise AttributeError(name)
    from lightning_corrdis.study.report import page

    return getattr(page, name)
