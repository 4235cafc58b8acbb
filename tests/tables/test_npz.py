"""Codes in npz files."""

import subprocess
import sys

import numpy as np
import pytest

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io import archives
from lightning_corrdis.io.tables import read_codes


def test_a_reference_file(reference):
    path = reference / "codes_entangled.npz"
    file = read_codes(path)
    with np.load(path) as arrays:
        np.testing.assert_array_equal(file.codes, arrays["codes"])
        np.testing.assert_array_equal(file.labels.values, arrays["factors"])
        np.testing.assert_array_equal(file.is_test, arrays["is_test"])
        assert file.labels.names == tuple(arrays["factor_names"])
    assert file.codes.dtype == np.float64


def test_names_are_optional_and_order_in_memory_is_irrelevant(save_npz):
    codes = np.asfortranarray(np.arange(120.0).reshape(40, 3))
    file = read_codes(save_npz(codes=codes))
    np.testing.assert_array_equal(file.codes, codes)
    assert file.labels.names == ("factor_0", "factor_1")
    assert file.is_test is None


@pytest.mark.parametrize(
    "arrays",
    [
        {"factors": [["b", "10"], ["a", "9"]] * 20, "factor_names": ["kind", "size"]},
        {"factors": [[b"b", b"10"], [b"a", b"9"]] * 20, "factor_names": [b"kind", b"size"]},
        {"factors": np.array([("b", 10), ("a", 9)] * 20, [("kind", "U1"), ("size", int)])},
    ],
)
def test_text_factors(save_npz, arrays):
    labels = read_codes(save_npz(**arrays)).labels
    assert labels.names == ("kind", "size")
    assert labels.classes == (("a", "b"), ("9", "10"))
    assert labels.values[:2].tolist() == [[1, 1], [0, 0]]


def with_nan(columns):
    values = np.arange(40.0 * columns).reshape(40, columns) % 7
    values[4, 1] = np.nan
    return values


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"codes": None, "z": np.ones(3)}, "no array 'codes', but 'factors', 'z'"),
        ({"factors": None, "labels": np.ones(40)}, "no array 'factors'"),
        ({"codes": with_nan(3)}, "row 4 .*column 'z1' holds 'nan'"),
        ({"codes": np.ones((3, 40)), "factors": np.ones((3, 40))}, "look transposed"),
        ({"codes": np.ones((30, 40)), "factors": np.ones((2, 40))}, "look transposed"),
        ({"codes": np.ones((3, 40))}, "look transposed"),
        ({"factors": np.ones((39, 2))}, r"'factors' has shape \(39, 2\) but 'codes' has 40 rows"),
        ({"factors": np.ones((2, 40))}, "transpose"),
        ({"is_test": np.ones(39, bool)}, "'is_test' has shape"),
        ({"codes": np.ones((40, 2, 2))}, r"'codes' has shape \(40, 2, 2\)"),
        ({"codes": np.ones((40, 0))}, "no columns"),
        ({"codes": np.ones((40, 2), complex)}, "'codes' holds complex"),
        ({"factor_names": ["one"]}, "a name for each column"),
        ({"factor_names": np.array(["a", "b"], object)}, "'factor_names' holds pickled"),
        ({"format": 2}, "upgrade"),
    ],
)
def test_bad_arrays_are_named(save_npz, arrays, message):
    with pytest.raises(CorrdisError, match=message):
        read_codes(save_npz(**arrays))


def test_a_cut_file(save_npz):
    path = save_npz()
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(CorrdisError, match="damaged"):
        read_codes(path)


def test_size_limit(save_npz, monkeypatch):
    monkeypatch.setattr(archives, "MAX_ARRAY_BYTES", 100)
    with pytest.raises(CorrdisError, match=r"'codes' has shape .* past the limits"):
        read_codes(save_npz())


def test_reading_imports_no_torch():
    check = "import sys, lightning_corrdis.io.tables; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "False"
