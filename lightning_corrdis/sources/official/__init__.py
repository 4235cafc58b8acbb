"""The field's published datasets, in their own formats."""

from lightning_corrdis.aliases import moved_names

__getattr__ = moved_names(__name__)
