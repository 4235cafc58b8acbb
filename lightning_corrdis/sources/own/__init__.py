"""A user's own data: a folder of images, arrays, a table of features, or a torch Dataset."""

from lightning_corrdis.sources.own.names import read_pairs

__all__ = ["read_pairs"]
