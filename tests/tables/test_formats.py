"""Codes read the same from every format and from memory, with their split."""

import csv
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.tables import as_codes, given_codes, read_codes, write_codes

CODES, FACTORS = ["z0", "z1", "z2"], ["shape", "size", "mass"]
SPLIT = np.repeat([0, 1, 2], [50, 10, 30])


def parquet(frame, folder):
    frame.astype({"shape": "category"}).to_parquet(folder / "a.parquet")
    return read_codes(folder / "a.parquet")


def parquet_of_lists(frame, folder):
    listed = frame.drop(columns=CODES).assign(embedding=frame[CODES].to_numpy().tolist())
    return parquet(listed.assign(picture=[{"bytes": b"PNG"}] * 90), folder)


def json_lines(frame, folder):
    frame.to_json(folder / "a.jsonl", orient="records", lines=True, double_precision=15)
    return read_codes(folder / "a.jsonl")


def npy_files(frame, folder):
    np.save(folder / "run_codes.npy", frame[CODES])
    np.save(folder / "run_labels.npy", frame[FACTORS].to_numpy(str))
    np.save(folder / "factor_names.npy", FACTORS)
    np.save(folder / "split.npy", frame["split"])
    return read_codes(folder / "run_codes.npy")


def npy_and_table(frame, folder):
    np.save(folder / "a.npy", frame[CODES])
    frame.drop(columns=CODES).to_csv(folder / "b.csv")
    return read_codes(folder / "a.npy", factors=[str(folder / "b.csv")])


def hdf5(frame, folder):
    with h5py.File(folder / "a.h5", "w") as file:
        file["codes"], file["factors"] = frame[CODES], frame[[*FACTORS, "split"]].map(str).values
        file.attrs["factor_names"] = [*FACTORS, "split"]
    return read_codes(folder / "a.h5")


def data_frame(frame, _):
    return read_codes(frame)


def tensor_and_frame(frame, _):
    codes = torch.tensor(frame[CODES].to_numpy(), requires_grad=True)
    return as_codes(codes, frame[FACTORS], split=np.array(["train", "val", "test"])[SPLIT])


def written_npz(frame, folder):
    write_codes(folder / "a.npz", read_codes(frame))
    return read_codes(folder / "a.npz")


def written_csv(frame, folder):
    write_codes(folder / "a.csv", read_codes(frame))
    return read_codes(folder / "a.csv")


FILES = [parquet, parquet_of_lists, json_lines, npy_files, npy_and_table, hdf5]


@pytest.mark.parametrize("way", [*FILES, data_frame, tensor_and_frame, written_npz, written_csv])
def test_every_way_gives_the_same(frame, tmp_path, way):
    frame.loc[4, "shape"] = None
    file = way(frame.assign(split=SPLIT).fillna({"shape": ""} if way is hdf5 else {}), tmp_path)
    assert_allclose(file.codes, frame[CODES], atol=1e-12)
    assert file.labels.names == tuple(FACTORS)
    assert file.labels.classes == (("café, oval", "heart", "square"), ("2", "10", "1500"), None)
    assert np.argwhere(np.isnan(file.labels.values)).tolist() == [[4, 0]]
    assert_allclose(file.labels.values[:, 2], frame["mass"])
    assert_array_equal(file.split, SPLIT)
    assert_array_equal(file.is_test, SPLIT == 2)


def test_the_split_and_is_test_follow_each_other(frame):
    file = read_codes(frame.assign(split=SPLIT))
    assert_array_equal(replace(file, codes=file.codes * 2).split, SPLIT)
    assert_array_equal(replace(file, is_test=SPLIT == 1).split, 2 * (SPLIT == 1))
    assert_array_equal(replace(file, split=SPLIT[::-1]).is_test, SPLIT[::-1] == 2)
    assert replace(file, split=None).is_test is None


@pytest.mark.parametrize("suffix", [".npz", ".csv"])
def test_validation_rows_stand_in_for_absent_test_rows(frame, tmp_path, suffix):
    write_codes(tmp_path / f"a{suffix}", read_codes(frame.assign(split=SPLIT.clip(max=1))))
    file = read_codes(tmp_path / f"a{suffix}")
    assert_array_equal(file.split, SPLIT.clip(max=1))
    assert_array_equal(file.is_test, SPLIT > 0)


def test_labels_from_a_table_are_matched_by_id(frame, save_npz, save):
    frame = frame[:40].assign(filename=[f"{row}.jpg" for row in range(40)])
    labels = save(frame[["filename", "mass"]].sort_values("filename"))
    file = read_codes(save_npz(ids=frame["filename"].to_numpy(str)), factors=[labels])
    assert_allclose(file.labels.values[:, 0], frame["mass"])
    with pytest.raises(CorrdisError, match="39 rows"):
        read_codes(save_npz(), factors=[save(frame[:39])])


def test_codes_are_given_in_any_form(frame):
    whole = read_codes(frame)
    for given in (frame,), (whole,), (frame[CODES], frame[FACTORS]), (frame, FACTORS):
        file = given_codes(*given, split=SPLIT)
        assert_array_equal(file.labels.values, whole.labels.values)
        assert_array_equal(file.split, SPLIT)
    with pytest.raises(CorrdisError, match="index"):
        given_codes(frame[CODES], frame[FACTORS][::-1])
    with pytest.raises(CorrdisError, match="'size'"):
        given_codes(frame[[*CODES, "size"]], frame[["size"]])


