"""Figures for a paper: arrays in, a matplotlib `Figure` out.

Images are floats (..., height, width, channels) in [0, 1], with one or three channels.
"""

from lightning_corrdis.figures.canvas import save
from lightning_corrdis.figures.curves import curves_figure
from lightning_corrdis.figures.images import (
    image_rows,
    joint_figure,
    latent_labels,
    reconstruction_figure,
    traversal_figure,
)
from lightning_corrdis.figures.matrices import SCORE_FIGURES, score_figures
from lightning_corrdis.figures.scatter import latent_scatter, prediction_figure

__all__ = [
    "SCORE_FIGURES",
    "curves_figure",
    "image_rows",
    "joint_figure",
    "latent_labels",
    "latent_scatter",
    "prediction_figure",
    "reconstruction_figure",
    "save",
    "score_figures",
    "traversal_figure",
]
