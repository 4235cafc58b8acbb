"""Using a model by hand: its input, its pictures and its strength."""

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.stats import norm

from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.models import VAE, Autoencoder, BetaVAE
from lightning_corrdis.nn.batches import Batch
from lightning_corrdis.sources import open_source

SHAPE = (3, 8, 8)
PICTURES = np.random.default_rng(0).integers(0, 256, (12, 20, 28, 3), np.uint8)


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    return VAE(SHAPE, latents=3)


@pytest.fixture(scope="module")
def as_trained(tmp_path_factory):
    path = tmp_path_factory.mktemp("own") / "own.npz"
    np.savez(path, images=PICTURES)
    source = open_source(str(path), 8)
    source.prepare()
    return source.images(np.arange(12))


def saved(folder):
    paths = [folder / f"{index}.png" for index in range(len(PICTURES))]
    for picture, path in zip(PICTURES, paths, strict=True):
        Image.fromarray(picture).save(path)
    return paths


FORMS = {
    "uint8": lambda _: PICTURES,
    "paths": saved,
    "PIL": lambda _: [Image.fromarray(picture) for picture in PICTURES],
    "0 to 1": lambda _: PICTURES / 255,
    "-1 to 1": lambda _: PICTURES / 127.5 - 1,
    "float 0 to 255": lambda _: PICTURES.astype("f4"),
    "16 bits": lambda _: PICTURES.astype("u2") * 257,
    "channels first": lambda _: torch.from_numpy(PICTURES).permute(0, 3, 1, 2),
    "list, channels first": lambda _: list(PICTURES.transpose(0, 3, 1, 2)),
    "opaque alpha": lambda _: np.pad(PICTURES, [(0, 0)] * 3 + [(0, 1)], constant_values=255),
}


@pytest.mark.parametrize("form", FORMS)
def test_preprocess_gives_exactly_what_the_source_trains_on(model, as_trained, form, tmp_path):
    assert torch.equal(model.preprocess(FORMS[form](tmp_path)), as_trained)


def test_preprocess_matches_the_models_channels_and_framing(model):
    grey = VAE((1, 20, 28))
    luminance = np.asarray(Image.fromarray(PICTURES[0]).convert("L"))
    assert np.abs(grey.preprocess(PICTURES[0]).numpy() * 255 - luminance).max() < 1.01
    assert torch.equal(*model.preprocess(luminance)[0, :2])
    assert model.preprocess(Image.new("RGBA", (9, 9))).eq(1).all()
    assert grey.preprocess(PICTURES[..., 0]).shape == (12, 1, 20, 28)
    cropping = VAE(SHAPE)
    cropping.provenance = {"data": {"framing": "crop"}}
    assert torch.equal(cropping.preprocess(PICTURES), model.preprocess(PICTURES[:, :, 4:24]))


@pytest.mark.parametrize(
    ("pictures", "message"),
    [
        ("nowhere.png", "nowhere.png"),
        (__file__, "test_using.py"),
        ([], None),
        (np.full((9, 9), np.nan), "NaN"),
        (np.ones((2, 3, 9, 3)), "layout="),
        (np.ones((3, 9, 9)), "layout="),
        ({"image": 1}, "dict"),
    ],
)
def test_what_preprocess_cannot_take_is_named(pictures, message):
    with pytest.raises(CorrdisError, match=message):
        VAE((1, 8, 8)).preprocess(pictures)


@pytest.mark.parametrize("method", ["__call__", "encode", "represent", "reconstruct", "traverse"])
def test_every_entry_point_names_a_wrong_range_or_size(model, method):
    call, images = getattr(model, method), torch.rand(2, *SHAPE)
    for wrong in images * 255, (images * 255).byte().numpy():
        with pytest.raises(CorrdisError, match="0-255"):
            call(wrong)
    for wrong in images[0], images.permute(0, 2, 3, 1), torch.rand(2, 3, 9, 9):
        with pytest.raises(CorrdisError, match="3, 8, 8"):
            call(wrong)
    with pytest.warns(CorrdisWarning, match="preprocess"):
        call(images * 2 - 1)


def test_codes_can_still_be_mapped_and_differentiated(model):
    images = torch.rand(2, 1, *SHAPE)
    assert torch.func.vmap(torch.func.jacrev(model))(images).shape == (2, 1, 3, 1, *SHAPE)


def test_a_traversal_moves_one_latent_of_each_code(model):
    images = torch.rand(2, *SHAPE)
    code = model(images)[1].detach()
    code[2] = 30
    every = model.traverse(images, values=[0, 30])
    assert every.shape == (2, 3, 2, *SHAPE)
    torch.testing.assert_close(every[1, 2, 1], model.decode(code[None])[0])
    torch.testing.assert_close(model.traverse(images, 2, [0, 30]), every[:, 2])


@pytest.mark.parametrize("prior", ["standard", "gaussian", "mixture", "flow", "conditional"])
def test_samples_come_from_the_prior(prior):
    torch.manual_seed(0)
    model = VAE((2,), 2, decoder=torch.nn.Identity(), prior=prior, context_size=2)
    if prior == "gaussian":
        model.learned_prior.mean.data += 5
    drawn = model.sample(2000, [0, 1] if prior == "conditional" else None)
    assert drawn.shape == (2000, 2)
    assert drawn.mean().item() == pytest.approx(5 * (prior == "gaussian"), abs=0.25)
    assert drawn.std().item() == pytest.approx(1, abs=0.15)


def test_the_gaussian_likelihood_is_a_density_in_the_datas_units():
    images = torch.rand(4, *SHAPE)
    model = Autoencoder(SHAPE, likelihood="gaussian", noise_std=0.3)
    expected = -norm.logpdf(images, model.decoder(model(images)).detach(), 0.3).sum() / 4
    assert model(Batch(images))["reconstruction"].item() == pytest.approx(64 * expected, rel=1e-4)
    rows = torch.randn(9, 2) * 50 + 7
    model = Autoencoder((2,), noise_std=0.3)
    model.x_scale.fit(rows)
    density = norm.logpdf(rows, model.reconstruct(rows), 0.3 * rows.std(0, correction=0))
    assert model(Batch(rows))["reconstruction"].item() == pytest.approx(-density.sum() / 9, 1e-4)


def test_a_bottleneck_gives_the_code_that_is_scored_and_decoded():
    class Rounded(Autoencoder):
        def bottleneck(self, encoded):
            return encoded + (encoded.round() - encoded).detach()

        def regularizer(self, latents):
            return {"commitment": (latents.posterior.mean - latents.z.detach()).square().mean()}

    model, images = Rounded(SHAPE), torch.rand(4, *SHAPE)
    encoded = model.encode(images)
    torch.testing.assert_close(model(images), encoded.round())
    expected = (encoded - encoded.round()).square().mean()
    torch.testing.assert_close(model(Batch(images))["commitment"], expected)


def test_a_strength_is_declared_and_never_guessed():
    class Wide(VAE):
        def __init__(self, hidden=64, weight=2, **kwargs):
            super().__init__(**kwargs)

    class Declared(Wide):
        strength_argument = "weight"

    strengths = [cls(shape=SHAPE).protocol["strength"] for cls in (Wide, Declared, BetaVAE)]
    assert strengths == [None, 2, 4]
