"""What unlabelled codes teach: a latent's usual size, and where a code lies off the others."""

from dataclasses import dataclass, replace

import numpy as np

from lightning_corrdis.adaptation.predictors import Process
from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.metrics.readout import WIDE
from lightning_corrdis.streams import Stream

MOST_UNLABELLED, FEWEST_UNLABELLED = 5_000, 500
_COMPONENTS = 32
_NOISY_ROWS, _NOISE, _POINTS, _RIDGE = 10_000, 0.5, 600, 1e-3


@dataclass(frozen=True, eq=False)
class Features:
    """Call it on codes (rows, latents): the standardised latents, then their offsets.

    A VAE often keeps a small factor in how far a code lies from the surface that the large factors
    span, where a hundred labels cannot find it. A denoiser learns that surface from unlabelled
    codes (Vincent, 2011), and a code's offset is the noise that the denoiser sees in it.

    Attributes:
        centre: Is taken from the codes.
        projection: (latents, inputs): standardises each latent. Of a wide code it takes the
            principal components.
        denoiser: From the inputs to their offsets, of which there are none if the codes were few.
    """

    centre: FloatArray
    projection: FloatArray
    denoiser: Process

    @classmethod
    def of(cls, codes: FloatArray, seed: int, denoise: bool = True) -> "Features":
        """Learn them from at most `MOST_UNLABELLED` of these rows."""
        rng = Stream.SHUFFLE.rng(seed)
        codes = codes[rng.permutation(len(codes))[:MOST_UNLABELLED]]
        tame = codes.clip(*np.quantile(codes, [0.002, 0.998], axis=0, method="nearest"))
        centre, projection = tame.mean(0), _projection(tame)
        inputs = (tame - centre) @ projection
        lengths = np.full(inputs.shape[1], np.sqrt(inputs.shape[1]))
        if len(codes) < FEWEST_UNLABELLED or not denoise:
            nothing = Process(inputs[:1], lengths, np.empty((1, 0)), np.empty(0))
            return cls(centre, projection, nothing)
        noise = rng.normal(0, _NOISE, (_NOISY_ROWS, len(lengths)))
        noisy = np.resize(inputs, noise.shape) + noise
        denoiser = Process.smoothed(noisy, noise, lengths, _RIDGE, seed, _POINTS)[0]
        weights = denoiser.weights / denoiser(inputs).std(0)
        return cls(centre, projection, replace(denoiser, weights=weights))

    def __call__(self, codes: FloatArray) -> FloatArray:
        inputs = (codes - self.centre) @ self.projection
        return np.hstack([inputs, self.denoiser(inputs)])


def _projection(codes: FloatArray) -> FloatArray:
    varying = np.ptp(codes, axis=0) > 0
    if varying.sum() < WIDE:
        return np.eye(len(varying))[:, varying] / codes.std(0)[varying]
    from sklearn.utils.extmath import randomized_svd

    _, sizes, directions = randomized_svd(codes - codes.mean(0), _COMPONENTS, random_state=0)
    kept = sizes > 1e-6 * sizes[0]
    return directions[kept].T / sizes[kept] * np.sqrt(len(codes))
