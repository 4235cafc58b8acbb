"""Compare finished runs in a table and a page."""

from lightning_corrdis.aliases import moved_names

__getattr__ = moved_names(__name__)
