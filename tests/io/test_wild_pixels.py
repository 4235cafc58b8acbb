"""One wild pixel never dims the other pictures."""

import numpy as np
import pytest

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.pixels import dataset_range, prepare_pictures


@pytest.mark.parametrize(
    ("white", "dtype", "wild"),
    [(4095, "u2", 65535), (4095, "u2", 9000), (1, "f4", 255), (1, "f4", 5), (1, "f4", -9999)],
)
def test_the_picture_is_named(white, dtype, wild):
    scans = (white * np.random.default_rng(0).random((30, 8, 8))).astype(dtype)
    assert prepare_pictures(scans, (1, 8, 8)).mean() == pytest.approx(0.5, abs=0.03)
    scans[7, 0, 0] = wild
    with pytest.raises(CorrdisError, match="row 7"):
        prepare_pictures(scans, (1, 8, 8))


def test_blank_pictures_make_no_other_wild():
    assert dataset_range("masks", np.array([[0, 0]] * 29 + [[0, 4095]]), False) == (0, 4095)


def test_a_stored_run_keeps_its_pixels():
    extremes = np.array([[0, 4095]] * 29 + [[0, 65535]])
    assert dataset_range("scans", extremes, False, legacy=True) == (0, 65535)
