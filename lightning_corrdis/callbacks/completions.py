"""The figure of a conditional VAE."""

import numpy as np
import torch
from matplotlib.figure import Figure

from lightning_corrdis.callbacks.evaluator import ScoreCallback
from lightning_corrdis.callbacks.scoring import Scoring
from lightning_corrdis.figures import image_rows, prediction_figure
from lightning_corrdis.models import CVAE
from lightning_corrdis.nn.batches import HIDDEN

_SHOWN, _DRAWS, _POINTS = 10, 5, 1000
_VEIL = (0.62, 0.74, 0.86)
"""The colour of hidden pixels, which no grey image has."""


class Completions(ScoreCallback):
    """The input, the baseline's guess, several draws and the truth, for held-out rows."""

    model_class = CVAE

    def score(self, scoring: Scoring) -> None:
        if scoring.draw and scoring.model.stage:
            draw = _points if scoring.data.task == "arrays" else _images
            scoring.figures["completions"] = draw(scoring)


def _points(scoring: Scoring) -> Figure:
    x, y = scoring.data.examples.load(scoring.data.test_numbers()[:_POINTS])
    shown = x, y, scoring.model.guess(x), scoring.model.sample(x)[0]
    return prediction_figure(*(values.flatten(1).cpu().numpy() for values in shown))


def _images(scoring: Scoring) -> Figure:
    model, examples, rows = scoring.model, scoring.data.examples, scoring.data.test_numbers()
    x, y = examples.load(rows[:_SHOWN])
    shown = [model.guess(x), *model.sample(x, _DRAWS, means=True), y]
    images = torch.stack([x, *shown] if examples.masked else shown).movedim(2, -1).cpu().numpy()
    labels = ["baseline", *(f"sample {i + 1}" for i in range(_DRAWS)), "truth"]
    if examples.masked:
        veiled = np.where(images == HIDDEN, _VEIL, images)
        return image_rows(veiled, ["input", *labels], "Completions of held-out images")
    given = examples.source.factors(rows[:_SHOWN])[:, examples.columns]
    title = f"Images generated from their factors (below: {', '.join(examples.names)})"
    return image_rows(images, labels, title, [", ".join(map(str, values)) for values in given])
