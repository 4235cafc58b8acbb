"""A user's own data: a folder of images, arrays, a table of features, or a torch Dataset."""

from lightning_corrdis.sources.own.pairs import read_pairs
from lightning_corrdis.sources.own.source import OwnSource

__all__ = ["OwnSource", "read_pairs"]
