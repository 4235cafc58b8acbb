"""The cache, stored images, and resizing."""

import shutil
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.cache import cache_folder, convert_once
from lightning_corrdis.io.pixels import resize, resize_weights
from lightning_corrdis.sources import stored
from lightning_corrdis.sources.stored import StoredImages

PIXELS = np.random.default_rng(0).integers(256, size=(10, 12, 12, 3), dtype=np.uint8)

CONVERTER = """
import sys, numpy, pathlib
from lightning_corrdis.io.cache import convert_once

def blocks():
    yield numpy.ones((1, 2, 2, 1), "u1")
    print("halfway", flush=True)
    sys.stdin.readline()
    yield numpy.ones((1, 2, 2, 1), "u1")

convert_once(pathlib.Path(sys.argv[1]), (2, 2, 2, 1), blocks)
"""


@pytest.fixture
def target(tmp_path):
    return tmp_path / "converted" / "a.npy"


@pytest.fixture
def halfway(target):
    """Another process, which has converted half of `target` and waits for a line."""
    command = [sys.executable, "-c", CONVERTER, target]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().strip() == b"halfway"
        yield process


def test_a_second_process_waits_and_does_not_convert(target, halfway):
    threading.Timer(0.1, halfway.stdin.close).start()
    convert_once(target, (2, 2, 2, 1), lambda: pytest.fail("converted twice"))
    assert np.load(target).sum() == 8


def test_a_killed_conversion_is_done_again_and_leaves_nothing(target, halfway):
    halfway.kill()
    halfway.wait()
    assert not target.exists()
    convert_once(target, PIXELS.shape, lambda: [PIXELS[:3], PIXELS[3:]])
    np.testing.assert_array_equal(np.load(target), PIXELS)
    assert list(target.parent.glob("*.npy")) == [target]


def test_too_few_images_are_not_kept(target):
    with pytest.raises(CorrdisError, match=r"expected 10 images .* but read 3"):
        convert_once(target, PIXELS.shape, lambda: [PIXELS[:3]])
    assert not list(target.parent.glob("*.npy"))


def test_the_free_disk_is_checked_first(target, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2e9))
    with pytest.raises(CorrdisError, match=r"needs 5\.9 GB .* has 2\.0 GB free"):
        convert_once(target, (480_000, 64, 64, 3), lambda: pytest.fail("began to read"))


def test_a_cache_that_cannot_be_written_is_named(target):
    target.parent.touch()
    with pytest.raises(CorrdisError, match=r"cannot write .*CORRDIS_CACHE"):
        convert_once(target, PIXELS.shape, lambda: [PIXELS])


def test_the_flag_beats_the_variable_which_beats_the_default(cache, tmp_path, monkeypatch):
    assert cache_folder(str(tmp_path / "flag")) == tmp_path / "flag"
    assert cache_folder() == cache
    monkeypatch.delenv("CORRDIS_CACHE")
    assert "lightning-corrdis" in cache_folder().parts


def test_a_damaged_conversion_is_named(target):
    convert_once(target, PIXELS.shape, lambda: [PIXELS])
    target.write_bytes(target.read_bytes()[:-1])
    with pytest.raises(CorrdisError, match=r"a\.npy is damaged: delete it"):
        StoredImages(target).images(np.arange(2))


def test_a_copy_on_the_device_serves_the_same_images(monkeypatch):
    monkeypatch.setattr(stored, "fits", lambda *_: True)
    on_host, rows = PIXELS.copy(), np.array([9, 0, 4, 4])
    images = StoredImages(on_host)
    images.to(torch.device("cpu", 0))
    on_host[:] = 0
    expected = PIXELS[rows].transpose(0, 3, 1, 2) / np.float32(255)
    np.testing.assert_array_equal(images.images(rows), expected)


@pytest.mark.parametrize("side", [1, 4, 6])
def test_shrinking_by_a_whole_factor_takes_the_mean(side):
    means = PIXELS.reshape(10, side, 12 // side, side, 12 // side, 3).mean((2, 4))
    np.testing.assert_allclose(resize(PIXELS, side), means, atol=0.5)


def test_a_large_white_area_does_not_overflow():
    assert resize(np.full((1, 512, 512, 1), 255, np.uint8), 2).min() == 255


@pytest.mark.parametrize("side", [5, 20])
def test_other_sizes_are_pillows_bilinear(side):
    oblong = PIXELS[:, :, :9]
    expected = [Image.fromarray(x).resize((side, side), Image.Resampling.BILINEAR) for x in oblong]
    np.testing.assert_allclose(resize(oblong, side), np.array(expected, float), atol=1)


@pytest.mark.parametrize("side", [4, 5, 12, 20])
def test_the_weights_resize_as_resize_does(side):
    weights = resize_weights(12, side).numpy()
    expected = np.einsum("ay,bx,nyxc->nabc", weights, weights, PIXELS, optimize=True)
    np.testing.assert_allclose(resize(PIXELS, side), expected, atol=0.501)
