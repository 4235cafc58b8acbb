"""Folders as the field's datasets lay them out. Each image's grey level is its number."""

import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from lightning_corrdis.errors import CorrdisError, CorrdisWarning

COUNT = 12
Y, PLACE, SPLIT = np.arange(COUNT) % 2, np.arange(COUNT) // 2 % 2, np.repeat([0, 1, 2], [6, 2, 4])
PARTS = np.array(["train", "valid", "test"])[SPLIT]
NAMES = np.array([f"{i + 1:06}.png" for i in range(COUNT)])
TABLE = pd.DataFrame({"file_name": NAMES, "y": Y, "place": PLACE})


def draw(folder, paths):
    for number, path in enumerate(paths):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (6, 4), 10 + number).save(folder / path)


def waterbirds(folder):
    paths = [f"00{y}.Gull/{name}" for y, name in zip(Y, NAMES, strict=True)]
    draw(folder, paths)
    table = TABLE.drop(columns="file_name").assign(img_filename=paths, split=SPLIT)
    table.assign(place_filename="/o/ocean/1.jpg").to_csv(
        folder / "metadata.csv", index_label="img_id"
    )


def celeba(folder):
    draw(folder, [f"Img/img_align_celeba/{name}" for name in NAMES])
    draw(folder, [f"Img/img_celeba/{name}" for name in NAMES[::-1]])
    rows = (f"{n} {2 * y - 1:2} {2 * p - 1:2}\r\n" for n, y, p in TABLE.to_numpy())
    for name, text in {
        "Anno/list_attr_celeba.txt": f"{COUNT}\r\ny place \r\n" + "".join(rows),
        "Eval/list_eval_partition.txt": "".join(map("{} {}\r\n".format, NAMES, SPLIT)),
    }.items():
        (folder / name).parent.mkdir()
        (folder / name).write_bytes(text.encode())


def celeba_from_within(folder):
    celeba(folder)
    return folder / "Img" / "img_align_celeba"


def celeba_as_csv(folder):
    draw(folder, [f"img_align_celeba/img_align_celeba/{name}" for name in NAMES])
    TABLE.to_csv(folder / "list_attr_celeba.csv", index=False)
    parts = pd.DataFrame({"image_id": NAMES, "partition": SPLIT})
    parts[::-1].to_csv(folder / "list_eval_partition.csv", index=False)
    TABLE[["file_name"]].assign(x=3).to_csv(folder / "list_bbox_celeba.csv", index=False)


def table_for_each_part(write):
    def layout(folder):
        """Every part numbers its files from 0, so a name means nothing outside its folder."""
        table = TABLE.assign(file_name=[f"{i}.png" for i in TABLE.groupby(PARTS).cumcount()])
        draw(folder, PARTS + "/" + table["file_name"])
        for part, rows in table.groupby(PARTS):
            write(rows.reset_index(drop=True), folder / part)

    return layout


LAYOUTS = {
    "waterbirds": waterbirds,
    "celeba": celeba,
    "celeba from within": celeba_from_within,
    "celeba as csv": celeba_as_csv,
    "hub csv": table_for_each_part(lambda t, at: t.to_csv(at / "metadata.csv", index=False)),
    "hub parquet": table_for_each_part(lambda t, at: t.to_parquet(at / "metadata.parquet")),
    "hub lines": table_for_each_part(
        lambda t, at: t.to_json(at / "metadata.jsonl", orient="records", lines=True)
    ),
    "train.csv": table_for_each_part(lambda t, at: t.to_csv(f"{at}.csv", index=False)),
}


def numbers(source):
    return np.array([picture[0, 0, 0] - 10 for _, picture in source.originals()])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_labels_and_parts_go_with_their_images(tmp_path, opened, layout):
    path = LAYOUTS[layout](tmp_path / "set") or tmp_path / "set"
    source = opened(path)
    order = numbers(source)
    assert sorted(order) == list(range(COUNT))
    assert source.space.names == ("y", "place")
    assert_array_equal(source.factors(np.arange(COUNT)), np.c_[Y, PLACE][order])
    assert_array_equal(source.split, SPLIT[order])
    bare = opened(path, labels="none")
    assert not bare.space
    assert_array_equal(bare.split, SPLIT[numbers(bare)])


def test_some_of_celeba(tmp_path, opened):
    celeba(tmp_path / "set")
    for name in NAMES[::3]:
        (tmp_path / "set/Img/img_align_celeba" / name).unlink()
    with pytest.warns(CorrdisWarning, match="000001.png"):
        source = opened(tmp_path / "set", factors=["place"])
    assert_array_equal(source.factors(np.arange(8))[:, 0], PLACE[numbers(source)])
    assert_array_equal(source.split, SPLIT[numbers(source)])


@pytest.mark.parametrize(
    "pattern",
    ["{0}/{1}/{2}", "{1}/{0}/{2}", "data/{0}2017/{1}/images/{2}", "seg_{0}/{1}/{2}", "{1}/{0}_{2}"],
)
def test_folders_give_the_class_and_the_part(tmp_path, opened, pattern):
    draw(tmp_path / "set", map(pattern.format, PARTS, np.array(["bus", "train"])[Y], NAMES))
    source = opened(tmp_path / "set")
    labels = source.labels(np.arange(COUNT))
    assert (labels.names, labels.classes) == (("class",), (("bus", "train"),))
    assert_array_equal(labels.values[:, 0], Y[numbers(source)])
    assert_array_equal(source.split, SPLIT[numbers(source)])


