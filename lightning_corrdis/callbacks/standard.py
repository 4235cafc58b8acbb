"""The score callbacks of `corrdis fit` and `corrdis test` that need one of our models."""

from contextlib import suppress

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from lightning_corrdis import figures
from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.callbacks.evaluator import ScoreCallback, Scoring
from lightning_corrdis.evaluation.core import Sample
from lightning_corrdis.evaluation.shift import shift_scores
from lightning_corrdis.evaluation.unseen import unseen_cells, unseen_rows, unseen_scores
from lightning_corrdis.metrics import pair_latents
from lightning_corrdis.models import CVAE
from lightning_corrdis.nn.batches import HIDDEN
from lightning_corrdis.sources.population import UnavailableError
from lightning_corrdis.streams import Stream

_SHOWN, _MOST_TRAVERSED = 9, 16
_COMPLETED, _DRAWS, _POINTS = 10, 5, 1000
_VEIL = (0.62, 0.74, 0.86)
"""The colour of hidden pixels, which no grey image has."""


class Figures(ScoreCallback):
    """The joint distribution, reconstructions, traversals, and the figures of the scores."""

    def score(self, scoring: Scoring) -> None:
        if not scoring.draw:
            return
        evaluation, view = scoring.evaluation, _Pictures(scoring)
        if evaluation.pairs:
            with suppress(UnavailableError):
                scoring.figures["joint"] = view.joint()
        if view.can_be_drawn:
            scoring.figures |= {
                "reconstructions": view.reconstructions(evaluation.test, "Reconstructions"),
                "traversals": view.traversals(evaluation.test, "Latent traversals"),
            }
        scoring.figures |= figures.score_figures(evaluation, scoring.record)


class Shift(ScoreCallback):
    """The accuracy of a frozen read-out as the pair's correlation goes from r through 0 to -r."""

    def score(self, scoring: Scoring) -> None:
        if not (scoring.final and scoring.evaluation.pairs):
            return
        try:
            trained = scoring.evaluation.frozen, scoring.trained, scoring.codes
            found = shift_scores(
                *trained, scoring.plan.test_rows, getattr(scoring.model, "classify", None)
            )
            scoring.record.include(found, "")
            scoring.record.protocol["shifted"] = found.protocol["shifted"]
        except UnavailableError as reason:
            scoring.record.skip("shift/*", str(reason))
            scoring.record.note(f"The read-outs are fitted anew, as {reason}.")


class OutOfDistribution(ScoreCallback):
    """Reconstruction and accuracy on the pair's unseen combinations, with three figures."""

    def score(self, scoring: Scoring) -> None:
        if "ood" not in scoring.extra:
            return
        evaluation, view = scoring.evaluation.frozen, _Pictures(scoring)
        try:
            population = scoring.trained
            rows = unseen_rows(population, scoring.plan.test_rows, scoring.plan.seed)
        except UnavailableError as reason:
            scoring.record.skip("ood/*", str(reason))
            return
        unseen = Sample(scoring.codes(rows), population.source.labels(rows), rows)
        share = np.mean([unseen_cells(population, pair).mean() for pair in evaluation.pairs])
        scoring.record.add(unseen_scores(evaluation, unseen, view.images, view.decode))
        scoring.record.add({"ood/unseen_share": float(share)})
        if scoring.draw and view.can_be_drawn:
            scoring.figures |= {
                "ood_reconstructions": view.reconstructions(unseen, "Unseen combinations"),
                "ood_traversals": view.traversals(unseen, "Traversals from an unseen combination"),
            }
        if scoring.draw and unseen.codes.shape[1] > 1:
            scoring.figures["ood_latents"] = view.scatter(unseen)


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
    return figures.prediction_figure(*(values.flatten(1).cpu().numpy() for values in shown))


