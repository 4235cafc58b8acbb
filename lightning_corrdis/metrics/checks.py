"""What every metric asks of its arrays, and the one way to standardise them."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from lightning_corrdis.arrays import Array, FloatArray
from lightning_corrdis.errors import CorrdisError, CorrdisWarning

FEW_ROWS = 1_000
MAX_CLASSES = 1_000
MAX_MAGNITUDE = 1e30  # The trees work in float32.


class FewRowsWarning(CorrdisWarning):
    """Scores were fitted on fewer than `FEW_ROWS` rows."""


def as_table(values: ArrayLike, name: str) -> Array:
    """Return `values` as a two-dimensional array of finite numbers, in their own dtype."""
    try:
        table = np.asarray(values)
    except ValueError:
        raise CorrdisError(f"The rows of {name} differ in length. Pass a full table.") from None
    if table.dtype.kind not in "biuf":
        raise CorrdisError(
            f"Found {table.dtype} values in {name}. Pass numbers, with classes as indices."
        )
    if table.ndim != 2 or table.size == 0:
        raise CorrdisError(
            f"The shape of {name} is {table.shape}. "
            "Pass a two-dimensional array with at least one row and one column."
        )
    if table.dtype.kind == "f" and not float(np.abs(table).max()) <= MAX_MAGNITUDE:
        row, column = np.argwhere(~(np.abs(table, dtype=np.float64) <= MAX_MAGNITUDE))[0]
        raise CorrdisError(
            f"Found {table[row, column]} in {name} at row {row}, column {column} (from 0). "
            f"Drop or mend that row: values must be finite and within ±{MAX_MAGNITUDE:g}."
        )
    return table


def as_floats(values: ArrayLike, name: str) -> FloatArray:
    """Return `values` as a two-dimensional float64 array of finite numbers."""
    return as_table(values, name).astype(np.float64, copy=False)


def as_weights(values: ArrayLike, name: str) -> FloatArray:
    """Return `values` as a two-dimensional float64 array of numbers that are zero or more."""
    weights = as_floats(values, name)
    if weights.min() < 0:
        raise CorrdisError(f"Found {weights.min()} in {name}. Pass values of zero or more.")
    return weights


def as_sample(codes: ArrayLike, factors: ArrayLike) -> tuple[FloatArray, Array]:
    """Return codes in float64 and factors in their own dtype, with as many rows as each other."""
    codes, factors = as_floats(codes, "codes"), as_table(factors, "factors")
    if len(codes) != len(factors):
        raise CorrdisError(
            f"There are {len(codes):,} rows of codes and {len(factors):,} of factors. "
            "Pass (rows, latents) and (rows, factors), with one row for each sample."
        )
    return codes, factors


def continuous_flags(factors: Array, continuous: Sequence[bool] | None) -> tuple[bool, ...]:
    """Return one flag for each factor, and refuse a discrete factor with too many classes."""
    count = factors.shape[1]
    flags = (False,) * count if continuous is None else tuple(map(bool, continuous))
    if len(flags) != count:
        raise CorrdisError(
            f"`continuous` has {len(flags)} flags for {count} factors. Give one for each factor."
        )
    for column, flag in enumerate(flags):
        if not flag and (classes := len(np.unique(factors[:, column]))) > MAX_CLASSES:
            raise CorrdisError(
                f"Factor {column} has {classes:,} classes, past the limit of {MAX_CLASSES:,}. "
                "Mark it as continuous, or merge its classes."
            )
    return flags


def require_columns(table: Array, count: int, name: str) -> None:
    """Refuse rows that are not as wide as the training rows."""
    if table.shape[1] != count:
        raise CorrdisError(
            f"These {name} have {table.shape[1]} columns and the training rows had {count}. "
            "Pass the same columns in the same order."
        )


def standardized(codes: FloatArray, training: FloatArray) -> FloatArray:
    """Return codes in the mean and deviation of `training`; 0 for a latent that is constant."""
    scale = np.where(np.ptp(training, axis=0) > 0, training.std(0), np.inf)
    return (codes - training.mean(0)) / scale


def warn_if_few_rows(rows: int) -> None:
    """Warn that scores fitted on fewer than `FEW_ROWS` rows are biased."""
    if rows < FEW_ROWS:
        # One location for every metric, so that Python shows the warning once.
        warnings.warn(
            f"Scores from {rows} training rows are noisy and biased. "
            f"Use at least {FEW_ROWS:,}; published scores use 10,000.",
            FewRowsWarning,
            stacklevel=1,
        )
