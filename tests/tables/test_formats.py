"""Codes read the same from every format and from memory, with their split."""

from dataclasses import replace

import h5py
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.tables import as_codes, read_codes, write_codes

CODES, FACTORS = ["z0", "z1", "z2"], ["shape", "size", "mass"]
SPLIT = np.repeat([0, 1, 2], [50, 10, 30])


def parquet(frame, folder):
    frame.astype({"shape": "category"}).to_parquet(folder / "a.parquet")
    return read_codes(folder / "a.parquet")


def parquet_of_lists(frame, folder):
    listed = frame.drop(columns=CODES).assign(embedding=frame[CODES].to_numpy().tolist())
    return parquet(listed, folder)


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
    assert_allclose(file.codes, frame[CODES], atol=1e-14)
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
    assert replace(file, is_test=None).split is replace(file, split=None).is_test is None


def test_validation_rows_stand_in_for_absent_test_rows(frame):
    assert_array_equal(read_codes(frame.assign(split=SPLIT.clip(max=1))).is_test, SPLIT > 0)


def test_file_names_are_the_ids(frame):
    names = [f"{i:06}.jpg" for i in frame.index]
    assert read_codes(frame.assign(img_id=frame.index, img_filename=names)).ids == tuple(names)


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.parquet", "no Parquet file"), ("a.jsonl", "line 1: .* no JSON"), ("a.npy", "damaged")],
)
def test_damage_is_named(tmp_path, name, message):
    (tmp_path / name).write_text("z0,a\n1,2\n")
    with pytest.raises(CorrdisError, match=message):
        read_codes(tmp_path / name)