def _images(scoring: Scoring) -> Figure:
    model, examples, rows = scoring.model, scoring.data.examples, scoring.data.test_numbers()
    x, y = examples.load(rows[:_COMPLETED])
    shown = [model.guess(x), *model.sample(x, _DRAWS, means=True), y]
    images = torch.stack([x, *shown] if examples.masked else shown).movedim(2, -1).cpu().numpy()
    labels = ["baseline", *(f"sample {i + 1}" for i in range(_DRAWS)), "truth"]
    if examples.masked:
        veiled = np.where(images == HIDDEN, _VEIL, images)
        return figures.image_rows(veiled, ["input", *labels], "Completions of held-out images")
    given = examples.source.factors(rows[:_COMPLETED])[:, examples.columns]
    title = f"Images generated from their factors (below: {', '.join(examples.names)})"
    return figures.image_rows(images, labels, title, [", ".join(map(str, row)) for row in given])


class _Pictures:
    """A model and its data as the arrays that figures take."""

    def __init__(self, scoring: Scoring) -> None:
        self._scoring, self._evaluation = scoring, scoring.evaluation
        self._source = scoring.population.source
        self.can_be_drawn = len(self._source.shape) == 3
        self._pair = list(self._evaluation.pairs[0]) if self._evaluation.pairs else []
        self._names = [self._evaluation.names[factor] for factor in self._pair]

    def images(self, rows: IntArray) -> FloatArray:
        return _pixels(self._source.images(rows))

    def decode(self, codes: FloatArray) -> FloatArray:
        model = self._scoring.model
        return _pixels(model.decode(torch.as_tensor(codes, dtype=model.dtype, device=model.device)))

    def joint(self) -> Figure:
        population = self._scoring.population
        rows = population.labelled_training(self._pair).draw(_SHOWN, Stream.SHUFFLE.rng())
        joint = population.joint
        width = "" if joint.sigma is None else f"{joint.kernel} kernel, {joint.width}, "
        r, v = population.pearson[*self._pair], self._evaluation.association[*self._pair]
        strength = f"Cramér's V = {v:.2f}" if np.isnan(r) else f"r = {r:z.2f}"
        title = f"Training data: {width}{strength}"
        table, cells = population.table(self._evaluation.pairs[0]), self._source.factors(rows)
        images = self.images(rows if self.can_be_drawn else rows[:0])
        binned = self._evaluation.train.labels.continuous
        names = [n + " (bin)" * binned[f] for n, f in zip(self._names, self._pair, strict=True)]
        return figures.joint_figure(table, names, images, cells[:, self._pair], title)

    def reconstructions(self, sample: Sample, title: str) -> Figure:
        assert sample.rows is not None
        rows = sample.rows[:_SHOWN]
        captions = None
        if self._pair:
            title += f" (below: {', '.join(self._names)})"
            values = self._source.factors(rows)[:, self._pair]
            captions = [", ".join("?" if v < 0 else str(v) for v in row) for row in values]
        drawn = self.decode(sample.codes[:_SHOWN])
        return figures.reconstruction_figure(self.images(rows), drawn, title, captions)

    def traversals(self, start: Sample, title: str) -> Figure:
        """From the sample's first row, move each latent over the range that it has in training."""
        codes, record = self._evaluation.train.codes, self._scoring.record
        latents = np.sort(np.argsort(-codes.std(axis=0))[:_MOST_TRAVERSED])
        low, high = np.quantile(codes, [0.01, 0.99], axis=0)
        values = np.linspace(low, high, _SHOWN)
        moved = np.eye(codes.shape[1], dtype=bool)
        images = [self.decode(np.where(moved[i], values, start.codes[0])) for i in latents]
        labels = [f"z{latent}" for latent in range(codes.shape[1])]
        if "importance" in record.matrices:
            labels = figures.latent_labels(record.matrices["importance"], record.factors)
        return figures.traversal_figure(np.stack(images), [labels[i] for i in latents], title)

    def scatter(self, unseen: Sample) -> Figure:
        train, pair = self._evaluation.frozen.train, self._pair
        latents = list(pair_latents(self._evaluation.trees.importance, self._evaluation.pairs[0]))
        return figures.latent_scatter(
            train.codes[:, latents],
            latents,
            train.labels.values[:, pair],
            self._names,
            "The pair's two latents, with the combinations that were never seen",
            (unseen.codes[:, latents], unseen.labels.values[:, pair]),
            classes=[train.labels.classes[factor] for factor in pair],
            ordered=[train.labels.ordered[factor] for factor in pair],
        )


def _pixels(images: Tensor) -> FloatArray:
    return images.movedim(1, -1).cpu().numpy()
