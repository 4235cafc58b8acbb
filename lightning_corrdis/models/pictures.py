"""Moved to `io.pixels`."""

from lightning_corrdis.io.pixels import Layout, prepare_pictures

__all__ = ["Layout", "prepare_pictures"]
