"""Read a joint table."""

from lightning_corrdis.io.tables.reading import read_weights

__all__ = ["read_weights"]
