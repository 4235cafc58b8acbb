"""Likelihoods of an observation, value by value, given what a network outputs."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import softplus

from lightning_corrdis.nn.losses import Gaussian

LikelihoodName = Literal["bernoulli", "gaussian"]


class Bernoulli:
    """For values in [0, 1], from outputs (..., 1, values): the logits."""

    outputs = 1

    def log_density(self, output: Tensor, y: Tensor) -> Tensor:
        return output[..., 0, :] * y - softplus(output[..., 0, :])

    def mean(self, output: Tensor) -> Tensor:
        return output[..., 0, :].sigmoid()

    def sample(self, output: Tensor) -> Tensor:
        return torch.bernoulli(self.mean(output))


class Normal:
    """For any real values, from outputs (..., 2, values): the means, then the log-variances."""

    outputs = 2

    def log_density(self, output: Tensor, y: Tensor) -> Tensor:
        return self._gaussian(output).log_density(y)

    def mean(self, output: Tensor) -> Tensor:
        return output[..., 0, :]

    def sample(self, output: Tensor) -> Tensor:
        return self._gaussian(output).sample(torch.randn_like(self.mean(output)))

    def _gaussian(self, output: Tensor) -> Gaussian:
        # A value that never varies would drive its variance to 0, and its density without bound.
        return Gaussian(output[..., 0, :], output[..., 1, :].clamp(-14, 14))


LIKELIHOODS: dict[str, Bernoulli | Normal] = {"bernoulli": Bernoulli(), "gaussian": Normal()}
