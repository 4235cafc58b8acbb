"""Figures for a paper: arrays in, a matplotlib `Figure` out.

Images are floats (..., height, width, channels) in [0, 1], with one or three channels.
"""

from lightning_corrdis.figures.canvas import save
from lightning_corrdis.figures.images import (
    image_rows,
    latent_labels,
    reconstruction_figure,
    traversal_figure,
)
from lightning_corrdis.figures.joint_table import joint_figure
from lightning_corrdis.figures.matrices import SCORE_FIGURES, score_figures
from lightning_corrdis.figures.scatter import latent_scatter

__all__ = [
    "SCORE_FIGURES",
    "image_rows",
    "joint_figure",
    "latent_labels",
    "latent_scatter",
    "reconstruction_figure",
    "save",
    "score_figures",
    "traversal_figure",
]
