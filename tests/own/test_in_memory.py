"""Vectors, arrays in memory and torch Datasets as sources."""

import random

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_array_equal
from PIL import Image
from torch.utils.data import Dataset, Subset, TensorDataset

from lightning_corrdis.datamodules import CorrelatedDataModule
from lightning_corrdis.errors import CorrdisError, CorrdisWarning

VECTORS = np.random.default_rng(0).normal(1000, 0.01, (40, 5)).astype(np.float32)
KIND, ROWS = np.arange(40) % 3, np.arange(40)
FRAME = pd.DataFrame(VECTORS.astype(float), columns=list("abcde")).assign(kind=KIND)


@pytest.mark.parametrize("form", ["npz", "npy", "csv", "parquet", "frame", "dict", "array"])
def test_vectors_keep_every_digit(tmp_path, opened, form):
    np.savez(tmp_path / "a.npz", vectors=VECTORS, factors=KIND)
    np.save(tmp_path / "X.npy", VECTORS), np.save(tmp_path / "y.npy", KIND)
    FRAME.to_csv(tmp_path / "a.csv"), FRAME.to_parquet(tmp_path / "a.parquet")
    data, options = {
        "npz": (tmp_path / "a.npz", {}),
        "npy": (tmp_path / "X.npy", {}),
        "csv": (tmp_path / "a.csv", {"factors": ["kind"]}),
        "parquet": (tmp_path / "a.parquet", {"factors": ["kind"]}),
        "frame": (FRAME.assign(kind=np.array(list("xyz"))[KIND]), {}),
        "dict": ({"x": torch.from_numpy(VECTORS), "factors": {"kind": KIND}}, {}),
        "array": (VECTORS, {"labels": KIND}),
    }[form]
    source = opened(data, **options)
    source.prepare()
    assert source.shape == (5,)
    assert_array_equal(source.images(ROWS), VECTORS)
    assert_array_equal(source.factors(ROWS), KIND[:, None])


def test_a_gap_among_the_features_is_named(opened):
    with pytest.raises(CorrdisError, match=r"row 3 .*column 'b'"):
        opened(FRAME.assign(b=FRAME["b"].where(FRAME.index != 3)))


def test_ids_and_splits_are_no_features(opened):
    source = opened(FRAME.assign(patient_id=ROWS // 4, set=ROWS % 3), factors=["kind"])
    assert source.feature_names == tuple("abcde")
    assert_array_equal(source.split, ROWS % 3)


def test_the_bundled_table(opened):
    source = opened("breast_cancer")
    assert (len(source), source.shape) == (569, (29,))
    assert np.bincount(source.factors(np.arange(569))[:, 0]).tolist() == [357, 212]


class Items(Dataset):
    def __init__(self, make, count=12):
        self.make, self.count = make, count

    def __len__(self):
        return self.count

    def __getitem__(self, row):
        return self.make(row)


def as_tensor(picture):
    return torch.from_numpy(picture).permute(2, 0, 1)


@pytest.mark.parametrize(
    "item",
    [
        lambda picture, kind: (as_tensor(picture) / 255, kind),
        lambda picture, kind: (as_tensor(picture), torch.tensor([kind])),
        lambda picture, kind: (Image.fromarray(picture), {"kind": "abc"[kind]}),
        lambda picture, kind: {"image": picture, "kind": np.int64(kind), "mask": picture},
    ],
)
def test_items_of_any_usual_form(opened, pixels, pictures, item):
    source = opened(Items(lambda row: item(pictures[row], row % 3)))
    assert_array_equal(pixels(source), pictures)
    assert_array_equal(source.factors(ROWS[:12]), KIND[:12, None])
    assert_array_equal([picture for _, picture in source.originals()], pictures)


def test_a_dataset_for_each_part(opened):
    parts = torch.from_numpy(VECTORS).split([25, 10, 5])
    source = opened(dict(zip(["train", "test", "val"], map(TensorDataset, parts), strict=True)))
    assert source.split.tolist() == [0] * 25 + [2] * 10 + [1] * 5
    assert_array_equal(source.images(ROWS), VECTORS)


def test_random_transforms_are_a_function_of_the_step():
    def noisy(row):
        return torch.tensor([row, torch.rand(()), np.random.rand(), random.random()])  # noqa: NPY002

    data, again = (CorrelatedDataModule(Items(noisy, 40), batch_size=200) for _ in range(2))
    state, batch = torch.get_rng_state(), data.batch(3).images
    assert torch.equal(state, torch.get_rng_state())
    assert torch.equal(batch, torch.cat([again.batch(3, rank, 2).images for rank in range(2)]))
    assert [len(column.unique()) for column in batch.T[1:]] == [200] * 3
    assert not np.isin(batch[:, 1], data.batch(4).images[:, 1]).any()


def test_a_generator_of_its_own_is_named(opened):
    rng = np.random.default_rng(0)
    with pytest.warns(CorrdisWarning, match="resumed run"):
        opened(Items(lambda _: rng.random(3)))


def test_a_class_path(tmp_path, opened, monkeypatch):
    text = "import numpy\ndef rows(): return numpy.eye(9)\ndef needs(root): pass\n"
    (tmp_path / "my_rows.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    assert opened("my_rows.rows").shape == (9,)
    for name, message in ("needs", "needs arguments"), ("other", "cannot import"), ("npz", "path"):
        with pytest.raises(CorrdisError, match=message):
            opened(f"my_rows.{name}")


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        (Dataset(), "no length"),
        (Items(lambda row: torch.ones(row + 1)), "item 0 .* shape"),
        (Items(lambda row: {"pixels": row}), "call its input image"),
        ({"a": Items(lambda _: torch.ones(2))}, "call them train"),
    ],
)
def test_bad_datasets_are_named(opened, dataset, message):
    with pytest.raises(CorrdisError, match=message):
        opened(dataset)


class Listed(list, Dataset):
    factor_names = ("shape", "size")


@pytest.mark.parametrize("label", [lambda a, b: {"size": b, "shape": a}, lambda a, b: (a, b)])
def test_labels_keep_their_names_in_a_subset(opened, label):
    items = Listed((VECTORS[row], label(row % 2, row % 5)) for row in range(40))
    space = opened(Subset(items, range(30))).space
    assert (space.names, space.sizes) == (("shape", "size"), (2, 5))


def test_a_dataset_with_a_few_labels_keeps_them(opened):
    items = Listed(
        (VECTORS[row], (row % 2, row % 3) if 3 < row < 12 else None) for row in range(40)
    )
    assert np.isfinite(opened(Subset(items, range(40))).labels(ROWS).values).sum() == 16


def test_a_feature_that_32_bits_would_round_is_named(opened):
    with pytest.warns(CorrdisWarning, match="feature 1 .* subtract its mean"):
        opened(np.c_[ROWS, 1.7e9 + ROWS, np.full(40, 0.1)]).prepare()
