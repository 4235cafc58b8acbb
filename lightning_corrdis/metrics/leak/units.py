"""What counts as one observation: a row, or all rows of one subject."""

import numpy as np
from scipy.sparse import csr_array

from lightning_corrdis.arrays import Array, FloatArray

LENDING = 10
"""A unit with a leverage of 1 / this has too few peers to tell its own noise."""


class Subjects:
    """The subjects of a regression's rows.

    Args:
        of_rows: (rows,) any values that are equal for one subject.
        span: (rows, rank), an orthonormal basis of the regression's functions.

    Attributes:
        of_rows: Each row's subject, from 0.
        sizes: Each subject's rows.
        leverage: How far each subject's mean residual is fitted away.
        freedom: How many subjects' worth of residuals are left.
    """

    def __init__(self, of_rows: Array, span: FloatArray) -> None:
        _, self.of_rows, self.sizes = np.unique(of_rows, return_inverse=True, return_counts=True)
        rows = len(span)
        self.sum = csr_array((np.ones(rows), self.of_rows, np.arange(rows + 1))).T.tocsr()
        self.leverage = ((self.sum @ span) ** 2).sum(1) / self.sizes + self.sizes / rows
        self.freedom = float(np.sum(1 - self.leverage))

    def means(self, values: FloatArray) -> FloatArray:
        """For each row of `values` (rows, columns), the mean of its subject's."""
        return (self.sum @ values / self.sizes[:, None])[self.of_rows]

    def inflation(self, influence: FloatArray, residuals: FloatArray) -> FloatArray:
        """By how much the variance of some estimates exceeds that of independent rows.

        Each subject's own residuals tell, as in a cluster-robust error. One with few peers
        borrows from a model in which every subject has a random offset.

        Args:
            influence: (rows, estimates). An estimate is its column times what is regressed.
            residuals: (rows, latents). The result has a factor for each latent.
        """
        sizes, free = self.sizes[:, None], 1 - self.leverage
        means = self.sum @ residuals / sizes
        within = ((residuals - means[self.of_rows]) ** 2).sum(0) / max(np.sum(sizes - 1), 1)
        between = np.maximum((means**2).sum(0) - within * (free @ (1 / sizes)), 0) / self.freedom
        weights, lent = (influence**2).sum(1), np.minimum(LENDING * self.leverage, 1)
        own = sum((self.sum @ (column[:, None] * residuals)) ** 2 for column in influence.T)
        variance = ((1 - lent) / np.maximum(free, 0.5)) @ own
        variance += lent @ ((self.sum @ influence) ** 2).sum(1) * between
        variance += lent @ (self.sum @ weights) * within
        return variance / np.maximum(weights @ residuals**2, 1e-300)
