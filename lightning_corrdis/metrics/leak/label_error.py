"""How much of a leak could be due to errors in the target's labels.

A row whose label is wrong, noisy or coarse has a true value that the source still helps to guess.
So a clean latent seems to move with the source, along the pattern by which the source predicts
the label. The code limits this, since a label cannot have more noise than the code leaves
unexplained (Frisch's bounds, between the direct and the reverse regression).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.metrics.leak.effects import CLEAR_SHARE, Effects

_MOST_LATENTS, _TAIL = 8, 0.0125
_MOST_BLUR = 0.2
"""The share of a contrast between classes that wrong labels, one in twenty, can make up."""


@dataclass(frozen=True, eq=False)
class LabelError:
    """The most that label error could do to one latent.

    Attributes:
        scale: How many times as large the target's true effect could be.
        shift: What it could add to the source's coefficients.
        combined: The variance that it could add to the pair's combinations.
        margin: By how much chance may misplace the source's effect less that shift.
    """

    scale: float
    shift: FloatArray
    combined: float
    margin: float

    @classmethod
    def bound(
        cls, effects: Effects, source: int, target: int, latent: int, residuals: FloatArray
    ) -> "LabelError":
        """From the additive model, and what is left of the latent (rows)."""
        design, own, basis = effects.design, effects.columns[target], effects.bases[target]
        curve, rows = effects.curve(target, latent), len(residuals)
        inverse = rows * design.whitening @ design.whitening[own].T
        weights = np.linalg.pinv(inverse[own], hermitian=True)

        def apart(coefficients: FloatArray) -> FloatArray:
            """A function of the target, less what the other factors predict of it."""
            return rows * design.influence[:, own] @ (weights @ coefficients)

        label = (basis.table @ curve)[basis.levels]
        shares = effects.shares[target] + effects.shares[source]
        others = [z for z in np.argsort(-shares)[:_MOST_LATENTS] if shares[z] >= CLEAR_SHARE]
        others = [z for z in others if z != latent]
        clues = np.c_[label + residuals, effects.residuals[:, others]]
        clues[:, 1:] += (basis.table @ effects.coefficients[own][:, others])[basis.levels]
        if not basis.smooth:
            clues = np.c_[clues, _clusters(label, residuals, design.units)]
        if design.subjects:
            clues = np.c_[clues, design.subjects.means(clues)]
        left = clues - clues.mean(0) - design.orthonormal @ (design.orthonormal.T @ clues)
        clues, free = left + apart(design.influence[:, own].T @ clues), apart(curve)

        variance, told = float(free @ free) / rows, clues @ np.linalg.lstsq(clues, free)[0]
        noise = np.mean((free - told) ** 2) * design.units / max(design.units - clues.shape[1], 1)
        scale = variance / max(variance - noise, 1e-3 * variance)
        slopes = -inverse[effects.columns[source]] @ weights
        size = float(np.linalg.norm(pattern := slopes @ curve))

        # Each row's part in the error of the effect along the pattern, and in that of the scale.
        along = pattern / (size or 1)
        influence = design.influence[:, effects.columns[source]] @ along
        influence += design.influence[:, own] @ (along @ slopes)
        of_scale = free * (free + residuals) - scale * told * (2 * free - told)
        errors = influence * (residuals - (scale - 1) * free)
        errors -= size * scale * (of_scale - of_scale.mean()) / (rows * variance)
        errors = design.subjects.sum @ errors if design.subjects else errors
        freedom = max(min(design.freedom, rows - design.orthonormal.shape[1]), 1)
        margin = -stdtrit(freedom, _TAIL) * np.sqrt(errors @ errors * design.units / freedom)
        # The odds with which the label, as a whole, tells the source.
        odds = np.linalg.eigvalsh(slopes @ inverse[own] @ slopes.T)[-1]
        combined = (scale - 1) * scale * variance * odds
        shifts = [(scale - 1) * pattern]
        if not basis.smooth:  # Wrong classes blur most those contrasts that the source predicts.
            sizes, contrasts = np.linalg.eigh(weights)
            blur = np.minimum(min(noise / (curve @ curve), _MOST_BLUR), 0.8 * sizes)
            gains = blur / np.maximum(sizes - blur, 1e-9)
            shifts.append(slopes @ contrasts @ (gains * (curve @ contrasts)))
        return cls(scale, max(shifts, key=lambda shift: shift @ shift), combined, float(margin))

    def leaves(self, effect: FloatArray, alone: float, combined: float) -> tuple[float, float]:
        """The least that is left of the source's effect: along the pattern, and in all.

        Args:
            effect: The source's coefficients.
            alone: The variance that they add, without the part of noise.
            combined: The variance that the pair's combinations add.
        """
        most = float(np.linalg.norm(self.shift))
        along = float(effect @ self.shift) / (most or 1)
        left = min((along - np.clip(along, 0, most)) ** 2, alone)
        # Coarse labels bend the pattern, by less than its own size.
        beside = max(alone - along**2 - most**2, 0) + max(combined - self.combined, 0)
        return float(np.sqrt(left)), float(np.sqrt(left + beside))


def _clusters(label: FloatArray, residuals: FloatArray, units: int) -> FloatArray:
    """Which side each row lies on (rows, 1), if the latent shows a gap between classes.

    Bins of a quantity leave no gap, and then there is no column. Classes that lie apart tell
    their wrong labels one by one, so their error is estimated rather than bounded.
    """
    levels, latent = np.unique(label), label + residuals
    if len(levels) > 1:
        low, high = levels[np.diff(levels).argmax() :][:2]
        places = low, (low + high) / 2, high
        one, middle, other = (np.sum(np.abs(latent - at) < (high - low) / 6) for at in places)
        peak = min(one, other)
        if (peak - middle) * np.sqrt(units / len(label)) > 2 * np.sqrt(peak + middle):
            noise = max((np.median(np.abs(residuals)) / 0.6745) ** 2, 1e-9)
            return np.tanh((high - low) * (latent - places[1]) / (2 * noise))[:, None]
    return np.empty((len(label), 0))
