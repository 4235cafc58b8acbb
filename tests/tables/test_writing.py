"""What is written reads back the same, and stays text in a spreadsheet."""

import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.tables import as_text, read_codes, write_codes
from lightning_corrdis.io.tables.cells import from_text


def assert_same(first, second):
    np.testing.assert_array_equal(first.codes, second.codes)
    np.testing.assert_array_equal(first.labels.values, second.labels.values)
    np.testing.assert_array_equal(first.is_test, second.is_test)
    assert (first.code_names, first.ids) == (second.code_names, second.ids)
    for field in ("names", "classes", "ordered"):
        assert getattr(first.labels, field) == getattr(second.labels, field)


@pytest.mark.parametrize("suffix", [".csv", ".npz", ".NPZ"])
@pytest.mark.parametrize("factors", [None, ["size", "mass"], []])
def test_round_trip(frame, save, tmp_path, suffix, factors):
    frame.loc[70:, ["shape", "mass"]] = None
    frame = frame.assign(
        id=[f"={i:03}" for i in frame.index], is_test=frame.index > 60, lit=frame.z0 > 0
    )
    file = read_codes(save(frame), factors=factors, partial=True)
    write_codes(tmp_path / f"out{suffix}", file)
    assert_same(read_codes(tmp_path / f"out{suffix}", partial=True), file)


def test_npz_remembers_the_flags(frame, save, tmp_path):
    file = read_codes(save(frame), codes=["z1", "mass"], factors=["size"], continuous=["size"])
    write_codes(tmp_path / "out.npz", file)
    assert_same(read_codes(tmp_path / "out.npz"), file)
    assert read_codes(tmp_path / "out.npz", discrete=["size"]).labels.continuous == (False,)


def test_formulas_are_written_as_text(frame, save, tmp_path):
    file = read_codes(save(frame.assign(**{"@name": ["=1+1", "-x"] * 45})))
    write_codes(tmp_path / "out.csv", file)
    rows = csv.reader((tmp_path / "out.csv").read_text(encoding="utf-8").splitlines())
    assert [row[-1] for row in rows][:3] == ["'@name", "'=1+1", "'-x"]
    assert_same(read_codes(tmp_path / "out.csv"), file)


@given(st.text("'=+-@ \ta1", max_size=4))
def test_guarding_can_be_undone(cell):
    assert from_text(as_text(cell)) == cell
    assert not as_text(cell).lstrip(" ").startswith(("=", "@", "\t"))


def test_an_unknown_suffix(frame, save, tmp_path):
    with pytest.raises(CorrdisError, match=r"\.npz or \.csv"):
        write_codes(tmp_path / "out.xlsx", read_codes(save(frame)))
