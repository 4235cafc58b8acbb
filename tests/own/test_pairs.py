"""A user's list of image pairs."""

import numpy as np
import pytest

from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.sources.own import read_pairs


@pytest.fixture
def pairs(tmp_path, folder, opened):
    def pairs(text, source=folder):
        (tmp_path / "pairs.csv").write_text(text)
        return read_pairs(tmp_path / "pairs.csv", opened(source)).tolist()

    return pairs


@pytest.mark.parametrize(
    "text",
    [
        "img2.png,img10.png\nimg0.png,img1.png\n",
        "first,second\nimg2.png,img10.png\nimg0.png,img1.png\n",
        "img2 img10\nimg0 img1\n",
        "My pairs\n\nA;B;changed\nIMG2.png;img10.png;size\n;;\nimg0.png;img1.png;hue\n",
        "0,1\nimg2.png,img10.png\nimg0.png,img1.png\n",
        ",0,1\n0,2,10\n1,0,1\n",
        "pair,a,b\n1,2,10\n2,0,1\n",
        "2,10\n0,1\n",
        "a\tb\n2\t10\n0\t1\n",
        "2.0e+00 1.0e+01\n0.0e+00 1.0e+00\n",
    ],
)
def test_ways_to_list_pairs(pairs, text):
    assert pairs(text) == [[2, 10], [0, 1]]


def test_file_names_with_spaces(pairs, folder):
    for i in range(12):
        (folder / f"img{i}.png").rename(folder / f"img ({i}).png")
    rows = "img (1).png,img (2).png\n" * 5
    assert pairs(f"My twelve photos\nMade in May\na,b\n{rows}") == [[1, 2]] * 5


def test_one_pair_and_repeated_pairs(pairs):
    assert pairs("img2.png,img3.png") == [[2, 3]]
    assert pairs("2,3\n2,3\n") == [[2, 3], [2, 3]]


def test_rows_are_the_label_tables(pairs, folder):
    (folder / "labels.csv").write_text("file\n" + "".join(f"img{11 - i}.png\n" for i in range(12)))
    assert pairs("img11.png,img0.png") == [[0, 11]]


def test_images_in_an_array_go_by_row(pairs, tmp_path, pictures):
    np.savez(tmp_path / "mine.npz", images=pictures)
    assert pairs("3,4", tmp_path / "mine.npz") == [[3, 4]]
    with pytest.raises(CorrdisError, match=r"'img0.png'.*row numbers from 0 to 11"):
        pairs("img0.png,img1.png", tmp_path / "mine.npz")


def test_numbers_that_may_be_names(pairs, folder):
    for i in range(12):
        (folder / f"img{i}.png").rename(folder / f"{i + 1:02}.png")
    with pytest.raises(CorrdisError, match="row_a,row_b"):
        pairs("1,2")
    assert pairs("row_a,row_b\n1,2") == [[1, 2]]
    assert pairs("01,02") == pairs("01.png,02.png") == [[0, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("img0.png,img1.png\nimg2.png,img99.png", "line 2: .*'img99.png'"),
        ("img98.png,img99.png\nimg0.png,img1.png", "line 1: .*'img98.png'"),
        ("1,2\n3,12", "line 2: .*'12'.*from 0 to 11"),
        ("1,2\n-1,3", "line 2: .*'-1'"),
        ("1,2\n3,\n4,5", "line 2"),
        ("4,2,3\n4,5,6", "--data.image_pairs"),
    ],
)
def test_bad_lists_are_named(pairs, text, message):
    with pytest.raises(CorrdisError, match=message):
        pairs(text)


def test_an_image_paired_with_itself(pairs):
    with pytest.warns(CorrdisWarning, match="line 2"):
        pairs("1,2\n3,3")
