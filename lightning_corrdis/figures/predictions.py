"""The old home of `prediction_figure`, until the callbacks import it from `figures`."""

from lightning_corrdis.figures.scatter import prediction_figure as prediction_figure