@pytest.mark.parametrize("pattern", ["{}/{}", "{0}/photo of a {0} {1}"])
def test_a_class_called_test_tube_is_no_split(tmp_path, opened, pattern):
    draw(tmp_path / "set", map(pattern.format, ["cat", "test tube", "train"] * 4, NAMES))
    source = opened(tmp_path / "set")
    assert source.split is None
    assert_array_equal(source.factors(np.arange(COUNT))[:, 0], numbers(source) % 3)


def test_folders_that_may_be_classes_or_parts_need_a_flag(tmp_path, opened):
    draw(tmp_path / "set", map("{}/{}".format, ["test_hard", "train"] * 6, NAMES))
    with pytest.raises(CorrdisError, match=r"--data\.factors.*--data\.labels"):
        opened(tmp_path / "set")
    classes, parts = (
        opened(tmp_path / "set", factors=["class"]),
        opened(tmp_path / "set", labels="none"),
    )
    assert (classes.split, classes.space.sizes) == (None, (2,))
    assert_array_equal(parts.split, 2 - 2 * Y[numbers(parts)])


def test_folds_do_not_overrule_the_folders_but_a_declared_split_does(tmp_path, opened):
    draw(tmp_path / "set", map("{}/{}".format, PARTS, NAMES))
    TABLE.assign(fold=np.arange(COUNT) % 3).to_csv(tmp_path / "set/labels.csv")
    assert_array_equal(opened(tmp_path / "set").split, SPLIT)
    TABLE.assign(split=SPLIT[::-1]).to_csv(tmp_path / "set/labels.csv")
    with pytest.raises(CorrdisError, match=NAMES[6]):
        opened(tmp_path / "set")
    assert_array_equal(opened(tmp_path / "set", ignore=["split"]).split, SPLIT)
    assert_array_equal(opened(tmp_path / "set", labels="labels.csv").split, SPLIT[::-1])
    assert_array_equal(opened(tmp_path / "set", legacy_columns=True).split, SPLIT[::-1])


@pytest.mark.parametrize("name", ["repairs.csv", "shoe_pairs.csv", "readme_labels.csv"])
def test_no_picture_or_table_vanishes_for_its_name(tmp_path, opened, name):
    files = [f"{i}-sheet.png" for i in range(COUNT)]
    draw(tmp_path / "set", files)
    TABLE.assign(file_name=files).to_csv(tmp_path / "set" / name)
    assert_array_equal(opened(tmp_path / "set").factors(np.arange(COUNT)), np.c_[Y, PLACE])


def test_a_table_that_is_not_used_is_named(tmp_path, opened):
    celeba_as_csv(tmp_path / "set")
    assert "list_bbox_celeba.csv" in opened(tmp_path / "set").notes[-1]
    draw(tmp_path / "other", NAMES)
    (tmp_path / "other/notes").mkdir()
    TABLE.to_csv(tmp_path / "other/notes/mine.csv")
    assert "notes/mine.csv" in opened(tmp_path / "other").notes[-1]


def test_masks_are_no_unlabelled_images(tmp_path, opened):
    draw(tmp_path / "set", [*NAMES, *("masks/m" + NAMES)])
    TABLE.assign(mask="masks/m" + NAMES).to_csv(tmp_path / "set/labels.csv")
    assert len(opened(tmp_path / "set")) == COUNT


def test_originals_have_their_own_size_and_names(tmp_path, opened):
    draw(tmp_path / "set", NAMES)
    found = [(name, picture.shape) for name, picture in opened(tmp_path / "set").originals()]
    assert found == [(name, (4, 6, 1)) for name in NAMES]
    assert not list(tmp_path.glob("cache/**/*.npy"))


def test_crop_keeps_the_centre(tmp_path, opened, pixels, pictures, folder):
    assert_array_equal(pixels(opened(folder, [4, 8], framing="crop")), pictures[:, 2:6])
    means = pictures.reshape(12, 4, 2, 8, 3).mean(axis=2)
    assert abs(pixels(opened(folder, [4, 8])) - means).max() <= 0.5


def test_the_fingerprint_follows_the_content_alone(tmp_path, opened):
    waterbirds(tmp_path / "set")
    seen = [opened(tmp_path / "set").fingerprint]
    moved = shutil.copytree(tmp_path / "set", tmp_path / "moved", copy_function=shutil.copy)
    assert opened(moved, 4).fingerprint == seen[0]
    Image.new("L", (6, 4), 200).save(moved / "000.Gull" / NAMES[0])
    seen.append(opened(moved).fingerprint)
    for column in ("y", "split"):
        table = pd.read_csv(moved / "metadata.csv")
        table.loc[0, column] = 1
        table.to_csv(moved / "metadata.csv", index=False)
        seen.append(opened(moved).fingerprint)
    assert len(set(seen)) == 4


def test_a_parts_only_folder_is_no_class_where_the_training_classes_are_others(tmp_path, opened):
    folders = ["train/n01/images"] * 3 + ["train/n02/images"] * 3 + ["test/images"] * 6
    draw(tmp_path, [f"{folder}/{name}" for folder, name in zip(folders, NAMES, strict=True)])
    source = opened(tmp_path)
    labels = source.labels(np.arange(COUNT))
    assert labels.classes == (("n01", "n02"),)
    assert_array_equal(np.isnan(labels.values[:, 0]), source.split == 2)
