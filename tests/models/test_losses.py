"""Each loss against NumPy, written from the papers' formulas with explicit loops."""

import numpy as np
import pytest
import torch
from scipy.special import expit, log_softmax, logsumexp
from scipy.stats import norm

from lightning_corrdis import models
from lightning_corrdis.models import Gaussian, Latents
from lightning_corrdis.nn import losses
from lightning_corrdis.nn.batches import Batch

SHAPE = (3, 8, 8)
RNG = np.random.default_rng(0)
MEAN, LOGVAR, NOISE = RNG.normal(size=(3, 12, 4))
VARIANCE = np.exp(LOGVAR)
Z = MEAN + np.sqrt(VARIANCE) * NOISE
KL = (0.5 * (MEAN**2 + VARIANCE - LOGVAR - 1)).sum(1).mean()


def penalty(model, step=0):
    mean, logvar, z, kl, step = map(torch.tensor, (MEAN, LOGVAR, Z, KL, step))
    torch.manual_seed(0)
    terms = model.double().regularizer(Latents(Gaussian(mean, logvar), z, kl, step))
    return {name: term.item() for name, term in terms.items()}


def total(model, step=0):
    return sum(penalty(model, step).values())


def test_the_plain_vae_is_the_negative_elbo_with_scaled_reconstruction():
    model, images = models.VAE(SHAPE, 4).double(), torch.rand(5, *SHAPE, dtype=torch.float64)
    model.decoder.register_forward_pre_hook(lambda _, z: z[0].double())
    torch.manual_seed(1)
    terms = model(Batch(images))
    torch.manual_seed(1)
    with torch.no_grad():
        mean, logvar = np.split(model.encoder(images).numpy(), 2, axis=1)
        z = mean + np.exp(logvar / 2) * torch.randn(5, 4).numpy()
        p, x = expit(model.decoder(torch.tensor(z)).numpy()), images.numpy()
    bernoulli = -(x * np.log(p) + (1 - x) * np.log(1 - p)).sum() / 5
    kl = (0.5 * (mean**2 + np.exp(logvar) - logvar - 1)).sum() / 5
    assert terms["reconstruction"].item() == pytest.approx(bernoulli * (64 / 8) ** 2, rel=1e-5)
    assert terms["kl"].item() == pytest.approx(kl, rel=1e-3)


def test_reconstruction_has_the_gradient_of_cross_entropy():
    logits, images = (torch.rand(3, 1, 2, 2, dtype=torch.float64).requires_grad_() for _ in "ab")
    assert torch.autograd.gradcheck(losses.reconstruction, (logits * 10 - 5, images))


def test_beta_vae():
    assert total(models.BetaVAE(6, shape=SHAPE)) == pytest.approx(6 * KL)


@pytest.mark.parametrize(("step", "capacity"), [(0, 0), (40_000, 10), (250_000, 25)])
def test_annealed_vae(step, capacity):
    assert total(models.AnnealedVAE(25, shape=SHAPE), step) == pytest.approx(
        1000 * abs(KL - capacity)
    )


def test_beta_tcvae():
    estimates = []
    for z in Z:
        log_q = norm.logpdf(z, MEAN, np.sqrt(VARIANCE))
        joint = logsumexp(log_q.sum(1)) - np.log(12)
        estimates.append(joint - (logsumexp(log_q, axis=0) - np.log(12)).sum())
    assert total(models.BetaTCVAE(6, shape=SHAPE)) == pytest.approx(KL + 5 * np.mean(estimates))


@pytest.mark.parametrize("cls", [models.BetaVAE, models.BetaTCVAE])
def test_a_beta_of_one_is_the_plain_vae(cls):
    assert total(cls(1, shape=SHAPE)) == total(models.VAE(SHAPE))


@pytest.mark.parametrize(("variant", "on_diagonal"), [("i", 50), ("ii", 5)])
def test_dip_vae(variant, on_diagonal):
    matrix = np.cov(MEAN.T, bias=True) + (variant == "ii") * np.diag(VARIANCE.mean(0))
    expected = KL
    for (i, j), value in np.ndenumerate(matrix):
        expected += on_diagonal * (value - 1) ** 2 if i == j else 5 * value**2
    assert total(models.DIPVAE(5, variant, shape=SHAPE)) == pytest.approx(expected)


