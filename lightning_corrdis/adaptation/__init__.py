"""Mend a code after training, with a few labels.

These names need no torch. The calls on encoders of images are in `adaptation.encoder`.
"""

from lightning_corrdis.adaptation.balancing import Eraser, Reweighter
from lightning_corrdis.adaptation.base import CodeMap
from lightning_corrdis.adaptation.core import Result, adapt
from lightning_corrdis.adaptation.maps import MAPS, fit_map, load_map, save_map
from lightning_corrdis.adaptation.regression import Map
from lightning_corrdis.adaptation.suggestions import suggest_rows
from lightning_corrdis.adaptation.unmixing import Unmixer

__all__ = [
    "MAPS",
    "CodeMap",
    "Eraser",
    "Map",
    "Result",
    "Reweighter",
    "Unmixer",
    "adapt",
    "fit_map",
    "load_map",
    "save_map",
    "suggest_rows",
]
