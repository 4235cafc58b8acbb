"""How strongly factors depend on one another, over rows that may carry weights."""

import itertools

import numpy as np

from lightning_corrdis.arrays import Array, FloatArray, IntArray


def cells(factors: Array) -> IntArray:
    """Number the distinct rows of class indices (rows, factors) from 0.

    >>> cells(np.array([[1, 5], [0, 2], [1, 5]]))
    array([1, 0, 1])
    """
    numbers = np.zeros(len(factors), np.int64)
    for column in factors.T.astype(np.int64):
        combined = numbers * (column.max() + 1) + column
        numbers = (np.cumsum(np.bincount(combined) > 0) - 1)[combined]
    return numbers


def pearson_matrix(values: Array, weights: FloatArray | None = None) -> FloatArray:
    """Pearson's r (factors, factors) of values (rows, factors); 0 for a constant factor.

    Each pair's r comes from the rows where neither value is NaN, and is NaN if there are none.
    """
    if (missing := np.isnan(values)).any():
        r = np.full((values.shape[1],) * 2, np.nan)
        for a, b in itertools.combinations_with_replacement(range(len(r)), 2):
            rows = ~(missing[:, a] | missing[:, b])
            kept = None if weights is None else weights[rows]
            if rows.sum() > 1 and (kept is None or kept.any()):
                r[a, b] = r[b, a] = pearson_matrix(values[rows][:, [a, b]], kept)[0, 1]
        return r
    covariance = np.atleast_2d(np.cov(values, rowvar=False, aweights=weights, ddof=0))
    spread = np.sqrt(np.diag(covariance))
    scale = np.outer(spread, spread)
    return np.divide(covariance, scale, out=np.zeros_like(scale), where=scale > 0)


def likelihood_gap(factors: Array, weights: FloatArray | None = None) -> float:
    """The total correlation of class indices (rows, factors), in nats.

    It is the least log-likelihood that a disentangled model with a factorised prior gives up
    (Träuble et al., 2021, Proposition 1).

    >>> round(likelihood_gap(np.array([[0, 0], [1, 1]])), 4)
    0.6931
    """

    def entropy(columns: Array) -> float:
        mass = np.bincount(cells(columns), weights)
        shares = mass[mass > 0] / mass.sum()
        return float(-shares @ np.log(shares))

    apart = sum(entropy(factors[:, [column]]) for column in range(factors.shape[1]))
    return max(apart - entropy(factors), 0.0)


def cramers_v(first: Array, second: Array) -> float:
    """The association of two columns of class indices, from 0 to 1, whatever their order.

    The value that chance alone would give is taken off (Bergsma, 2013). Rows with a negative
    index, which marks a missing label, are left out.

    >>> round(cramers_v(np.arange(900) % 3, (np.arange(900) + 1) % 3), 3)
    1.0
    """
    if not (known := (first >= 0) & (second >= 0)).all():
        return cramers_v(first[known], second[known]) if known.any() else 0.0
    first, second = cells(first[:, None]), cells(second[:, None])
    sizes, count = np.array([first.max() + 1, second.max() + 1]), len(first)
    if sizes.min() < 2 or sizes.max() >= count:
        return 0.0
    table = np.bincount(first * sizes[1] + second, minlength=sizes.prod()).reshape(sizes)
    phi = (table**2 / np.outer(table.sum(1), table.sum(0))).sum() - 1
    by_chance = (sizes - 1).prod() / (count - 1)
    span = (sizes - (sizes - 1) ** 2 / (count - 1)).min() - 1
    return float(np.sqrt(min(max(phi - by_chance, 0) / span, 1)))
