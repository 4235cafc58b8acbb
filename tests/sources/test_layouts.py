"""Files in the official layouts, given by their path."""

import os
import tracemalloc
import zipfile

import h5py
import numpy as np
import pytest

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.space import DSPRITES, MPI3D, SHAPES3D
from lightning_corrdis.io.archives import open_archive
from lightning_corrdis.sources import GridSource, open_source
from lightning_corrdis.sources.official.formats import read_labels


@pytest.fixture
def sprites(small):
    return small("dsprites")


@pytest.fixture
def saved(tmp_path):
    def save(images, classes, side=64):
        np.savez(tmp_path / "a.npz", imgs=images, latents_classes=classes)
        return open_source(str(tmp_path / "a.npz"), side)

    return save


@pytest.mark.parametrize(
    ("name", "file", "space"),
    [
        ("dsprites", "a.npz", DSPRITES),
        ("dsprites", "a.hdf5", DSPRITES),
        ("shapes3d", "a.h5", SHAPES3D),
        ("mpi3d_real", "a.npz", MPI3D),
    ],
)
def test_each_layout_is_a_grid(small, everything, tmp_path, cache, name, file, space):
    content = small(name)
    source = open_source(str(content.write(tmp_path / file)), 64)
    assert isinstance(source, GridSource)
    assert (source.space.names, source.space.sizes) == (space.names, content.sizes)
    assert not cache.exists()
    np.testing.assert_array_equal(everything(source), content.pixels)


def test_a_shuffled_sub_grid_with_five_columns_is_put_in_order(sprites, saved, everything):
    shuffle = np.random.default_rng(0).permutation(len(sprites))
    source = saved(sprites.images[shuffle], sprites.factors[shuffle] * [1, 1, 4, 2, 2])
    assert isinstance(source, GridSource)
    np.testing.assert_array_equal(everything(source), sprites.pixels)
    labels = source.labels(np.arange(len(source)))
    np.testing.assert_array_equal(labels.values, sprites.factors)
    assert labels.classes[4] == ("0", "2", "4")


def test_a_factor_that_never_changes_is_dropped(sprites, saved):
    hearts = sprites.keep(sprites.factors[:, 0] == 2)
    assert saved(hearts.images, hearts.factors).space.names == DSPRITES.names[1:]


@pytest.mark.parametrize("rows", [np.arange(1, 72), np.r_[1, 1:72]], ids=["missing", "repeated"])
def test_a_file_that_is_no_grid_keeps_its_rows(sprites, saved, everything, rows):
    sprites.keep(rows)
    source = saved(sprites.images, sprites.factors)
    assert not isinstance(source, GridSource)
    np.testing.assert_array_equal(everything(source), sprites.pixels)
    np.testing.assert_array_equal(source.factors(np.arange(len(rows))), sprites.factors)


@pytest.mark.parametrize(
    "recast",
    [
        lambda x: x * 255,
        lambda x: x > 0,
        np.float32,
        np.asfortranarray,
        lambda x: x * 255.0,
        lambda x: x[..., None],
    ],
)
def test_white_is_one_however_it_was_saved(sprites, saved, everything, recast):
    source = saved(recast(sprites.images), sprites.factors)
    np.testing.assert_array_equal(everything(source), sprites.pixels)


def test_a_changed_file_is_converted_again(sprites, saved, everything, tmp_path):
    everything(saved(sprites.images, sprites.factors))
    os.utime(tmp_path / "a.npz", (0, 0))
    inverted = everything(saved(1 - sprites.images, sprites.factors))
    np.testing.assert_array_equal(inverted, 1 - sprites.pixels)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x, f: (x, f[:, :4]), "each of dSprites' columns"),
        (lambda x, f: (x, f * np.nan), "give it a number"),
        (lambda x, f: (x, f[1:]), "72 images but 71 rows"),
        (lambda x, f: (x, 0 * f), "no factor varies"),
        (lambda x, f: (x.reshape(72, -1), f), r"shape \(72, 4096\)"),
        (lambda x, f: (x * np.nan, f), "NaN or infinite"),
        (lambda x, f: (x, f.astype(object)), "never loaded"),
    ],
)
def test_a_faulty_file_is_named(sprites, saved, cache, spoil, message):
    with pytest.raises(CorrdisError, match=rf"a\.npz.*{message}"):
        saved(*spoil(sprites.images, sprites.factors)).prepare()
    assert not list(cache.rglob("*.npy"))


@pytest.mark.parametrize(
    "arrays",
    [{}, {"factors": np.ones((9, 6))}, {"labels": np.arange(54.0).reshape(9, 6)}],
    ids=["no labels", "factors", "other labels"],
)
def test_a_users_own_arrays_are_not_taken_for_an_official_layout(tmp_path, arrays):
    np.savez(tmp_path / "a.npz", images=np.zeros((9, 64, 64, 3), np.uint8), **arrays)
    assert read_labels(open_archive(tmp_path / "a.npz")) is None


@pytest.mark.parametrize(
    ("rows", "sizes"), [(1_036_800, (6, 6, 2, 3, 3, 40, 40)), (460_800, (4, 4, 2, 3, 3, 40, 40))]
)
def test_the_header_alone_tells_the_release_of_mpi3d(tmp_path, rows, sizes):
    header = {"descr": "|u1", "fortran_order": False, "shape": (rows, 64, 64, 3)}
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as file, file.open("images.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, header)
    source = open_source(str(tmp_path / "a.npz"), 8)
    assert source.space.sizes == sizes
    with pytest.raises(CorrdisError, match="damaged"):
        source.prepare()


@pytest.mark.parametrize("chunks", [None, (1, 64, 64, 3), (90, 16, 32, 1), (90, 40, 64, 3)])
def test_any_hdf5_chunks_are_read_in_order(small, tmp_path, chunks):
    images = small("mpi3d_toy").images[:95]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("images", data=images, chunks=chunks)
    blocks = list(open_archive(tmp_path / "a.h5").blocks("images"))
    assert len(blocks) > 1
    np.testing.assert_array_equal(np.concatenate(blocks), images)


def test_conversion_holds_a_small_part_of_the_images(saved):
    factors = np.indices((3, 6, 10, 8, 8)).reshape(5, -1).T
    images = np.ones((len(factors), 64, 64), np.uint8)
    images[0] = 0
    source = saved(images, factors, side=32)
    tracemalloc.start()
    try:
        source.prepare()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < images.nbytes / 5
