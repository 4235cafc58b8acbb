"""Files that other libraries write, read as codes and as training data."""

import sys
import tracemalloc
from fractions import Fraction

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import scipy.io
import torch
from PIL import Image
from scipy import sparse

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.tables import read_codes

ROWS = 60
CODES = np.random.default_rng(0).integers(-40, 40, size=(ROWS, 3)) / 8  # Exact in bfloat16.
KIND = np.arange(ROWS) % 3
PLACE = np.arange(ROWS) // 30


def vectors(source):
    source.prepare()
    return source.images(np.arange(len(source))).numpy()


def write_cells(path, x):
    rows = np.arange(x.shape[0])
    index = pd.Index([f"cell{row}" for row in rows], object)  # anndata 0.12 writes no Arrow text.
    columns = {
        "n_counts": np.where(rows == 0, -np.inf, np.sqrt(rows)),
        "barcode": pd.Series([f"AC{row}" for row in rows], index, object),
        "cell_type": pd.Categorical.from_codes(
            [0, 1, -1] * (len(rows) // 3), pd.Index(["B", "T"], object)
        ),
        "batch": pd.array(np.where(rows == 1, None, rows // 30), "Int64"),
    }
    genes = pd.DataFrame(index=pd.Index([f"gene{i}" for i in range(x.shape[1])], object))
    obsm = {"X_pca": np.resize(CODES, (len(rows), 3)), "X_umap": np.ones((len(rows), 2))}
    anndata.AnnData(x, pd.DataFrame(columns, index), genes, obsm=obsm).write_h5ad(path)
    return path


def test_anndata_gives_obsm_as_codes_and_obs_as_factors(tmp_path):
    path = write_cells(tmp_path / "cells.h5ad", np.eye(ROWS))
    file = read_codes(path, codes=["X_pca"], pair=["cell_type", "batch"])
    np.testing.assert_array_equal(file.codes, CODES)
    assert file.ids[:2] == ("cell0", "cell1")
    labels = dict(zip(file.labels.names, file.labels.values.T, strict=True))
    np.testing.assert_array_equal(labels["cell_type"], np.where(KIND == 2, np.nan, KIND))
    np.testing.assert_array_equal(labels["batch"][:3], [0, np.nan, 0])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_anndata_trains_on_x(tmp_path, opened, form):
    x = CODES.clip(0)
    source = opened(write_cells(tmp_path / "cells.h5ad", form(x)), factors=["cell_type"])
    np.testing.assert_array_equal(vectors(source), x)
    assert source.space.names == ("cell_type",)


def test_a_sparse_x_is_never_dense_in_memory(tmp_path, opened):
    rows, genes = 2100, 10_000
    x = sparse.random(rows, genes, 0.001, "csr", np.float32, np.random.default_rng(0))
    source = opened(write_cells(tmp_path / "cells.h5ad", x), factors=["cell_type"])
    tracemalloc.start()
    source.prepare()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * rows * genes * 0.75
    np.testing.assert_array_equal(source.images(np.array([rows - 1])), x[[-1]].toarray())


def save_hdf5_mat(path, arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in arrays.items():
            file[name] = np.reshape(values, (ROWS, -1)).T


SAVERS = {
    "a.pt": lambda path, arrays: torch.save({k: torch.tensor(v) for k, v in arrays.items()}, path),
    "a.safetensors": lambda path, arrays: safetensors.torch.save_file(
        {name: torch.tensor(values).bfloat16() for name, values in arrays.items()}, path
    ),
    "a.mat": scipy.io.savemat,
    "v73.mat": save_hdf5_mat,
}


@pytest.mark.parametrize("name", SAVERS)
def test_named_arrays_are_codes_and_training_data(tmp_path, opened, name):
    SAVERS[name](path := tmp_path / name, {"pooled": CODES, "Kind": KIND, "place": PLACE})
    file = read_codes(path, pair=["Kind", "place"])
    np.testing.assert_array_equal(file.codes, CODES)
    assert {*file.labels.names} == {"Kind", "place"}
    source = opened(path, factors=["Kind"])
    np.testing.assert_array_equal(vectors(source), CODES)
    np.testing.assert_array_equal(source.factors(np.arange(ROWS))[:, 0], KIND)


def test_lone_tensors_are_codes_and_labels(tmp_path):
    torch.save(torch.tensor(CODES, requires_grad=True), tmp_path / "z.pt")
    torch.save(torch.tensor(KIND), tmp_path / "y.pt")
    file = read_codes(tmp_path / "z.pt", factors=[tmp_path / "y.pt"])
    np.testing.assert_array_equal(np.c_[file.codes, file.labels.values], np.c_[CODES, KIND])


def test_python_objects_are_not_loaded(tmp_path):
    torch.save({"codes": torch.tensor(CODES), "rate": Fraction(1, 2)}, tmp_path / "a.pt")
    with pytest.raises(CorrdisError, match=r"torch\.save"):
        read_codes(tmp_path / "a.pt")


@pytest.mark.parametrize("end", ["gz", "bz2", "xz", "zip"])
def test_compressed_tables(tmp_path, opened, end):
    pcs, meta = tmp_path / f"pcs.tsv.{end}", tmp_path / f"meta.csv.{end}"
    pd.DataFrame(CODES).add_prefix("PC").to_csv(pcs, sep="\t", index=False)
    pd.DataFrame({"kind": KIND}).to_csv(meta, index=False)
    file = read_codes(pcs, codes=["PC*"], factors=[meta])
    np.testing.assert_array_equal(np.c_[file.codes, file.labels.values], np.c_[CODES, KIND])
    np.testing.assert_array_equal(vectors(opened(pcs, labels=meta)), CODES)


@pytest.mark.parametrize("classes", [["0", "1", "2"], ["ankle boot", "bag, small", "cat flap"]])
def test_tensorboard_files_lose_no_row(tmp_path, opened, classes):
    np.savetxt(tensors := tmp_path / "tensors.tsv", CODES, delimiter="\t")
    (metadata := tmp_path / "metadata.tsv").write_text("".join(f"{classes[k]}\n" for k in KIND))
    file = read_codes(tensors, factors=[metadata])
    np.testing.assert_array_equal(np.c_[file.codes, file.labels.values], np.c_[CODES, KIND])
    np.testing.assert_array_equal(vectors(opened(tensors, labels=metadata)), CODES)
    assert len(opened(tensors, legacy_columns=True)) == ROWS - 1


@pytest.mark.parametrize("cells", [CODES.tolist(), list(CODES)], ids=["lists", "arrays"])
def test_a_column_of_lists_in_csv(tmp_path, cells):
    pd.DataFrame({"kind": KIND, "embedding": cells}).to_csv(tmp_path / "a.csv", index=False)
    np.testing.assert_array_equal(read_codes(tmp_path / "a.csv").codes, CODES)


def test_columns_that_nobody_asked_for_are_passed_over(tmp_path):
    table = pd.DataFrame({"kind": KIND, "place": PLACE, "embedding": CODES.tolist()})
    table.assign(photo=[{"bytes": b"x", "path": "a"}] * ROWS).to_parquet(tmp_path / "a.parquet")
    twice = pd.DataFrame(np.c_[KIND, PLACE], columns=["extra", "extra"])
    table.join(twice).to_csv(tmp_path / "a.csv", index=False)
    for name, column in ("a.parquet", "photo"), ("a.csv", "extra"):
        file = read_codes(tmp_path / name, pair=["kind", "place"])
        assert file.labels.names == ("kind", "place")
        assert any(column in note for note in file.notes)


@pytest.mark.parametrize("end", [".xlsx", ".pkl", ".feather", ".rds", ".npy.gz", ".weights"])
def test_a_format_that_is_not_read_is_named(tmp_path, opened, end):
    (path := tmp_path / f"a{end}").write_bytes(b"\x80\x04\x95\xff" * 9)
    for read in read_codes, opened:
        with pytest.raises(CorrdisError, match=rf"\({end}\)") as error:
            read(path)
        assert "--encoding" not in str(error.value)


@pytest.mark.parametrize("end", ["pt", "safetensors", "mat", "h5ad", "csv.gz", "csv.xz", "csv.zip"])
@pytest.mark.parametrize("content", [b"", b"not what it says" * 20], ids=["empty", "other"])
def test_a_damaged_file_is_named(tmp_path, end, content):
    (path := tmp_path / f"broken.{end}").write_bytes(content)
    with pytest.raises(CorrdisError, match="broken"):
        read_codes(path)


@pytest.mark.parametrize(("end", "module"), [("h5ad", "anndata.io"), ("safetensors",) * 2])
def test_a_missing_extra_is_named(tmp_path, monkeypatch, end, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(CorrdisError, match=rf"pip install .*\[{module.split('.')[0]}\]"):
        read_codes(tmp_path / f"a.{end}")


@pytest.mark.parametrize(
    ("name", "table"),
    [
        (lambda i: f"photo of a {['train', 'test tube'][i % 2]} {i}", "metadata.csv"),
        (lambda i: f"{i}-{['towel', 'sheet'][i % 2]}", "repairs.csv"),
        (lambda i: f"{i * 7919:x}ab", "labels.csv.gz"),
    ],
    ids=["things", "linen", "hashed"],
)
def test_names_of_files_decide_nothing(tmp_path, opened, pictures, name, table):
    (folder := tmp_path / "photos").mkdir()
    for i, picture in enumerate(pictures):
        Image.fromarray(picture).save(folder / f"{name(i)}.png")
    urls = [f"https://example.invalid/spot{i}.jpg" for i in range(12)]
    labels = pd.DataFrame({"url": urls, "md5": [*map(name, range(12))], "kind": KIND[:12]})
    labels.to_csv(folder / table, index=False)
    source = opened(folder)
    assert source.split is None
    np.testing.assert_array_equal(source.factors(np.arange(len(source))), KIND[:12, None])


def test_frames_are_joined_by_a_shuffled_index(opened):
    frame = pd.DataFrame(CODES, 100 + np.arange(ROWS)).add_prefix("x")
    labels = pd.DataFrame({"kind": KIND}, frame.index).sample(frac=1, random_state=0)
    np.testing.assert_array_equal(opened(frame, labels=labels).factors(np.arange(ROWS))[:, 0], KIND)
