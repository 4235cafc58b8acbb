"""Figures for a paper: arrays in, a matplotlib `Figure` out, in the user's own matplotlib style.

Images are floats (..., height, width, channels) in [0, 1], with one or three channels.
"""

from lightning_corrdis.figures.canvas import save
from lightning_corrdis.figures.evidence import latent_scatter
from lightning_corrdis.figures.runs import (
    curves_figure,
    image_rows,
    joint_figure,
    latent_labels,
    prediction_figure,
    reconstruction_figure,
    traversal_figure,
)
from lightning_corrdis.figures.scores import score_figures

__all__ = [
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
