"""Each label goes with its own image."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from lightning_corrdis.errors import CorrdisError, CorrdisWarning

ORDER = np.random.default_rng(1).permutation(12)
KINDS = np.array(["ant", "bee", "cat"])


def table(pattern="img{}.png", name="file"):
    return pd.DataFrame({name: [pattern.format(i) for i in ORDER], "kind": KINDS[ORDER % 3]})


@pytest.fixture
def check(opened, pixels, pictures):
    def check(folder, **flags):
        source = opened(folder, **flags)
        assert source.space.names == ("kind",)
        assert_array_equal(source.factors(np.arange(12))[:, 0], ORDER % 3)
        assert_array_equal(pixels(source), pictures[ORDER])

    return check


@pytest.mark.parametrize(
    "pattern",
    ["img{}.png", "IMG{}.PNG", "img{}", "./img{}.png", "photos/img{}.png", r"C:\me\img{}.png"],
)
def test_ways_to_name_an_image(folder, check, pattern):
    table(pattern).to_csv(folder / "mine.csv", index=False)
    check(folder)


@pytest.mark.parametrize(
    "text",
    [
        table().to_csv(),
        table().set_index("file").rename_axis(None).to_csv(),
        table(name="photo")[["kind", "photo"]].to_csv(index=False, sep=";"),
        "My photos\n\n" + table().to_csv(index=False, sep="\t"),
        "My photos,\n" + table().to_csv(index=False),
        table().assign(split=["train", "test"] * 6).to_csv(index=False),
        table().assign(mask="mask.png")[["mask", "file", "kind"]].to_csv(index=False),
    ],
    ids=["index", "unnamed", "last", "title", "padded title", "split", "masks"],
)
def test_ways_to_save_the_table(folder, check, text):
    (folder / "mine.csv").write_text(text)
    check(folder)


@pytest.mark.parametrize("pattern", ["{}", "{:03}", "{:03}.png"])
def test_an_index_is_not_taken_for_numbered_files(folder, check, pattern):
    for i in range(12):
        (folder / f"img{i}.png").rename(folder / f"{i:03}.png")
    table(pattern, "photo").to_csv(folder / "mine.csv")
    check(folder)


def test_subfolders(folder, opened, check):
    for i in range(12):
        (folder / "images" / KINDS[i % 3]).mkdir(parents=True, exist_ok=True)
        (folder / f"img{i}.png").rename(folder / "images" / KINDS[i % 3] / f"{i // 3}.png")
    frame = table().assign(file=[f"{KINDS[i % 3]}/{i // 3}.png" for i in ORDER])
    frame.to_csv(folder / "mine.csv")
    check(folder)
    frame.replace("bee/2.png", "dog/2.png").to_csv(folder / "mine.csv")
    with pytest.warns(CorrdisWarning, match=r"dog/2\.png"):
        opened(folder)
    frame.replace("bee/2.png", "2.png").to_csv(folder / "mine.csv")
    with pytest.raises(CorrdisError, match=r"images/ant/2\.png"):
        opened(folder)


def test_the_column_that_really_names_the_files_is_used(folder, check):
    urls = [f"https://example.invalid/spot{i}.png" for i in range(12)]
    table("img{}", "hash").assign(url=urls)[["url", "hash", "kind"]].to_csv(folder / "mine.csv")
    check(folder, factors=["kind"])


def test_numbers_that_merely_count_as_the_files_do_are_not_used(folder, opened):
    for i in range(12):
        (folder / f"img{i}.png").rename(folder / f"{i}.png")
    table("{}.jpg").to_csv(folder / "mine.csv")
    with pytest.raises(CorrdisError, match=r"\d\.jpg"):
        opened(folder)
    table("{}", "photo").assign(rank=ORDER[::-1]).to_csv(folder / "mine.csv")
    with pytest.raises(CorrdisError, match=r"'rank'.*'photo'"):
        opened(folder)


def test_which_table(folder, opened, check, tmp_path):
    (folder / "pairs.csv").write_text("img0.png,img1.png\n")
    assert len(opened(folder).space) == 0
    table().to_csv(folder / "a.csv")
    check(folder)
    (folder / "b.csv").write_text("x,y\n1,2\n")
    with pytest.raises(CorrdisError, match=r"'a.csv', 'b.csv'.*--data.labels"):
        opened(folder)
    check(folder, labels="a.csv")
    assert len(opened(folder, labels="none").space) == 0
    check(folder, labels=str((folder / "a.csv").rename(tmp_path / "elsewhere.csv")))
    with pytest.raises(CorrdisError, match=r"--data.labels .*'a.csv'"):
        opened(folder, labels="a.csv")


def test_images_without_a_row_follow_the_others_unlabelled(folder, opened, pixels, pictures):
    table()[:9].to_csv(folder / "mine.csv")
    source = opened(folder)
    assert_array_equal(pixels(source), pictures[[*ORDER[:9], *sorted(ORDER[9:])]])
    assert source.factors(np.arange(12))[:, 0].tolist() == [*ORDER[:9] % 3, -1, -1, -1]
    assert_array_equal(pixels(opened(folder, first_release=True)), pictures[ORDER[:9]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table("x{}.png").to_csv(), f"line 2: .*x{ORDER[0]}.png"),
        (table().to_csv() + "12,img3.png,ant\n", "line 14: .*img3.png"),
        (table().to_csv(header=False, index=False), "header"),
        (table()[["kind"]].to_csv(index=False), "'kind'.*--data.labels"),
    ],
    ids=["no image", "twice", "no header", "no names"],
)
def test_bad_tables_are_named(folder, opened, text, message):
    (folder / "mine.csv").write_text(text)
    with pytest.raises(CorrdisError, match=message):
        opened(folder)
