"""A user's own images: an npz or HDF5 file, or a folder with a table of labels."""

from lightning_corrdis.sources.own.pairs import read_pairs
from lightning_corrdis.sources.own.source import OwnSource, open_own

__all__ = ["OwnSource", "open_own", "read_pairs"]
