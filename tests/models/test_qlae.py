"""QLAE against a version in NumPy, written from its authors' formulas."""

import numpy as np
import pytest
import torch
from torch import nn

from lightning_corrdis.models import QLAE
from lightning_corrdis.nn.batches import Batch

SHAPE, ROWS, LATENTS = (3, 4, 4), 7, 3
OURS_OVER_THEIRS = 3 * 64 * 64


@pytest.fixture
def model():
    torch.manual_seed(0)
    encoder = nn.Sequential(nn.Flatten(), nn.Linear(48, LATENTS))
    decoder = nn.Sequential(nn.Linear(LATENTS, 48), nn.Unflatten(1, SHAPE))
    built = QLAE(5, 0.3, shape=SHAPE, latents=LATENTS, encoder=encoder, decoder=decoder)
    built.codebook.data += 0.1 * torch.randn(LATENTS, 5)
    return built


def test_the_loss_and_its_gradients_are_the_authors(model):
    images = torch.rand(ROWS, *SHAPE)
    layers = model.encoder[1], model.decoder[0]
    (a, a0), (b, b0) = ([p.detach().double().numpy() for p in e.parameters()] for e in layers)
    x, book = images.flatten(1).double().numpy(), model.codebook.detach().double().numpy()
    z = x @ a.T + a0
    index = np.array([[abs(book[j] - row[j]).argmin() for j in range(LATENTS)] for row in z])
    q = book[np.arange(LATENTS), index]
    p = 1 / (1 + np.exp(-(q @ b.T + b0)))
    loss = -np.mean(x * np.log(p) + (1 - x) * np.log(1 - p)) + 2 * 0.3 * np.mean((z - q) ** 2)
    by_logits, pull = (p - x) / x.size, 0.3 * 2 * (z - q) / z.size
    by_book = np.zeros_like(book)
    np.add.at(by_book, (np.arange(LATENTS), index), -pull)

    ours = sum(model(Batch(images)).values()) / OURS_OVER_THEIRS
    ours.backward()
    assert ours.item() == pytest.approx(loss, rel=1e-5)
    for parameter, gradient in [
        (layers[0].weight, (by_logits @ b + pull).T @ x),
        (layers[1].weight, by_logits.T @ q),
        (model.codebook, by_book),
    ]:
        np.testing.assert_allclose(parameter.grad, gradient, atol=1e-7)


def test_codes_are_exactly_the_learned_values(model):
    codes = model.represent(torch.rand(500, *SHAPE))
    assert all(torch.isin(z, book).all() for z, book in zip(codes.T, model.codebook, strict=True))
    assert len(codes[:, 0].unique()) > 1


def test_only_the_networks_weights_decay(model):
    before = {name: p.clone() for name, p in model.named_parameters()}
    optimizer = model.configure_optimizers()
    for parameter in model.parameters():
        parameter.grad = torch.zeros_like(parameter)
    optimizer.step()
    for name, parameter in model.named_parameters():
        kept = 1 - 0.1 * model.learning_rate if name.endswith("weight") else 1
        torch.testing.assert_close(parameter, kept * before[name], rtol=1e-6, atol=0)
