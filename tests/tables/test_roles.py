"""Which columns are factors, ids or the split, and which classes a factor has."""

import numpy as np
import pandas as pd
import pytest

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.tables import (
    Declared,
    as_codes,
    feature_names,
    read_codes,
    read_table,
    settle,
    split_of,
)


def settled(columns, **declared):
    return settle(read_table(columns), Declared(**declared))


def classes(cells, **declared):
    return settled({"f": np.tile(cells, 3)}, **declared).labels.classes[0]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["10", "-2", "9", "9.0"], ("-2", "9", "10")),
        (["level 10", "Level 9"], ("Level 9", "level 10")),
        ([0.1 + 0.2, 0.3, 0.5], ("0.3", "0.5")),
        (np.float32([0.1, 0.7]), ("0.1", "0.7")),
        (["1_12", "11_2"], ("1_12", "11_2")),
        (["None", "round"], ("None", "round")),
        (["heart", "heart", "HEART", "heart.", "oval"], ("heart", "oval")),
        (["café", "café", "cafe\u0301", "bar"], ("bar", "café")),
        (["a", "A"], ("A", "a")),
    ],
)
def test_classes(cells, expected):
    assert classes(cells) == expected


@pytest.mark.parametrize(
    ("values", "continuous"),
    [
        (np.arange(64) / 2, False),
        (np.arange(65) / 2, True),
        (np.arange(20, 60), False),
        (np.arange(18, 66), True),
        (np.arange(0, 600, 3), True),
        (np.arange(183), False),
        (np.setdiff1d(np.arange(1, 201), [7, 90]), False),
    ],
)
def test_the_values_alone_decide_a_factors_kind(values, continuous):
    names = ["position_x", "position_y", "age", "class", "site_id"]
    labels = settled(dict.fromkeys(names, np.tile(values, 3))).labels
    assert labels.continuous == (continuous,) * len(names)


def test_flags_overrule():
    assert classes([1, 2], continuous=["f"]) is None
    assert len(classes(np.arange(65) / 2, discrete=["f"])) == 65
    assert classes(["AA", "Aa", "aa"], discrete=["f"]) == ("AA", "Aa", "aa")
    assert classes(["1", "2", "3+"], discrete=["f"]) == ("1", "2", "3+")
    assert settled({"split": [0, 1, 2]}, factors=["split"]).labels.names == ("split",)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("remarks", ["checked"] * 90),
        ("Notes", ["blurred", "", "", "seen twice", "", ""] * 15),
        ("said", [f"sentence {i}" for i in range(90)]),
        ("step", range(90)),
        ("SampleID", range(0, 270, 3)),
        ("background", [f"/o/ocean/{i % 7}.jpg" for i in range(90)]),
    ],
)
def test_what_cannot_be_a_factor_is_left_out_with_a_note(frame, name, cells):
    file = read_codes(frame.assign(**{name: cells}))
    assert file.labels.names == ("shape", "size", "mass")
    assert any(repr(name) in note for note in file.notes)


def test_file_names_come_first_as_ids(frame):
    names = [f"{i:06}.jpg" for i in frame.index]
    assert read_codes(frame.assign(img_id=frame.index, img_filename=names)).ids == tuple(names)


def test_flags_choose_columns_by_name_and_pattern(frame):
    frame = frame.rename(columns={f"z{i}": f"mu_{i}" for i in range(3)})
    with pytest.raises(CorrdisError, match=r"--codes 'mu_\*'"):
        read_codes(frame)
    assert read_codes(frame, codes=["mu"]).code_names == ("mu_0", "mu_1", "mu_2")
    twice = pd.concat([frame, frame["size"]], axis=1)
    file = read_codes(twice, codes=["MU_*"], factors=["Mass,shape"])
    assert (file.code_names, file.labels.names) == (("mu_0", "mu_1", "mu_2"), ("mass", "shape"))


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ({"codes": ["w"]}, "--codes.*'w'.*'z0'"),
        ({"factors": ["colour"]}, "--factors.*'colour'"),
        ({"factors": ["seed"]}, "'seed'.*--factors"),
        ({"codes": ["z*"], "factors": ["z0"]}, "'z0'"),
        ({"continuous": ["shape"]}, "'shape'"),
        ({"continuous": ["size"], "discrete": ["SIZE"]}, "--continuous.*--discrete.*'size'"),
    ],
)
def test_bad_flags_are_named(frame, flags, named):
    with pytest.raises(CorrdisError, match=named):
        read_codes(frame.assign(seed=7), **flags)


def test_too_many_classes():
    with pytest.raises(CorrdisError, match=r"'f'.*1,001.*--continuous"):
        classes(np.arange(1001), factors=["f"])


