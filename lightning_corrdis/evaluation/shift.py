"""Test a frozen read-out as the correlation goes from r through 0 to -r."""

from collections.abc import Callable, Mapping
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
_SCALINGS, _SAME_MARGINAL = 200, 0.02
_FEWEST_EFFECTIVE, _MOST_ROWS = 20, 100_000


def shift_scores(
    trained: Fitted,
    population: Population,
    codes: Callable[[IntArray], FloatArray],
    count: int,
    heads: Callable[[FloatArray], Mapping[int, IntArray]] | None = None,
) -> Findings:
    """The accuracy of each factor's trees under each of `SHIFTS`, and its mean over the pair.

    Args:
        trained: The codes under the training distribution, to which the trees are fitted.
        population: The rows under that distribution.
        codes: From row numbers to codes.
        count: How many test rows to draw for each.
        heads: A supervised model's own read-out, from codes to the classes of some factors.
    """
    names, columns = trained.names, population.joint.columns
    found = Findings(protocol={"shifted": [names[column] for column in columns]})
    for number, shift in enumerate(SHIFTS):
        rng = Stream.SHIFTED_ROWS.rng(trained.seed, number)
        if shift == "same" and population.joint.tables:
            sample, accuracy = trained.test, trained.accuracy
        else:
            try:
                rows = _shifted(population, shift, rng).draw(count, rng)
            except UnavailableError as reason:
                found.skip(f"shift/{shift}*", str(reason))
                continue
            sample = Sample(codes(rows), population.source.labels(rows))
            accuracy = trained.accuracy_on(sample)
        found.add(dict(zip(names, accuracy, strict=True)), f"shift/{shift}/")
        found.add({f"shift/{shift}": accuracy[columns].mean()})
        for column, said in heads(sample.codes).items() if heads else ():
            if column in columns:
                right = said == sample.labels.values[:, column]
                found.add({f"heads/{shift}/{names[column]}": right.mean()})
    return found


def _with_marginals(table: FloatArray, of: FloatArray) -> FloatArray:
    """A table whose rows and columns are scaled until they sum as another's do (Sinkhorn)."""
    for axis in (0, 1) * _SCALINGS:
        sums = table.sum(axis, keepdims=True)
        table = table * of.sum(axis, keepdims=True) / np.where(sums > 0, sums, np.inf)
    if np.abs(table.sum(0) - of.sum(0)).sum() > _SAME_MARGINAL * of.sum():
        raise UnavailableError("classes of these sizes cannot have the opposite correlation")
    return table


def _shifted(population: Population, shift: str, rng: np.random.Generator) -> Rows:
    """The test rows, weighted as in training, or with the correlation removed or reversed.

    Each class keeps its share, since a change of that alone would move an accuracy.
    """
    joint, source = population.joint, population.source
    if not joint.tables and len(joint.columns) < 2 * len(joint.pairs):
        raise UnavailableError("pairs that share a factor have no one opposite: name one pair")
    tables = joint.tables or tuple(map(population.table, joint.pairs))
    if shift == "independent":
        tables = tuple(np.outer(table.sum(1), table.sum(0)) for table in tables)
    elif shift == "opposite":
        ordered = source.labels(np.arange(1)).ordered
        if any(not ordered[f] and source.space.sizes[f] > 2 for _, f in joint.pairs):
            raise UnavailableError("classes without an order have no opposite correlation")
        tables = tuple(_with_marginals(table[:, ::-1], table) for table in tables)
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
