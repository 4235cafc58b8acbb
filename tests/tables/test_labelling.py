"""Which columns are continuous, and which classes the others have."""

import numpy as np
import pytest

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.tables.cells import TEXT, Column
from lightning_corrdis.io.tables.labelling import Labeller


def classes(cells, **options):
    array = np.array(cells, TEXT) if isinstance(cells[0], str) else np.array(cells)
    column = Column("f", np.tile(array, 3), "file")
    return Labeller(**options).read([column], len(column)).classes[0]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["10", "-1", "9", "9.0"], ("-1", "9", "10")),
        (["level 10", "Level 9"], ("Level 9", "level 10")),
        ([0.1 + 0.2, 0.3, 0.5], ("0.3", "0.5")),
        (np.float32([0.1, 0.7]), ("0.1", "0.7")),
        (["1_12", "11_2"], ("1_12", "11_2")),
        (["5%", "12.5%"], ("5", "12.5")),
        (["None", "round"], ("None", "round")),
        (["heart", "heart", "HEART", "heart.", "oval"], ("heart", "oval")),
        (["café", "café", "cafe\u0301", "bar"], ("bar", "café")),
        (["a", "A"], ("A", "a")),
    ],
)
def test_classes(cells, expected):
    assert classes(cells) == expected


def test_continuous_needs_fractions_and_more_than_64_values():
    assert len(classes(np.arange(64) / 2)) == 64
    assert classes(np.arange(65) / 2) is None


@pytest.mark.parametrize(
    ("name", "values", "is_quantity"),
    [
        ("age", range(1, 90), True),
        ("AgeInYears", range(20, 40), True),
        ("level", range(101), True),
        ("height", range(150, 200), True),
        ("orientation", range(40), False),
        ("age_group", range(20), False),
        ("speaker_id", range(200), False),
        ("class", range(200), False),
        ("factor_2", range(183), False),
    ],
)
def test_whole_numbers_with_many_values_are_a_quantity(name, values, is_quantity):
    column = Column(name, np.tile(values, 3), "file")
    assert Labeller().read([column], len(column)).continuous == (is_quantity,)
    assert Labeller(discrete=[name]).read([column], len(column)).continuous == (False,)


def test_flags_overrule():
    assert classes([1, 2], continuous=["f"]) is None
    assert len(classes(np.arange(65) / 2, discrete=["f"])) == 65
    assert classes(["AA", "Aa", "aa"], discrete=["f"]) == ("AA", "Aa", "aa")
    assert classes(["1", "2", "3+"], discrete=["f"]) == ("1", "2", "3+")


def test_too_many_classes():
    with pytest.raises(CorrdisError, match=r"'f' has 1,001 classes.*--continuous"):
        classes(np.arange(1001), discrete=["f"])
