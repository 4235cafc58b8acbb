"""Images in npz and HDF5 files."""

import pickle
import tracemalloc

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lightning_corrdis.errors import CorrdisError, CorrdisWarning


@pytest.fixture
def save(tmp_path):
    def save(suffix="npz", **arrays):
        path = tmp_path / f"mine.{suffix}"
        if suffix == "npz":
            np.savez_compressed(path, **arrays)
            return path
        with h5py.File(path, "w") as file:
            for key, array in arrays.items():
                file.create_dataset(key, data=array, compression="gzip")
        return path

    return save


FORMS = {
    "uint8": lambda p: p,
    "channels first": lambda p: p.transpose(0, 3, 1, 2),
    "Fortran order": np.asfortranarray,
    "int64": lambda p: p.astype(np.int64),
    "16 bits": lambda p: p.astype(np.uint16) * 257,
    "big-endian": lambda p: (p.astype(np.uint16) * 257).astype(">u2"),
    "12 bits": lambda p: np.rint(p / 255 * 4095).astype(np.uint16),
    "0 to 1": lambda p: (p / 255).astype(np.float16),
    "-1 to 1": lambda p: p / 127.5 - 1,
    "0.0 to 255.0": lambda p: p.astype(np.float32),
    "overshoot": lambda p: np.where(p == 255, 1.03, p / 255),
    "opaque RGBA": lambda p: np.concatenate([p, np.full_like(p[..., :1], 255)], axis=-1),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_pixels(save, opened, pixels, pictures, form):
    for suffix in ("npz", "h5"):
        assert_array_equal(pixels(opened(save(suffix, images=FORMS[form](pictures)))), pictures)


@pytest.mark.parametrize("dtype", [bool, np.uint8])
@pytest.mark.parametrize("shape", [(12, 8, 8), (12, 1, 8, 8), (12, 8, 8, 1)])
def test_zeros_and_ones_are_black_and_white(save, opened, pixels, pictures, dtype, shape):
    mask = pictures[..., :1] > 128
    assert_array_equal(pixels(opened(save(images=mask.astype(dtype).reshape(shape)))), mask * 255)


def test_the_range_is_the_whole_datasets(save, opened, pixels, pictures):
    pictures[:6] = pictures[:6] > 128
    assert_array_equal(pixels(opened(save(images=pictures))), pictures)


def test_an_unusual_range_is_stretched_with_a_warning(save, opened, pixels, pictures):
    with pytest.warns(CorrdisWarning, match="from -2 to 3.1"):
        assert_array_equal(pixels(opened(save(images=pictures / 50 - 2))), pictures)


def test_a_small_range_does_not_become_black(save, opened, pixels, pictures):
    with pytest.warns(CorrdisWarning, match="from 0 to 15"):
        assert_array_equal(pixels(opened(save(images=pictures // 17 * 1.0))), pictures // 17 * 17)


def test_shrinking_takes_means(save, opened, pixels, pictures):
    means = pictures.reshape(12, 4, 2, 4, 2, 3).mean(axis=(2, 4))
    assert abs(pixels(opened(save(images=pictures), 4)) - means).max() <= 0.5


def test_an_ambiguous_layout_needs_the_flag(save, opened, pixels, pictures):
    images = pictures[:, :3, :3]
    path = save(images=images)
    with pytest.raises(CorrdisError, match=r"--data\.layout"):
        opened(path)
    assert_array_equal(pixels(opened(path, 3, layout="channels_last")), images)
    assert_array_equal(pixels(opened(path, 3, layout="NCHW")), images.transpose(0, 2, 3, 1))
    with pytest.raises(CorrdisError, match=r"--data\.layout"):
        opened(path, layout="sideways")


def test_factors_are_classes_in_order_or_binned(save, opened):
    rng = np.random.default_rng(0)
    size, mass = rng.choice([100, -5, 20], 200), rng.exponential(size=200)
    path = save(
        images=np.zeros((200, 8, 8)),
        factors=np.stack([size, mass], axis=1),
        factor_names=np.array([b"size", b"mass"]),
    )
    source, rows = opened(path), np.arange(200)
    assert (source.space.names, source.space.sizes) == (("size", "mass"), (3, 10))
    assert_array_equal(np.array([-5, 20, 100])[source.factors(rows)[:, 0]], size)
    assert_array_equal(source.factors(mass.argsort())[:, 1], rows // 20)
    assert_array_equal(source.labels(rows).values[:, 1], mass)
    assert opened(path, continuous=["size"]).labels(rows).continuous == (True, True)


def test_no_labels(save, opened, pictures):
    source = opened(save(images=pictures))
    assert len(source.space) == 0
    assert source.factors(np.arange(3)).shape == source.labels(np.arange(3)).values.shape == (3, 0)
    with pytest.warns(CorrdisWarning, match="'factors'.*'kinds'"):
        opened(save(images=pictures, kinds=np.arange(12)))


def test_a_constant_factor_is_left_out(save, opened, pictures):
    source = opened(save(images=pictures, factors=np.array([[1, 0], [1, 1]] * 6)))
    assert "factor_0" in source.notes[0]
    assert source.space.names == ("factor_1",)


def test_labels_from_a_table(save, opened, pictures, tmp_path):
    (tmp_path / "mine.csv").write_text("kind\n" + "cat\nant\n" * 6)
    source = opened(save(images=pictures), labels="mine.csv")
    assert source.factors(np.arange(2)).tolist() == [[1], [0]]
    with pytest.raises(CorrdisError, match=r"mine.csv has 12 .* 11"):
        opened(save(images=pictures[:11]), labels="mine.csv")


def test_hdf5_text_of_variable_length(tmp_path, opened, pictures):
    with h5py.File(tmp_path / "mine.hdf5", "w") as file:
        file["images"] = pictures
        file["factors"] = [["é", "10"], ["a", "9"]] * 6
        file.attrs["factor_names"] = ["kind", "größe"]
    labels = opened(tmp_path / "mine.hdf5").labels(np.arange(12))
    assert (labels.names, labels.classes) == (("kind", "größe"), (("a", "é"), ("9", "10")))


def test_hdf5_records(tmp_path, opened, pictures):
    kinds = [("kind", h5py.string_dtype()), ("size", int)]
    with h5py.File(tmp_path / "mine.h5", "w") as file:
        file["images"], file["factors"] = pictures, np.array([("b", 1), ("a", 2)] * 6, kinds)
    assert opened(tmp_path / "mine.h5").factors(np.arange(2)).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: {"imgs": p, "masks": p}, "no array 'images'.*'imgs'"),
        (lambda p: {"images": p.ravel()}, r"shape \(2304,\)"),
        (lambda p: {"images": np.zeros((3, 8, 8, 8))}, "--data.layout"),
        (lambda p: {"images": p.astype("S3")}, "S3"),
        (lambda p: {"images": p, "factors": np.ones((11, 2))}, "'images' has 12 rows"),
        (lambda p: {"images": np.insert(p / 255, 7, np.nan, axis=0)}, "row 7 .* NaN"),
        (lambda p: {"images": p * 0}, "--data.resolution"),
    ],
)
def test_bad_files_are_named_and_leave_nothing(save, opened, pictures, tmp_path, change, message):
    with pytest.raises(CorrdisError, match=message):
        opened(save(**change(pictures))).prepare()
    assert not list(tmp_path.glob("cache/**/*.npy"))


@pytest.mark.parametrize("suffix", ["npz", "h5"])
def test_a_cut_file(save, opened, pictures, suffix):
    path = save(suffix, images=pictures)
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(CorrdisError, match=path.name):
        opened(path)


def test_pickles_are_refused(tmp_path, opened, pictures):
    np.savez(tmp_path / "mine.npz", images=pictures.astype(object))
    with pytest.raises(CorrdisError, match="pickled"):
        opened(tmp_path / "mine.npz")


def test_paths_that_are_no_source(tmp_path, opened):
    with pytest.raises(CorrdisError, match="check the path"):
        opened(tmp_path / "mine.zip")
    (tmp_path / "mine.zip").touch()
    with pytest.raises(CorrdisError, match="unpack"):
        opened(tmp_path / "mine.zip")


def test_the_cache_notices_a_changed_file(save, opened, pixels, pictures):
    pixels(opened(save(images=pictures)))
    assert_array_equal(pixels(opened(save(images=pictures[3:]))), pictures[3:])


def test_a_source_can_be_pickled(save, opened, pixels, pictures):
    source = opened(save(images=pictures, factors=np.arange(12) % 3))
    assert_array_equal(pixels(pickle.loads(pickle.dumps(source))), pictures)


@pytest.mark.parametrize("suffix", ["npz", "h5"])
def test_conversion_streams(save, opened, suffix):
    images = np.zeros((2000, 128, 128), np.uint8)
    images[::3] = 255
    path = save(suffix, images=images)
    tracemalloc.start()
    source = opened(path, 32)
    source.prepare()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < images.nbytes / 3
    assert_array_equal(source.images(np.arange(2000))[:, 0, 0, 0], images[:, 0, 0] / 255)
