"""Which label goes with which row. Each row's label equals its code, so a wrong join shows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.tables import as_codes, read_codes

MASS = np.random.default_rng(0).random(40)
NAMES = [f"cell-{row}" for row in range(40)]


@pytest.fixture
def join(save, save_npz):
    def join(labels, **options):
        codes = save_npz(codes=MASS[:, None], factors=None, ids=NAMES)
        return read_codes(codes, factors=[save(labels)], **options)

    return join


def table(key="id"):
    return pd.DataFrame({key: NAMES, "mass": MASS}).sample(frac=1, random_state=0)


@pytest.mark.parametrize("key", ["id", "barcode", "Unnamed: 0"])
def test_ids_join_under_any_header(join, key):
    file = join(table(key))
    assert_allclose(file.labels.values, file.codes)
    assert file.ids == tuple(NAMES)


def test_unlisted_rows_have_no_label_and_further_rows_are_noted(join):
    file = join(table()[:25])
    assert_allclose(file.labels.values[:, 0], table()["mass"][:25].reindex(range(40)))
    assert any("15" in note for note in file.notes)
    more = pd.DataFrame({"id": [f"other {i}" for i in range(7)], "mass": 0.5})
    file = join(pd.concat([more, table()]))
    assert_allclose(file.labels.values, file.codes)
    assert any("7 " in note for note in file.notes)


@pytest.mark.parametrize("wrong", ["cell-x", "cell-5"])
def test_ids_that_differ_or_repeat_are_refused_by_name(join, wrong):
    labels = table().sort_index().replace("cell-3", wrong)
    with pytest.raises(CorrdisError, match=f"'{wrong}'.*--ignore"):
        join(labels)
    assert_allclose(join(labels, ignore=["id"]).labels.values[:, 0], MASS)


@pytest.mark.parametrize("index", [NAMES, range(100, 140)])
def test_frames_join_by_index(index):
    codes, labels = (pd.DataFrame({name: MASS}, index) for name in ("z0", "mass"))
    for given in labels[::-1], labels["mass"][::-1]:
        assert_allclose(as_codes(codes, given).labels.values[:, 0], MASS)
    assert np.isnan(as_codes(codes, labels[5:]).labels.values[:5]).all()
    with pytest.raises(CorrdisError, match="only in"):
        as_codes(codes[1:], labels[:-1])


def test_ids_in_memory_join_too():
    assert_allclose(as_codes(MASS, table(), ids=NAMES).labels.values[:, 0], MASS)


def test_vectors_need_no_names_beside_a_table_of_labels(tmp_path, save, save_npz):
    labels, vectors = save(table().sort_index()[["mass"]]), np.c_[MASS, -MASS]
    np.savetxt(tmp_path / "vectors.tsv", vectors, delimiter="\t")
    assert_allclose(read_codes(tmp_path / "vectors.tsv", factors=[labels]).codes, vectors)
    arrays = save_npz(codes=None, pca=vectors, umap=-vectors)
    assert_allclose(read_codes(arrays, codes=["PCA"]).codes, vectors)
    with pytest.raises(CorrdisError, match=r"'pca'.*--codes"):
        read_codes(arrays)
