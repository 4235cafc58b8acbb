"""Test a frozen read-out as the correlation goes from r through 0 to -r."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lightning_corrdis.arrays import FloatArray, IntArray
from lightning_corrdis.evaluation.fitted import Fitted
from lightning_corrdis.evaluation.sample import Sample
from lightning_corrdis.io.record import Findings
from lightning_corrdis.schema import SHIFTS
from lightning_corrdis.sources.population import Population, Rows, UnavailableError
from lightning_corrdis.streams import Stream

_COVERED = 0.9
"""The share of a distribution that must lie on combinations which the test rows have."""
_FEWEST_EFFECTIVE, _MOST_ROWS = 20, 100_000


def shift_scores(
    trained: Fitted, population: Population, codes: Callable[[IntArray], FloatArray], count: int
) -> Findings:
    """The accuracy of each factor's trees under each of `SHIFTS`, and its mean over the pair.

    Args:
        trained: The codes under the training distribution, to which the trees are fitted.
        population: The rows under that distribution.
        codes: From row numbers to codes.
        count: How many test rows to draw for each.
    """
    found = Findings()
    for number, shift in enumerate(SHIFTS):
        rng = Stream.SHIFTED_ROWS.rng(trained.seed, number)
        try:
            if shift == "same" and population.joint.tables:
                accuracy = trained.accuracy
            else:
                rows = _shifted(population, shift, rng).draw(count, rng)
                accuracy = trained.accuracy_on(Sample(codes(rows), population.source.labels(rows)))
        except UnavailableError as reason:
            found.skip(f"shift/{shift}*", str(reason))
        else:
            found.add(dict(zip(trained.names, accuracy, strict=True)), f"shift/{shift}/")
            found.add({f"shift/{shift}": accuracy[population.joint.columns].mean()})
    return found


def _shifted(population: Population, shift: str, rng: np.random.Generator) -> Rows:
    """The test rows, weighted as in training, or with the correlation removed or reversed."""
    joint, source = population.joint, population.source
    if not joint.tables and len(joint.columns) < 2 * len(joint.pairs):
        raise UnavailableError("pairs that share a factor have no one opposite: name one pair")
    tables = joint.tables or tuple(map(population.table, joint.pairs))
    if shift == "independent" and joint.tables:
        tables = tuple(map(np.ones_like, tables))
    elif shift == "independent":
        tables = tuple(np.outer(table.sum(1), table.sum(0)) for table in tables)
    elif shift == "opposite":
        ordered = source.labels(np.arange(1)).ordered
        if any(not ordered[f] and source.space.sizes[f] > 2 for _, f in joint.pairs):
            raise UnavailableError("classes without an order have no opposite correlation")
        tables = tuple(table[:, ::-1] for table in tables)
    numbers = population.labelled(Rows(population.correlated[1].numbers), joint.columns).numbers
    if len(numbers) > _MOST_ROWS:
        numbers = rng.choice(numbers, _MOST_ROWS, replace=False)
    factors = source.factors(numbers)
    for (first, second), table in zip(joint.pairs, tables, strict=True):
        tested = np.zeros(table.shape, bool)
        tested[factors[:, first], factors[:, second]] = True
        if table[tested].sum() < _COVERED * table.sum():
            raise UnavailableError("the test rows lack too many of its combinations")
    rows = Rows.following(replace(joint, tables=tables), source, numbers)
    if rows.effective_size < _FEWEST_EFFECTIVE:
        raise UnavailableError("too few test rows have its combinations")
    return rows
