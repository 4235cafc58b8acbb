"""Cars3D, SmallNORB and MNIST, as tiny files in their official formats."""

import gzip
import hashlib
import tarfile
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from scipy.io import savemat

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.splits import TEST
from lightning_corrdis.sources import GridSource, open_source
from lightning_corrdis.sources.official import DATASETS
from lightning_corrdis.sources.official.sources import fetch


def as_the_reference(picture):
    image = Image.fromarray(picture)
    image.thumbnail((64, 64), Image.Resampling.LANCZOS)
    return np.atleast_3d(image).transpose(2, 0, 1) / np.float32(255)


@pytest.fixture
def meshes(tmp_path):
    (tmp_path / "cars").mkdir()
    meshes = np.random.default_rng(0).integers(256, size=(2, 128, 128, 3, 24, 4), dtype="u1")
    for name, mesh in zip(["car_007_mesh", "car_002_mesh"], meshes, strict=True):
        savemat(tmp_path / "cars" / f"{name}.mat", {"im": mesh})
    (tmp_path / "cars" / "list.txt").write_text("car_007_mesh\ncar_002_mesh\n")
    return meshes


def test_cars_are_downloaded_and_read(meshes, tmp_path, cache, server, monkeypatch, everything):
    with tarfile.open(tmp_path / "all.tar.gz", "w") as tar:
        tar.add(tmp_path / "cars", "data/cars")
    (url,) = DATASETS["cars3d"].downloads
    body = server.files[f"/{url.rpartition('/')[2]}"] = (tmp_path / "all.tar.gz").read_bytes()
    urls = {url: f"md5:{hashlib.md5(body).hexdigest()}"}
    monkeypatch.setitem(DATASETS, "cars3d", replace(DATASETS["cars3d"], downloads=urls))
    assert fetch(DATASETS["cars3d"], cache) == cache / "cars"
    with pytest.raises(CorrdisError, match="192 of the 17,568 images"):
        open_source("cars3d")
    monkeypatch.setitem(DATASETS, "cars3d", replace(DATASETS["cars3d"], rows=192))
    source = open_source("cars3d")
    assert isinstance(source, GridSource)
    assert (source.space.names, source.space.sizes) == (
        ("elevation", "azimuth", "object"),
        (4, 24, 2),
    )
    images = everything(source)
    for elevation, azimuth, car in (0, 0, 0), (3, 5, 1), (1, 23, 0):
        row = source.space.rows(np.array([elevation, azimuth, car]))
        assert_array_equal(images[row], as_the_reference(meshes[car, ..., azimuth, elevation]))


def write_norb(folder):
    rng = np.random.default_rng(0)
    pictures = rng.integers(256, size=(16, 2, 96, 96), dtype="u1")
    factors = np.stack([rng.permutation(16) % size for size in (5, 9, 16, 6)], axis=1)
    info = np.c_[np.arange(16) % 10, factors[:, 1], 2 * factors[:, 2], factors[:, 3]]
    arrays = {"dat": pictures, "cat": factors[:, 0].astype("<i4"), "info": info.astype("<i4")}
    for kind, array in arrays.items():
        for half, part in zip(["training", "testing"], np.split(array, 2), strict=True):
            magic = 507333717 if kind == "dat" else 507333716
            head = np.array([magic, part.ndim, *part.shape, *[1] * (3 - part.ndim)], "<i4")
            body, path = head.tobytes() + part.tobytes(), folder / f"smallnorb-5x-{half}-{kind}.mat"
            if half == "testing":
                body, path = gzip.compress(body), path.with_suffix(".mat.gz")
            path.write_bytes(body)
    return pictures, factors


def test_norb_is_both_halves_from_the_first_camera(tmp_path, everything):
    pictures, factors = write_norb(tmp_path)
    source = open_source(tmp_path, 64)
    assert source.space.names == ("category", "elevation", "azimuth", "lighting")
    assert_array_equal(source.factors(np.arange(16)), factors)
    assert_array_equal(everything(source), [as_the_reference(pair[0]) for pair in pictures])


def test_a_cut_norb_file_is_named(tmp_path):
    write_norb(tmp_path)
    path = tmp_path / "smallnorb-5x-training-dat.mat"
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(CorrdisError, match=r"training-dat\.mat"):
        open_source(tmp_path, 64).prepare()


def test_mnist_keeps_its_test_rows_and_a_bad_file_is_named(tmp_path, everything):
    images = np.random.default_rng(0).integers(256, size=(30, 6, 6), dtype="u1")
    digits = np.arange(30, dtype="u1") % 3
    for part, rows in ("train", slice(24)), ("t10k", slice(24, 30)):
        for kind, array in ("images", images[rows]), ("labels", digits[rows]):
            head = np.array([0x800 + array.ndim, *array.shape], ">u4").tobytes()
            path = tmp_path / f"{part}-{kind}-idx{array.ndim}-ubyte.gz"
            path.write_bytes(gzip.compress(head + array.tobytes()))
    source = open_source(tmp_path)
    assert_array_equal(everything(source)[:, 0], images / np.float32(255))
    assert_array_equal(source.factors(np.arange(30))[:, 0], digits)
    assert_array_equal(np.flatnonzero(source.split == TEST), np.arange(24, 30))
    for spoil in lambda: path.write_bytes(gzip.compress(head)), path.unlink:
        spoil()
        with pytest.raises(CorrdisError, match="t10k-labels"):
            open_source(tmp_path)


@pytest.mark.parametrize("name", [name for name in DATASETS if not DATASETS[name].downloads])
def test_the_catalog_lists_what_needs_no_download_as_it_is(name):
    source = open_source(name, 8)
    assert (len(source), source.space) == (DATASETS[name].rows, DATASETS[name].space)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("cars3d", (4, 24, 183)),
        ("smallnorb", (5, 9, 18, 6)),
        ("mpi3d_complex", (4, 4, 2, 3, 3, 40, 40)),
    ],
)
def test_factors_are_known_before_any_download(server, name, sizes):
    source = open_source(name, 32)
    assert source.space.sizes == sizes
    with pytest.raises(CorrdisError, match=f"corrdis data download {name}"):
        source.prepare()
    assert not server.requests
