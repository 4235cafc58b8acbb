"""Coordinates for a code that depend on no rotation, offset or overall unit."""

from dataclasses import dataclass

import numpy as np

from lightning_corrdis.arrays import FloatArray

WIDE = 64
"""From this many dimensions a code is an embedding, of which no one dimension is a factor."""

_FARTHEST = 2
"""A row is drawn in to so many times the distance within which all but a few rows lie."""


@dataclass(frozen=True, eq=False)
class Frame:
    """Call it on codes (rows, latents) to centre and scale them.

    A narrow code is whitened, so that each latent's unit drops out too. A wide one has too few
    rows for that, and gets one scale for all its dimensions.
    """

    centre: FloatArray
    scale: FloatArray
    """A number, or a matrix (latents, rank)."""
    reach: float

    @classmethod
    def of(cls, codes: FloatArray) -> "Frame":
        """The frame in which these rows have a mean of 0, and a variance of 1 on average."""
        frame = cls._plain(codes)
        for _ in range(3):  # A wild row moves the centre, and hides behind the scale that it sets.
            distances = np.linalg.norm(frame(codes), axis=1)
            reach = _FARTHEST * float(np.sort(distances)[::-1][: 3 + len(codes) // 500][-1])
            if not reach or (tame := distances <= reach).all():
                break
            codes = codes[tame]
            frame = cls._plain(codes)
        return cls(frame.centre, frame.scale, reach or np.inf)

    @classmethod
    def _plain(cls, codes: FloatArray) -> "Frame":
        centre, spread = codes.mean(0), np.where(np.ptp(codes, axis=0) > 0, codes.std(0), 0)
        if codes.shape[1] >= WIDE or not spread.any():
            return cls(centre, np.array(1 / (np.sqrt(np.mean(spread**2)) or np.inf)), np.inf)
        units = np.diag(1 / np.where(spread > 0, spread, np.inf))
        standard = (codes - centre) @ units
        sizes, directions = np.linalg.eigh(standard.T @ standard / len(codes))
        kept = sizes > 1e-9 * sizes.max()
        return cls(centre, units @ directions[:, kept] / np.sqrt(sizes[kept]), np.inf)

    def __call__(self, codes: FloatArray) -> FloatArray:
        framed = codes - self.centre
        framed = framed @ self.scale if self.scale.ndim else np.multiply(framed, self.scale, framed)
        if self.reach < np.inf:
            distances = np.sqrt(np.einsum("ij,ij->i", framed, framed))
            framed *= (self.reach / np.maximum(distances, self.reach))[:, None]
        return framed
