"""This name is in `own.files`."""

from lightning_corrdis.sources.own.files import Stack

__all__ = ["Stack"]
