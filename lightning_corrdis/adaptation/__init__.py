"""Mend a code after training, with a few labels.

These names need no torch. The calls on encoders of images are in `adaptation.encoder`.
"""

from lightning_corrdis.adaptation.advice import findings, summary
from lightning_corrdis.adaptation.balancing import Eraser, Reweighter
from lightning_corrdis.adaptation.kinds import ALL_KINDS, KINDS, CodeMap
from lightning_corrdis.adaptation.map_files import load_map, save_map
from lightning_corrdis.adaptation.maps import Map, fit_map
from lightning_corrdis.adaptation.result import Result
from lightning_corrdis.adaptation.suggestions import suggest_rows
from lightning_corrdis.adaptation.table import adapt, adapt_codes
from lightning_corrdis.adaptation.unmixing import Unmixer

__all__ = [
    "ALL_KINDS",
    "KINDS",
    "CodeMap",
    "Eraser",
    "Map",
    "Result",
    "Reweighter",
    "Unmixer",
    "adapt",
    "adapt_codes",
    "findings",
    "fit_map",
    "load_map",
    "save_map",
    "suggest_rows",
    "summary",
]
