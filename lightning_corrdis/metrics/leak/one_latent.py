"""The leak of one factor into one latent of another."""

import numpy as np

from lightning_corrdis.metrics.leak.combinations import Combinations
from lightning_corrdis.metrics.leak.effects import Effects
from lightning_corrdis.metrics.leak.intervals import Length, ratio_interval
from lightning_corrdis.metrics.leak.pair_leak import Direction

_TRIES_FOR_A_PRODUCT = 10
"""A product is in the model because it looked large, so the low end must allow for that."""


def leak_into(
    effects: Effects, combinations: Combinations, source: int, target: int, latent: int, tries: int
) -> Direction:
    """√(V_source + V_both) / √V_target, of the variances that a latent has under independence.

    Args:
        effects: The additive model.
        combinations: The products of the two factors.
        source: The factor that leaks, by its place in `effects`.
        target: The factor that is held fixed.
        latent: One of its latents.
        tries: Among how many latents this one's leak may be picked as the largest.
    """
    places = np.r_[effects.columns[target], effects.columns[source]]
    estimate, influence = effects.coefficients[places, latent], effects.design.influence.T[places]
    residuals, noise = effects.residuals[:, latent], effects.noise[:, latent]
    change = np.eye(len(places))
    if product := combinations.product(latent):
        # Taking a product in moves the other coefficients by what they had imitated of it.
        change = np.eye(len(places) + 1)
        change[:-1, -1] = -product.shift[places]
        estimate = change @ np.append(estimate, product.coefficient)
        influence = np.vstack([influence, product.influence])
        residuals, noise, tries = product.residuals, product.noise, tries * _TRIES_FOR_A_PRODUCT
    scaled = np.multiply(influence, np.sqrt(noise), out=influence)
    covariance = change @ (scaled @ scaled.T) @ change.T

    size = len(effects.curve(target, latent))
    held, free = slice(0, size), slice(size, None)
    curve, moved, alone = estimate[held], estimate[free], estimate[size : len(places)]
    rest = combinations.remainder(residuals, noise, int(bool(product)), source)
    top = Length.of(moved, covariance[free, free]) + rest
    own = Length.of(curve, covariance[held, held])
    bottom = np.sqrt(own.square or 1e-12)

    first, second = effects.bases[target], effects.bases[source]
    by_target, by_source = (
        (first.table @ curve)[first.levels],
        (second.table @ alone)[second.levels],
    )
    # The factors' own deviations are estimates too, which counts where a class is rare.
    by_rows = np.var(by_target**2 / own.raw - by_source**2 / (top.raw or 1)) / 4 / len(noise)
    error = np.sqrt(own.along / own.raw + by_rows * own.square)
    together = curve @ covariance[held, free] @ moved
    correlation = np.clip(together / (error * np.sqrt(own.raw * top.along) or 1), -0.99, 0.99)
    parts = (moved @ change[free] @ scaled) ** 2
    freedom = 1 + parts.sum() ** 2 / (parts @ parts or 1)
    ends = ratio_interval(top, bottom, error, correlation, tries, freedom)
    combined = min((moved @ moved - alone @ alone + rest.square) / (top.square or 1), 1)
    return Direction(
        source, target, latent, *ends, float(combined), bool(by_target @ by_source > 0)
    )