def test_ids_and_splits_are_never_features(frame):
    frame = frame.assign(patient_id=frame.index // 9, set=frame.index % 3, label=frame.index % 2)
    frame = frame.assign(group=frame.index % 4)
    table = read_table(frame)
    assert feature_names(table, Declared(), False) == ["z0", "z1", "z2", "size", "mass"]
    assert feature_names(table, Declared(factors=["size"]), False)[3:] == ["mass", "label"]


@pytest.mark.parametrize(
    ("columns", "parts"),
    [
        ({"Partition": [0.0, 0.0, 1.0, 2.0]}, [0, 0, 1, 2]),
        ({"split": [0, 0, 0, 1]}, [0, 0, 0, 1]),
        ({"split_idx": ["0", "1", "2"]}, [0, 1, 2]),
        ({"train_val_test": [0, 1, 2]}, [0, 1, 2]),
        ({"scaffold_split": [0, 1, 2]}, [0, 1, 2]),
        ({"set": [0, 1, 2]}, [0, 1, 2]),
        ({"data_split": ["tr", "va", "te"]}, [0, 1, 2]),
        ({"SET": ["Train", "TRAINING", "dev", "Testing"]}, [0, 0, 1, 2]),
        ({"anything": ["train_set", "eval", "test2017"]}, [0, 1, 2]),
        ({"split": ["train", "id_val", "val", "eval"]}, [0, 1, 1, 2]),
        ({"Usage": ["Training", "held-out", "PrivateTest"]}, [0, 2, 2]),
        ({"is_training_image": [1, 1, 0]}, [0, 0, 2]),
        ({"isTest": ["no", "N", "YES"]}, [0, 0, 2]),
        ({"test_flag": [0, 0, 1]}, [0, 0, 2]),
        ({"is_valid": [False, False, True]}, [0, 0, 1]),
        ({"is_train": [1, 0, 0], "is_test": [0, 0, 1]}, [0, 1, 2]),
        ({"split": [0, 1, 2, 3]}, [0, 1, 2, 3]),
        ({"split": ["train", "extra", "test"]}, [0, 3, 2]),
        ({"fold": [0, 1, 2, 3]}, [0, 0, 0, 2]),
        ({"fold": [0, 1, 2, 3], "split": [2, 1, 0, 0]}, [2, 1, 0, 0]),
    ],
)
def test_spellings_of_the_split(columns, parts):
    file = settled(columns)
    assert (file.split.tolist(), file.labels.names) == (parts, ())


def test_factors_that_sound_like_a_split_are_factors():
    columns = {
        "vehicle": ["train", "car", "bus"],
        "dataset": ["mnist", "svhn", "mnist"],
        "is_valid": [1, 1, 0],
        "test": [17, 80, 17],
        "covid_test": [0, 1, 0],
        "hair_split": ["left", "right", "left"],
        "language": ["tr", "te", "tr"],
        "condition": ["baseline_eval", "after_training", "baseline_eval"],
        "object": ["a red train", "a test tube", "a red train"],
    }
    file = settled(columns)
    assert (file.split, file.labels.names) == (None, tuple(columns))


@pytest.mark.parametrize(
    ("columns", "named"),
    [
        ({"split": [1, 1, 1, 0]}, "'split'"),
        ({"split": [1, 2, 3, 1]}, "row 2.*'3'"),
        ({"split": [0, -1, 2]}, "row 1.*'-1'"),
        ({"split": [0, 1, 2, 3, 4]}, "'4'"),
        ({"set": [0, 0, 1]}, "'set'.*--discrete"),
        ({"split": [True, False]}, "'True'"),
        ({"split": [0, np.nan, 2]}, "row 1"),
        ({"split": ["train", "spare"]}, "'spare'"),
        ({"split": [0, 2], "is_train": [0, 1]}, "'is_train'.*'split'"),
    ],
)
def test_a_doubtful_split_is_refused(columns, named):
    with pytest.raises(CorrdisError, match=named):
        settled(columns)


def test_the_default_split_keeps_copies_together():
    codes = np.random.default_rng(0).normal(size=(30, 2))
    tested = split_of(as_codes(np.tile(codes, (2, 1))), seed=3) == 2
    assert tested[:30].tolist() == tested[30:].tolist()
    assert tested.sum() == 20


@pytest.mark.parametrize("seed", range(4))
def test_the_default_split_has_its_own_stream_and_every_class_on_both_sides(seed):
    common = np.random.default_rng(seed).permutation(np.repeat([0, 1, 2], 200))
    rare = np.r_[np.arange(40) // 2, np.full(560, 20)]
    file = as_codes(np.random.default_rng(1).normal(size=(600, 2)), np.c_[common, rare])
    tested = split_of(file, seed) == 2
    assert np.bincount(common[tested]).min() > 45
    assert {*rare[tested]} == {*rare[~tested]} == {*rare}
