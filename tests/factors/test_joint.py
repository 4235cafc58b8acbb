import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.joint import Joint, band_table, gaussian_table
from lightning_corrdis.factors.space import SHAPES3D, FactorSpace
from lightning_corrdis.sources import open_source
from lightning_corrdis.sources.population import Population

PAIR = ["object_size", "azimuth"]


def population(*args, **kwargs):
    return Population(open_source("shapes3d_rendered", 32), Joint.named(SHAPES3D, *args, **kwargs))


def test_band_equals_the_tables_of_the_papers_code(reference):
    tables = json.loads((reference / "band_tables.json").read_text())
    assert len(tables) >= 15
    for key, table in tables.items():
        shape, sigma = key.split(" @ ")
        np.testing.assert_array_equal(band_table(*map(int, shape.split("x")), float(sigma)), table)


@pytest.mark.parametrize(
    ("kernel", "sigma", "r"),
    [
        ("gaussian", 0.2, 0.808),
        ("gaussian", 0.7, 0.188),
        ("band", 0.2, 0.857),
        ("band", 0.7, 0.422),
        ("gaussian", math.inf, 0),
    ],
)
def test_pearson_r_has_its_reference_value(kernel, sigma, r):
    assert population(PAIR, sigma, kernel).scores["data/pearson_r"] == pytest.approx(r, abs=6e-4)


def test_the_likelihood_gap_is_the_pairs_mutual_information():
    table = gaussian_table(8, 15, 0.2)
    p = table / table.sum()
    information = (p * np.log(p / np.outer(p.sum(1), p.sum(0)))).sum()
    assert population(PAIR, 0.2).scores["data/likelihood_gap"] == pytest.approx(information)


def test_two_factors_that_copy_each_other_give_up_their_entropy():
    scores = population(["floor_color", "wall_color"], table=np.eye(10)).scores
    assert scores == pytest.approx({"data/pearson_r": 1, "data/likelihood_gap": math.log(10)})


@pytest.mark.parametrize(("pair", "kernel"), [(PAIR, "gaussian"), (PAIR[::-1], "band")])
def test_either_order_draws_the_stated_table(pair, kernel):
    drawn = population(pair, 0.2, kernel)
    columns = [SHAPES3D.names.index(name) for name in pair]
    table = {"gaussian": gaussian_table, "band": band_table}[kernel](
        *(SHAPES3D.sizes[column] for column in columns), 0.2
    )
    factors = SHAPES3D.factors(drawn.training.draw(100_000, np.random.default_rng(0)))
    counts = np.zeros_like(table)
    np.add.at(counts, tuple(factors[:, columns].T), 1)
    assert np.abs(counts / counts.sum() - table / table.sum()).sum() / 2 < 0.02
    assert not counts[table == 0].any()
    np.testing.assert_allclose(np.bincount(factors[:, 0]) / len(factors), 0.1, atol=0.005)


def test_inverting_flips_the_sign_of_r():
    scores = population(PAIR, 0.2, invert=True).scores
    assert scores["data/pearson_r"] == pytest.approx(-0.808, abs=1e-3)


def test_separate_pairs_add_their_gaps():
    other = ["floor_color", "wall_color"]
    gaps = [population(p, 0.3).scores["data/likelihood_gap"] for p in (PAIR, other, [PAIR, other])]
    assert gaps[2] == pytest.approx(gaps[0] + gaps[1])


def test_a_confounder_correlates_with_every_other_factor():
    assert population(None, 0.2, confounder="azimuth").pearson[5].min() > 0.5


def test_without_a_pair_every_row_is_as_likely():
    drawn = population(None, 0.2)
    assert drawn.training.weights is None and drawn.scores == {}


@given(st.lists(st.integers(1, 5), min_size=1, max_size=4))
def test_rows_and_factors_are_inverse_and_in_c_order(sizes):
    space = FactorSpace(tuple("abcd"[: len(sizes)]), tuple(sizes))
    rows = np.arange(space.combinations)
    assert list(map(tuple, space.factors(rows))) == list(np.ndindex(*sizes))
    np.testing.assert_array_equal(space.rows(space.factors(rows)), rows)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pair": ["size", "azimuth"]}, "'size'.*floor_color"),
        ({"pair": ["azimuth", "Azimuth"]}, "'azimuth'"),
        ({"pair": ["azimuth"]}, "--data.pair"),
        ({"pair": [PAIR, PAIR[::-1]]}, "object_size"),
        ({"pair": PAIR, "sigma": 0}, "sigma"),
        ({"pair": PAIR, "sigma": math.nan}, "sigma"),
        ({"pair": PAIR, "table": np.ones((15, 8))}, "8.*object_size.*15"),
        ({"pair": PAIR, "table": -np.ones((8, 15))}, "negative"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(CorrdisError, match=message):
        Joint.named(SHAPES3D, **arguments)
