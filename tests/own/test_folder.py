"""Image files in a folder: formats, damage and the cache."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from lightning_corrdis.errors import CorrdisError


@pytest.fixture
def saved(tmp_path):
    def saved(images, suffix=".png", **options):
        (tmp_path / "set").mkdir(exist_ok=True)
        for i, image in enumerate(images):
            image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
            image.save(tmp_path / "set" / f"{i}{suffix}", **options)
        return tmp_path / "set"

    return saved


def test_without_a_table_images_come_in_natural_order(folder, opened, pixels, pictures):
    (folder / "._img0.png").write_bytes(b"resource fork")
    (folder / "README.txt").write_text("Twelve pictures")
    (folder / "loop").symlink_to(folder)
    source = opened(folder)
    assert len(source.space) == 0
    assert_array_equal(pixels(pickle.loads(pickle.dumps(source))), pictures)


@pytest.mark.parametrize(
    ("suffix", "change"),
    [
        (".PNG", lambda grey: grey),
        (".bmp", lambda grey: grey),
        (".gif", lambda grey: grey),
        (".pgm", lambda grey: grey),
        (".png", lambda grey: Image.fromarray(grey).convert("LA")),
        (".png", lambda grey: grey.astype(np.uint16) * 257),
        (".tif", lambda grey: np.rint(grey / 255 * 4095).astype(np.uint16)),
        (".tiff", lambda grey: (grey / 255).astype(np.float32)),
    ],
)
def test_grey_formats(saved, opened, pixels, pictures, suffix, change):
    source = opened(saved(map(change, pictures[..., 0]), suffix))
    assert_array_equal(pixels(source), pictures[..., :1])


@pytest.mark.parametrize("dtype", [bool, np.uint8])
def test_zeros_and_ones_are_black_and_white(saved, opened, pixels, pictures, dtype):
    masks = pictures[..., 0] > 128
    assert_array_equal(pixels(opened(saved(masks.astype(dtype))))[..., 0], masks * 255)


def test_sizes_and_modes_may_be_mixed(saved, opened, pixels):
    images = [
        Image.new("L", (5, 9), 40),
        Image.new("RGB", (300, 170), (10, 20, 30)),
        Image.new("RGBA", (8, 8), (255, 0, 0, 51)),
        Image.new("RGB", (16, 16), (0, 0, 255)).quantize(2),
    ]
    colours = np.array([[40, 40, 40], [10, 20, 30], [255, 204, 204], [0, 0, 255]])
    assert (pixels(opened(saved(images))) == colours[:, None, None]).all()


@pytest.mark.parametrize(
    ("suffix", "orientation", "turns"),
    [(".jpg", 6, 1), (".jpg", 3, 2), (".png", 8, 3), (".tif", 6, 1)],
)
def test_photographs_are_turned_upright(saved, opened, pixels, suffix, orientation, turns):
    upright = np.zeros((2, 256, 128), np.uint8)
    upright[0, :128, :64] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    source = opened(saved(np.rot90(upright, turns, axes=(1, 2)), suffix, exif=exif), 2)
    assert abs(pixels(source)[0, ..., 0] - [[255, 0], [0, 0]]).max() < 8


def test_files_that_are_no_images_are_named_on_opening(folder, opened):
    (folder / "img3.png").write_text("<html>")
    (folder / "img5.heic").touch()
    with pytest.raises(CorrdisError, match=r"img3\.png.*img5\.heic"):
        opened(folder)


def test_a_cut_image_is_named_and_leaves_no_conversion(folder, opened, tmp_path):
    (folder / "img7.png").write_bytes((folder / "img7.png").read_bytes()[:100])
    with pytest.raises(CorrdisError, match=r"img7\.png"):
        opened(folder).prepare()
    assert not list(tmp_path.glob("cache/**/*.npy"))


def test_a_dead_link_is_named(folder, opened):
    (folder / "gone.png").symlink_to(folder / "nowhere")
    with pytest.raises(CorrdisError, match=r"gone\.png"):
        opened(folder)


def test_an_empty_folder(tmp_path, opened):
    with pytest.raises(CorrdisError, match=tmp_path.name):
        opened(tmp_path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_the_limit_of_pixels(folder, opened):
    (folder / "vast.pbm").write_bytes(b"P4 13000 13000 ")
    with pytest.raises(CorrdisError, match=r"vast\.pbm.*150,000,000"):
        opened(folder)


def test_a_picture_that_dims_the_others_is_named(saved, opened, pictures):
    scans = pictures[..., 0].astype(np.uint16) * 16
    scans[7, 0, 0] = 65535
    folder = saved(scans, ".tif")
    with pytest.raises(CorrdisError, match=r"7\.tif"):
        opened(folder)
    assert opened(folder, legacy_columns=True).levels["deep"] == (0, 65535)
    for others in scans / 4095, (scans > 2000).astype(np.uint8):
        with pytest.raises(CorrdisError, match="row 7"):
            opened(np.where(scans == 65535, 255, others)).prepare()


def test_the_cache_is_used_until_an_image_changes(folder, opened, pixels, pictures, monkeypatch):
    pixels(opened(folder))
    with monkeypatch.context() as patch:
        patch.delattr(Image, "open")
        (folder / "labels.csv").write_text(
            "file,kind\n" + "".join(f"img{i}.png,{i % 2}\n" for i in range(12))
        )
        assert_array_equal(pixels(opened(folder)), pictures)
    pictures[4] = 9
    Image.fromarray(pictures[4]).save(folder / "img4.png")
    assert_array_equal(pixels(opened(folder)), pictures)
