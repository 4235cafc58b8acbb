"""A split reads the same in any usual spelling, or is refused where it is ambiguous."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_corrdis.factors.splits import SplitError, marks_split, read_split, split_by_lot


@pytest.mark.parametrize(
    ("columns", "parts"),
    [
        ({"split": [0, 0, 1, 2]}, [0, 0, 1, 2]),
        ({"Partition": [0.0, 0.0, 1.0, 2.0]}, [0, 0, 1, 2]),
        ({"data_split": ["0", "0", "1", "2"]}, [0, 0, 1, 2]),
        ({"split": [0, 0, 0, 1]}, [0, 0, 0, 1]),
        ({"SET": ["Train", "TRAINING", "dev", "Testing"]}, [0, 0, 1, 2]),
        ({"anything": ["train", "train", "eval", "test"]}, [0, 0, 1, 2]),
        ({"split": ["train", "train", "val", "eval"]}, [0, 0, 1, 2]),
        ({"split": ["train", "id_val", "val", "id_test"]}, [0, 1, 1, 2]),
        ({"Usage": ["Training", "Training", "held-out", "PrivateTest"]}, [0, 0, 2, 2]),
        ({"is_train": [True, True, True, False]}, [0, 0, 0, 2]),
        ({"is_training_image": [1, 1, 0, 0]}, [0, 0, 2, 2]),
        ({"isTest": ["no", "No", "N", "YES"]}, [0, 0, 0, 2]),
        ({"is_valid": [False, False, False, True]}, [0, 0, 0, 1]),
        ({"is_train": [1, 1, 0, 0], "is_test": [0, 0, 0, 1]}, [0, 0, 1, 2]),
        ({"fold": [0, 1, 2, 3]}, [0, 0, 0, 2]),
        ({"fold": [0, 1, 2, 3], "split": [2, 1, 0, 0]}, [2, 1, 0, 0]),
    ],
)
def test_spellings(columns, parts):
    columns = {name: np.array(cells) for name, cells in columns.items()}
    assert all(marks_split(name, cells) for name, cells in columns.items())
    assert read_split(columns).parts.tolist() == parts


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("vehicle", ["train", "car", "bus"]),
        ("set", [0, 1, 2]),
        ("dataset", ["mnist", "svhn"]),
        ("is_valid", [1, 1, 0]),
        ("test", [17, 80]),
        ("hair_split", ["left", "right"]),
    ],
)
def test_factors_are_not_taken_for_a_split(name, cells):
    assert not marks_split(name, np.array(cells))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"split": [1, 1, 1, 0]}, "either may mean training"),
        ({"split": [1, 2, 3, 1]}, "holds '3'"),
        ({"split": [True, False]}, "holds 'True'"),
        ({"split": [0, np.nan, 2]}, "is empty"),
        ({"split": ["train", "spare"]}, "holds 'spare'"),
        ({"split": [0, 2], "is_train": [0, 1]}, "disagrees"),
    ],
)
def test_ambiguity_is_refused(columns, message):
    with pytest.raises(SplitError, match=message):
        read_split({name: np.array(cells) for name, cells in columns.items()})


@given(st.integers(0, 1000), st.integers(200, 400))
def test_a_rows_part_depends_on_no_other_row(seed, kept):
    rng = np.random.default_rng(seed)
    lot, rows = rng.random(400), rng.permutation(400)[:kept]
    assert (split_by_lot(lot[rows], 0.2, 0.1) == split_by_lot(lot, 0.2, 0.1)[rows]).all()


@pytest.mark.parametrize(
    ("name", "cells", "parts"),
    [
        ("split_idx", [0, 1, 2], [0, 1, 2]),
        ("train_val_test", [0, 1, 2], [0, 1, 2]),
        ("test_flag", [0, 0, 1], [0, 0, 2]),
        ("data_split", ["tr", "va", "te"], [0, 1, 2]),
        ("origin", ["train_set", "id_val", "test2017"], [0, 1, 2]),
        ("language", ["tr", "te", "tr"], None),
        ("condition", ["baseline_eval", "after_training"], None),
        ("caption", ["a red train", "a test tube"], None),
    ],
)
def test_a_split_is_told_from_a_factor_that_sounds_like_one(name, cells, parts):
    found = marks_split(name, cells := np.array(cells))
    assert (read_split({name: cells}).parts.tolist() if found else None) == parts
