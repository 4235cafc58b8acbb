"""The former home of `Scoring`."""

from lightning_corrdis.callbacks.evaluator import Scoring

__all__ = ["Scoring"]
