"""Which values mean "no label"."""

import numpy as np
import pytest

from lightning_corrdis.commands.parsing import CommandParser, column_options
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.tables import Declared, read_codes, read_table, settle, write_codes


def classes(cells, **declared):
    return settle(read_table({"f": np.tile(cells, 3)}), Declared(**declared)).labels.classes[0]


@pytest.mark.parametrize("sentinel", [-1, -9, 99, 999, -1.0])
def test_a_sentinel_is_a_question_that_either_flag_answers(sentinel):
    cells = [0, 1, sentinel]
    with pytest.raises(CorrdisError, match=rf"'f'.*--missing {sentinel:g}.*--discrete"):
        classes(cells)
    for missing in [sentinel], [f"{sentinel:g}"], [f"f={sentinel}"]:
        assert classes(cells, missing=missing) == ("0", "1")
    assert len(classes(cells, discrete=["f"], missing=[f"other={sentinel}"])) == 3
    assert len(classes(cells, legacy=True)) == 3


@pytest.mark.parametrize("cells", [[-1, 1], [-2, -1, 0, 1, 2], range(10), range(100)])
def test_ordinary_numbers_are_classes(cells):
    assert len(classes(cells)) == len(cells)


def test_unknown_is_no_label_and_is_noted(frame):
    file = read_codes(frame.assign(shape=["big", "small", "Unknown"] * 30))
    assert file.labels.classes[0] == ("big", "small")
    assert np.isnan(file.labels.values[2::3, 0]).all()
    assert any("'Unknown'" in note and "--missing" in note for note in file.notes)
    assert classes(["1", "2", "unknown"]) == ("1", "2")
    assert classes(["a", "unknown"], discrete=["f"]) == ("a", "unknown")


def test_a_class_called_na_is_kept_and_written(frame, tmp_path):
    file = read_codes(frame.assign(shape=["EU", "NA", ""] * 30), missing=[""])
    write_codes(tmp_path / "out.npz", file)
    assert read_codes(tmp_path / "out.npz").labels.classes[0] == ("EU", "NA")


def test_a_doubtful_column_outside_the_pair_is_left_out(frame):
    file = read_codes(frame.assign(cluster=[-1, 0, 1] * 30), pair=["shape", "size"])
    assert "cluster" not in file.labels.names
    assert any("'cluster'" in note for note in file.notes)


def test_the_flag_takes_negative_numbers():
    parser = CommandParser()
    parser.add_column_flags()
    args = parser.parse_args(["--missing", "-1", "unsure"])
    assert column_options(args) == {"missing": ["-1", "unsure"]}
