"""Gradient-boosted trees that predict each factor from the codes."""

from lightning_corrdis.aliases import moved_names

__getattr__ = moved_names(__name__)
