"""Show the scores before and after adaptation, and say what to try where it fell short."""

import math
from collections.abc import Iterator

from lightning_corrdis.adaptation.evidence import HELD, held_shares
from lightning_corrdis.adaptation.fits import Fit
from lightning_corrdis.adaptation.result import Result
from lightning_corrdis.evaluation.core import Evaluation
from lightning_corrdis.evaluation.wording import ENTANGLED, ORDINARY, holdings, wrapped

HARM = 0.05
"""A factor is harmed if its accuracy falls by so much, and by more than the test rows' noise."""
FEW_LABELS = 50

_ROWS = {
    "entanglement/pair": "entanglement of the pair",
    "entanglement/median_other": "  median of other pairs",
    "dci/disentanglement": "DCI disentanglement",
    "mig": "MIG",
    "unfairness/pair": "unfairness of the pair",
    "parity/pair": "parity gap of the pair",
    "unsupervised/total_correlation": "total correlation",
}
_RETRAIN = "No map can add what is not there: train longer, with a lower beta, or on pairs."


def summary(result: Result) -> str:
    """A table of before and after, and a few sentences on it. No score is computed anew."""
    fit, before = result.largest, result.before
    heading = f"{' and '.join(result.pair)}, {fit.map.kind} map, labels from {fit.drawn_from}."
    if before:
        rows = f"{len(before.train.codes):,} + {len(before.test.codes):,}"
        heading += f" Scored on {rows} other rows."
    table = "\n".join(_table(result))
    sentences = "\n".join(map(wrapped, [*findings(result), *result.notes]))
    return "\n\n".join(filter(None, [wrapped(heading), table, sentences]))


def findings(result: Result) -> list[str]:
    """Whether the codes hold the pair, and for each budget what the map mended and harmed."""
    missing = list(_not_held(result))
    found = [*missing, _RETRAIN] if missing else []
    fitted = result.largest.map
    for name, predictor in zip(fitted.pair, fitted.predictors, strict=True):
        if predictor.name != fitted.kind:
            found.append(f"{name} has no order, so the mlp classifier predicts it.")
    for budget, fit in result.fits.items():
        if result.before:
            found += _on_pair(result, fit, advise=not missing)
            found += _harms(result, result.before, fit)
        if budget < FEW_LABELS:
            found.append(f"{budget} labels are few: the map depends much on which rows they are.")
    return found


def _table(result: Result) -> Iterator[str]:
    scores, fits = result.record.scores, result.fits.values()
    names, before = result.file.code_names, result.before

    def line(label: str, key: str) -> list[str]:
        keys = [key, *(f"{fit.name}/{key}" for fit in fits)]
        return [label, *(f"{scores[k]:z.2f}" if k in scores else "-" for k in keys)]

    lines = [
        ["", "before", *(f"{fit.budget:,} labels" for fit in fits)],
        ["latents replaced", "", *(", ".join(names[i] for i in f.map.latents) for f in fits)],
        *(line(label, key) for key, label in _ROWS.items() if key in scores),
    ]
    if before and before.names:
        flags = zip(before.names, before.train.labels.continuous, strict=True)
        labels = {name: f"  {name}{' (R²)' * continuous}" for name, continuous in flags}
        blocks = {"accuracy/": "accuracy"}
        if isinstance(before.independent, Evaluation):
            blocks["independent/accuracy/"] = "accuracy on independent factors"
        for prefix, heading in blocks.items():
            lines.append([heading] + [""] * (1 + len(fits)))
            lines += [line(label, prefix + name) for name, label in labels.items()]
    lines = [[cell if cell.isprintable() else repr(cell) for cell in row] for row in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for label, *cells in lines:
        right = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True))
        yield "  ".join([label.ljust(widths[0]), *right]).rstrip()


def _not_held(result: Result) -> Iterator[str]:
    before = result.before
    if before is None or not before.pairs:
        shares = held_shares(result.largest.labelled)
        for name, partner, share in zip(result.pair, result.pair[::-1], shares, strict=True):
            if share < HELD:
                yield (
                    f"The codes may not hold {name}: on the {result.largest.budget:,} labelled "
                    f"rows, they tell no more of it than the label of {partner} does."
                )
        return
    held = holdings(before, result.record)
    for factor in filter(held.__contains__, before.pairs[0]):
        holding, name = held[factor], before.names[factor]
        if holding.absent:
            yield (
                f"The codes do not hold {name}: they predict it no better than chance "
                f"({holding.codes:z.2f} against {holding.chance:z.2f})."
            )
        elif holding.doubtful and holding.partner is not None:
            yield (
                f"The codes may not hold {name}: they predict it no better than the true "
                f"{before.names[holding.partner]} does ({holding.codes:z.2f} against "
                f"{holding.baseline:z.2f}). A factor that was never learned looks entangled."
            )


def _on_pair(result: Result, fit: Fit, advise: bool) -> Iterator[str]:
    scores = result.record.scores
    if "entanglement/pair" not in scores:
        return

    def entangled(prefix: str) -> bool:
        median = scores.get(f"{prefix}entanglement/median_other", ORDINARY)
        return scores[f"{prefix}entanglement/pair"] > min(median, ORDINARY) + ENTANGLED

    was, now = entangled(""), entangled(f"{fit.name}/")
    change = f"{scores['entanglement/pair']:.2f} to {scores[f'{fit.name}/entanglement/pair']:.2f}"
    start = f"With {fit.budget:,} labels the pair is"
    if now:
        remedy = f" Try {_stronger(fit)}." if advise else ""
        yield f"{start} {'still' if was else 'now'} entangled ({change}).{remedy}"
    elif was:
        yield f"{start} no longer entangled ({change})."
    else:
        yield f"{start} not entangled, nor was it before ({change})."


def _harms(result: Result, before: Evaluation, fit: Fit) -> Iterator[str]:
    scores = result.record.scores
    least = max(HARM, math.sqrt(2 / len(before.test.codes)))
    for factor, name in enumerate(before.names):
        key = f"accuracy/{name}"
        old, new = scores.get(key, math.nan), scores.get(f"{fit.name}/{key}", math.nan)
        if not old - new > least:
            continue
        harm = f"With {fit.budget:,} labels the map harms {name} ({old:z.2f} to {new:z.2f})"
        if name in result.pair:
            yield f"{harm}. Try {_stronger(fit)}."
        else:
            latent = max(fit.map.latents, key=lambda i: before.trees.importance[i, factor])
            yield (
                f"{harm}: it overwrites {result.file.code_names[latent]}, which helped to predict "
                "it. Try more labels, which may choose other latents, or keep that latent's old "
                "values as one more column."
            )


def _stronger(fit: Fit) -> str:
    if fit.map.kind != "gp" and any(len(classes) <= 2 for classes in fit.map.classes):
        return "--map gp, which reads all latents and follows curves"
    return "more labels, or training on pairs of images (corrdis fit --config weak)"
