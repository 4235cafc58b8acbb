"""Learn and audit disentangled representations of correlated data."""

__version__ = "0.1.0"
