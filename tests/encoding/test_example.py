import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from lightning_corrdis.encoding.two_backgrounds import placements, write_pictures
from lightning_corrdis.errors import CorrdisError


def test_only_the_training_rows_have_the_shortcut():
    rows = pd.DataFrame(placements(0))
    counts = rows.groupby(["part", "high", "water"]).size().to_numpy().reshape(3, 4)
    assert counts.tolist() == [[570, 30, 30, 570], [100] * 4, [150] * 4]
    assert (rows.groupby("digit").part.nunique() == 1).all()
    assert not rows.duplicated().any()
    assert np.array_equal(rows.high, load_digits().target[rows.digit] >= 5)
    assert placements(0) != placements(1)


def test_a_folder_of_other_pictures_is_left_alone(tmp_path):
    (tmp_path / "labels.csv").write_text("mine")
    with pytest.raises(CorrdisError, match="--out"):
        write_pictures(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