def test_factor_vae():
    model = models.FactorVAE(20, discriminator_width=16, shape=SHAPE, latents=4).double()

    def logits(z):
        for depth, layer in enumerate(model.discriminator.layers):
            z = np.where(z > 0, z, 0.2 * z) if depth else z
            z = z @ layer.weight.detach().numpy().T + layer.bias.detach().numpy()
        return z

    torch.manual_seed(0)
    shuffled = losses.shuffle_columns(torch.tensor(Z)).numpy()
    np.testing.assert_array_equal(np.sort(shuffled, 0), np.sort(Z, 0))
    assert not np.array_equal(shuffled[shuffled[:, 0].argsort()], Z[Z[:, 0].argsort()])
    entropies = -log_softmax(logits(Z), 1)[:, 0], -log_softmax(logits(shuffled), 1)[:, 1]
    assert len(model.discriminator.layers) == 7
    assert penalty(model) == pytest.approx(
        {
            "kl": KL,
            "tc_penalty": 20 * (logits(Z) @ [1, -1]).mean(),
            "discriminator": np.mean(entropies),
        }
    )


def test_each_of_factor_vaes_losses_moves_only_its_own_network():
    model = models.FactorVAE(discriminator_width=16, shape=SHAPE)

    def moved(*names):
        model.zero_grad()
        terms = model(Batch(torch.rand(6, *SHAPE)))
        sum(terms[name] for name in names).backward()
        return {name.split(".")[0] for name, p in model.named_parameters() if p.grad is not None}

    assert moved("discriminator") == {"discriminator"}
    assert moved("reconstruction", "kl", "tc_penalty") == {"encoder", "decoder"}
    settings = [(g["lr"], g["betas"]) for g in model.configure_optimizers().param_groups]
    assert settings == [(1e-4, (0.9, 0.999)), (1e-4, (0.5, 0.9))]


def test_hfs():
    rows = range(len(MEAN))
    expected = sum(
        max(
            min((MEAN[a, i] - MEAN[c, i]) ** 2 + (MEAN[b, j] - MEAN[c, j]) ** 2 for c in rows)
            for a in rows
            for b in rows
        )
        for i in range(4)
        for j in range(i)
    )
    model = models.HFSVAE(3, beta=2, shape=SHAPE, latents=4)
    assert total(model) == pytest.approx(2 * KL + 3 * expected)


def test_hfs_is_zero_on_a_grid_and_has_true_gradients():
    grid = torch.cartesian_prod(torch.arange(3.0), torch.arange(4.0))
    pair = torch.tensor([[0], [1]])
    assert losses.hausdorff_support(grid, pair) == 0
    means = torch.tensor(MEAN, requires_grad=True)
    assert torch.autograd.gradcheck(lambda z: losses.hausdorff_support(z, pair), means)


@pytest.mark.parametrize(
    ("cls", "mean", "variance"), [(models.AdaGVAE, 0.5, 2.0), (models.AdaMLVAE, 0.25, 1.5)]
)
def test_a_worked_example_of_averaging_shared_latents(cls, mean, variance):
    # δ is 0.38, 8 and 4.5, so the threshold is 4.19 and only the first latent is shared.
    means = torch.tensor([[[0.0, 0, 0], [1, 4, 3]]])
    variances = torch.tensor([[[1.0, 1, 1], [3, 1, 1]]])
    result = cls(shape=SHAPE).aggregate(Gaussian(means, variances.log()))
    np.testing.assert_allclose(result.mean[0], [[mean, 0, 0], [mean, 4, 3]], rtol=1e-6)
    np.testing.assert_allclose(result.logvar[0].exp(), [[variance, 1, 1]] * 2, rtol=1e-6)


def test_a_symmetric_delta_can_share_other_latents():
    # For the last latent KL(q1 ‖ q2) is 1.8 and KL(q2 ‖ q1) is 47.2.
    means = torch.tensor([[[0.0, 0, 0], [0, 4, 0]]])
    posterior = Gaussian(means, torch.tensor([[[1.0, 1, 1], [1, 1, 100]]]).log())

    def shared(symmetric):
        result = models.AdaGVAE(symmetric=symmetric, shape=SHAPE).aggregate(posterior)
        return torch.stack(result)[:, 0].diff(dim=1).eq(0).all(0)[0].tolist()

    assert (shared(False), shared(True)) == ([True, False, True], [True, True, False])
