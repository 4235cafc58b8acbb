"""Learn and audit disentangled representations of correlated data."""

from lightning_corrdis import aliases

__version__ = "0.2.0"

aliases.install()
