"""Fast adaptation: disentangle a pair of factors after training, with a few labels.

These names need no torch. The calls on encoders of images are in `adaptation.encoder`.
"""

from lightning_corrdis.adaptation.advice import findings, summary
from lightning_corrdis.adaptation.map_files import load_map, save_map
from lightning_corrdis.adaptation.maps import KINDS, Map, fit_map
from lightning_corrdis.adaptation.result import Result
from lightning_corrdis.adaptation.table import adapt_codes

__all__ = [
    "KINDS",
    "Map",
    "Result",
    "adapt_codes",
    "findings",
    "fit_map",
    "load_map",
    "save_map",
    "summary",
]
