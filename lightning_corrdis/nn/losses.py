"""The terms of the models' losses, as pure functions of tensors."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from lightning_corrdis.nn.distributions import Gaussian
from lightning_corrdis.nn.modes import is_mapped

PAPER_PIXELS = 64 * 64


def reconstruction(logits: Tensor, images: Tensor) -> Tensor:
    """The Bernoulli negative log-likelihood, summed over pixels and averaged over images."""
    if torch.compiler.is_compiling() or is_mapped(logits, images):
        return (softplus(logits) - logits * images).sum() / len(images)
    return _CrossEntropy.apply(logits, images) / len(images)


class _CrossEntropy(torch.autograd.Function):
    """Summed binary cross-entropy of logits, in half as many passes over the pixels as torch's."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor) -> Tensor:
        ctx.save_for_backward(logits, targets)
        return softplus(logits).addcmul_(logits, targets, value=-1).sum()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None]:
        logits, targets = ctx.saved_tensors
        for_targets = -gradient * logits if ctx.needs_input_grad[1] else None
        return (logits.sigmoid() - targets).mul_(gradient), for_targets


def gaussian_reconstruction(means: Tensor, images: Tensor, std: float) -> Tensor:
    """The same under a Gaussian likelihood with one given standard deviation."""
    logvar = means.new_full((), 2 * math.log(std))
    return -Gaussian(means, logvar).log_density(images).sum() / len(images)


def resolution_weight(images: Tensor) -> float:
    """(64 / side)²: with it, a regularizer's strength means at any size what it does at 64 px."""
    return PAPER_PIXELS / (images.shape[-2] * images.shape[-1])


def total_correlation(posterior: Gaussian, z: Tensor) -> Tensor:
    """The minibatch estimate of log q(z) - Σ log q(z_l) (Chen et al., 2018).

    It is biased upward where posteriors are narrow, so it is a penalty and no measurement.
    """
    batch, latents = z.shape
    # (latent, sample, posterior) is the fastest order, and the constant of log q cancels.
    mean, logvar = (part.T.contiguous()[:, None] for part in posterior)
    squares = (z.T.contiguous()[..., None] - mean).square()
    log_q = (squares * (-logvar).exp().div(-2)).add_(logvar / -2)
    estimate = log_q.sum(0).logsumexp(1) - log_q.logsumexp(2).sum(0)
    return estimate.mean() + (latents - 1) * math.log(batch)


def covariance(values: Tensor) -> Tensor:
    """The covariance (latents, latents) of values (batch, latents), with the divisor N."""
    centred = values - values.mean(0)
    return centred.T @ centred / len(values)


def shuffle_columns(z: Tensor) -> Tensor:
    """Permute each column by itself: a sample of the product of the marginals."""
    return z.gather(0, torch.rand_like(z).argsort(0))


def hausdorff_support(z: Tensor, pairs: Tensor) -> Tensor:
    """Σ H(i, j): how far the support of pairs of latents is from a product (Roth et al., 2023).

    H(i, j) = max over rows a, b of min over rows c of (z[a,i] - z[c,i])² + (z[b,j] - z[c,j])².

    >>> hausdorff_support(torch.tensor([[0.0, 0.0], [3.0, 2.0]]), torch.tensor([[0], [1]]))
    tensor(4.)

    Args:
        z: (batch, latents).
        pairs: (2, pairs) of latents.
    """
    first, second = z.T[pairs]
    a, b, c = _farthest(first.detach(), second.detach())
    across, along = (
        first.gather(1, a) - first.gather(1, c),
        second.gather(1, b) - second.gather(1, c),
    )
    return (across.square() + along.square()).sum()


def _farthest(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The rows a, b and c (pairs, 1) at which H is reached, for latents (pairs, batch)."""
    count, batch = first.shape
    across, along = ((v[:, :, None] - v[:, None]).square() for v in (first, second))
    # A CPU wants pieces that stay in its cache, and a GPU few kernels.
    piece = max(1, (2**18 if first.is_cpu else 2**26) // batch**3)
    pieces = zip(across.split(piece), along.split(piece), strict=True)
    nearest = torch.cat([(x[:, :, :, None] + y[:, :, None]).amin(1) for x, y in pieces])
    worst = nearest.flatten(1).argmax(1)
    a, b, each = worst // batch, worst % batch, torch.arange(count, device=first.device)
    c = (across[each, a] + along[each, b]).argmin(1)
    return a[:, None], b[:, None], c[:, None]
