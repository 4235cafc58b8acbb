"""What every source promises."""

import pickle

import numpy as np
import pytest
import torch

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.pixels import resize
from lightning_corrdis.sources import open_source

KINDS = ["shapes3d_rendered", "dsprites_rendered", "official", "grid file", "thinned file"]


@pytest.fixture(params=KINDS)
def prepared(request, small, publish, tmp_path):
    name = request.param
    if name == "official":
        name = "mpi3d_toy"
        publish(name)
    elif name.endswith("file"):
        rows = slice(None, None, -1 if name == "grid file" else 5)
        name = str(small("dsprites").keep(rows).write(tmp_path / "sprites.npz"))

    def at(side):
        source = open_source(name, side)
        source.prepare()
        return source

    return at


def some_rows(source):
    return np.random.default_rng(0).integers(len(source), size=21)


def test_images_are_channels_last_floats_from_0_to_1_and_labels_agree_with_factors(prepared):
    source = prepared(16)
    images = source.images(some_rows(source))
    assert images.shape == (21, *source.shape)
    assert images.dtype == torch.float32
    assert images.is_contiguous(memory_format=torch.channels_last)
    assert 0 <= images.min() < images.max() <= 1
    assert source.images(np.array([], int)).shape == (0, *source.shape)
    labels = source.labels(some_rows(source))
    assert labels.names == source.space.names
    assert tuple(map(len, labels.classes)) == source.space.sizes
    np.testing.assert_array_equal(labels.values, source.factors(some_rows(source)))


def test_an_image_depends_on_its_row_alone(prepared):
    source = prepared(64)
    rows = some_rows(source)
    together = source.images(rows)
    source.images(rows).zero_()
    assert torch.equal(together, torch.cat([source.images(row[None]) for row in rows]))
    assert torch.equal(together.flip(0), source.images(rows.astype(np.int32)[::-1]))
    with pytest.raises((IndexError, ValueError)):
        source.images(np.array([len(source)]))


@pytest.mark.parametrize("side", [32, 24])
def test_a_smaller_image_is_the_full_one_resized(prepared, side):
    full, smaller = prepared(64), prepared(side)
    rows = some_rows(full)
    pixels = (255 * full.images(rows)).round().byte().permute(0, 2, 3, 1).numpy()
    served = 255 * smaller.images(rows).permute(0, 2, 3, 1).numpy()
    np.testing.assert_allclose(served, resize(pixels, side), atol=2.5)


@pytest.mark.parametrize("name", ["shapes3d_rendered", "dsprites_rendered"])
@pytest.mark.parametrize("framing", ["stretch", "crop"])
def test_rendered_images_need_not_be_square(name, framing):
    full, wide = open_source(name, 64), open_source(name, [16, 32], framing=framing)
    rows = some_rows(full)
    kept = full.images(rows)[:, :, 16:48] if framing == "crop" else full.images(rows)
    expected = torch.nn.functional.adaptive_avg_pool2d(kept, (16, 32))
    torch.testing.assert_close(wide.images(rows), expected, atol=0.01, rtol=0)
    assert next(wide.originals())[1].shape == (64, 64, full.shape[0])


def test_autocast_pickling_and_a_visit_to_a_device_change_nothing(prepared):
    source = prepared(24)
    rows = some_rows(source)
    expected, pickled = source.images(rows), pickle.dumps(source)
    assert len(pickled) < 20_000
    with torch.autocast("cpu", torch.bfloat16):
        under_autocast = pickle.loads(pickled).images(rows)
    assert under_autocast.dtype == torch.float32
    assert torch.equal(under_autocast, expected)

    source.to(torch.device("meta"))
    assert (source.images(rows).device.type, source.images(rows).shape) == ("meta", expected.shape)
    source.to(torch.device("cpu"))
    assert torch.equal(source.images(rows), expected)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_serves_the_same_images_without_a_wait(prepared):
    source = prepared(32)
    rows = some_rows(source)
    expected = source.images(rows)
    source.to(torch.device("cuda"))
    source.images(rows)
    torch.cuda.set_sync_debug_mode("error")
    try:
        images = source.images(rows)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    torch.testing.assert_close(images.cpu(), expected)


def test_a_name_is_read_in_any_letter_case():
    assert open_source("dSprites_Rendered", 8).name == "dsprites_rendered"


@pytest.mark.parametrize(
    ("source", "side", "options", "message"),
    [
        ("shapes3d-rendered", 32, {}, r"shapes3d_rendered\?"),
        ("3dshapes", 32, {}, "shapes3d_rendered, dsprites_rendered, dsprites"),
        ("absent.npz", 32, {}, "absent.npz"),
        ("", 32, {}, "dsprites"),
        ("dsprites", 0, {}, "resolution"),
        ("dsprites", 4096, {}, "1024"),
        ("dsprites", 32, {"labels": "a.csv", "continuous": ["x"]}, "labels.*continuous"),
    ],
)
def test_mistakes_are_named(source, side, options, message):
    with pytest.raises(CorrdisError, match=message):
        open_source(source, side, **options)