@pytest.mark.parametrize(
    "arrays",
    [
        {"factors": [[b"b", b"10"], [b"a", b"9"]] * 20, "factor_names": [b"kind", b"size"]},
        {"factors": np.array([("b", 10), ("a", 9)] * 20, [("kind", "U1"), ("size", ">i4")])},
        {
            "factors": None,
            "labels": [["b", "10"], ["a", "9"]] * 20,
            "factor_names": ["kind", "size"],
        },
    ],
)
def test_text_factors_in_an_array(save_npz, arrays):
    codes = np.asfortranarray(np.arange(120, dtype=np.float16).reshape(40, 3))
    file = read_codes(save_npz(codes=codes, **arrays))
    assert_array_equal(file.codes, codes)
    assert (file.labels.names, file.labels.classes) == (("kind", "size"), (("a", "b"), ("9", "10")))
    assert file.labels.values[:2].tolist() == [[1, 1], [0, 0]]


@pytest.mark.parametrize(
    ("arrays", "named"),
    [
        ({"codes": None, "z": np.ones(3)}, "'codes'.*'z'"),
        ({"codes": np.where(np.eye(40, 3, -4), np.nan, 1)}, "row 4 .*'z0'"),
        ({"codes": np.ones((3, 40))}, "transpose"),
        ({"factors": np.ones((39, 2))}, r"'factors'.*\(39, 2\)"),
        ({"is_test": np.ones(39, bool)}, "'is_test'"),
        ({"codes": np.ones((40, 2, 2))}, r"\(40, 2, 2\)"),
        ({"codes": np.ones((40, 0))}, "'codes'"),
        ({"codes": np.ones((40, 2), complex)}, "complex"),
        ({"codes": np.ones(5_000_001, bool)}, "5,000,000"),
        ({"factor_names": ["one"]}, "'one'"),
        ({"factor_names": np.array(["a", "b"], object)}, "'factor_names'.*pickled"),
        ({"format": 2}, "upgrade"),
    ],
)
def test_bad_arrays_are_named(save_npz, arrays, named):
    with pytest.raises(CorrdisError, match=named):
        read_codes(save_npz(**arrays))


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl", "a.npy", "a.npz", "a.h5", "a.pt"])
def test_a_missing_or_damaged_file_is_named(tmp_path, name):
    with pytest.raises(CorrdisError, match=name):
        read_codes(tmp_path / name)
    (tmp_path / name).write_bytes(bytes(range(256)))
    with pytest.raises(CorrdisError, match=name):
        read_codes(tmp_path / name)


def test_an_npy_file_is_never_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((40, 2), object))
    with pytest.raises(CorrdisError, match="objects"):
        read_codes(tmp_path / "a.npy")


def test_npz_remembers_the_flags(frame, tmp_path):
    file = read_codes(frame, codes=["z1", "mass"], factors=["size"], continuous=["size"])
    write_codes(tmp_path / "out.npz", file)
    again = read_codes(tmp_path / "out.npz")
    assert (again.code_names, again.labels.continuous) == (("z1", "mass"), (True,))
    assert read_codes(tmp_path / "out.npz", discrete=["size"]).labels.continuous == (False,)
    with pytest.raises(CorrdisError, match=r"\.npz or \.csv"):
        write_codes(tmp_path / "out.xlsx", file)


def test_formulas_are_written_as_text(frame, tmp_path):
    file = read_codes(frame.assign(**{"@name": ["=1+1", "-x", "'+1"] * 30}))
    write_codes(tmp_path / "out.csv", file)
    rows = csv.reader((tmp_path / "out.csv").read_text(encoding="utf-8").splitlines())
    assert [row[-1] for row in rows][:4] == ["'@name", "'=1+1", "'-x", "''+1"]
    labels = read_codes(tmp_path / "out.csv").labels
    assert (labels.names, labels.classes) == (file.labels.names, file.labels.classes)


@pytest.mark.parametrize("name", ["codes.npz", "codes.csv"])
def test_a_file_of_release_16aac60_opens_whole(name):
    file = read_codes(Path(__file__).parents[1] / "data/16aac60/codes" / name)
    rows = np.arange(48)
    assert_allclose(file.codes, np.c_[rows / 7, -(rows % 5) / 3], rtol=1e-12)
    assert file.code_names == ("z0", "z1")
    assert file.ids == tuple(f"{row:03}" for row in rows)
    assert_array_equal(file.split, rows // 16)
    assert file.labels.names == ("shape", "size", "mass")
    assert file.labels.classes == (("=oval", "café"), ("0", "10", "20"), None)
    expected = pd.DataFrame({"shape": rows % 2, "size": rows % 3, "mass": rows / 9}, dtype=float)
    expected.iloc[5] = np.nan
    assert_allclose(file.labels.values, expected, rtol=1e-12)


def test_reading_imports_no_torch():
    check = "import sys, lightning_corrdis.io.tables; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "False"
