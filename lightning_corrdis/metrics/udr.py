"""Unsupervised disentanglement ranking (Duan et al., 2020): do seeds agree on their latents?"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from sklearn.linear_model import Lasso
from sklearn.preprocessing import scale

from lightning_corrdis.arrays import FloatArray
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.metrics.checks import as_floats

SMALLEST_KL = 0.01
LASSO_ALPHA = 0.1


def udr(codes: Sequence[ArrayLike], kl: Sequence[ArrayLike]) -> FloatArray:
    """Return each model's UDR, from 0 to 1, as disentanglement_lib defines it with the lasso.

    It is high where a model's latents match the other models' one to one, in any order and sign.
    It needs no labels, and so cannot see an entanglement that all the models share.

    Args:
        codes: For each of two or more models, the codes (rows, latents) of the same rows.
        kl: For each model, each latent's mean KL. A latent with 0.01 nats or less is left out.

    >>> x = np.random.default_rng(0).normal(size=(1000, 2))
    >>> udr([x, -x[:, ::-1]], np.ones((2, 2))).round(2).tolist()
    [0.9, 0.9]
    """
    arrays = [as_floats(own, "codes") for own in codes]
    if len(arrays) < 2 or len({len(own) for own in arrays}) > 1:
        raise CorrdisError("UDR compares models: give the codes of the same rows from two or more")
    if [np.shape(own) for own in kl] != [own.shape[1:] for own in arrays]:
        raise CorrdisError("the KLs do not fit the codes: give one for each latent of each model")
    used = [own[:, np.asarray(k) > SMALLEST_KL] for own, k in zip(arrays, kl, strict=True)]
    return np.array(
        [np.median([_agreement(other, own) for other in used if other is not own]) for own in used]
    )


def _agreement(inputs: FloatArray, targets: FloatArray) -> float:
    if not (inputs.size and targets.size):
        return 0.0
    lasso = Lasso(alpha=LASSO_ALPHA).fit(scale(inputs), scale(targets))
    weights = np.abs(lasso.coef_).reshape(targets.shape[1], -1)
    shares = [weights.max(axis) ** 2 / weights.sum(axis).clip(min=1e-12) for axis in (0, 1)]
    return float(np.mean([share.mean() for share in shares]))
