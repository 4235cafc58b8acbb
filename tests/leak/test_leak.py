"""The conditional leak, on codes whose truth is known by construction."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.metrics.leak import conditional_leak
from lightning_corrdis.metrics.leak.intervals import LARGEST, Length, ratio_interval
from lightning_corrdis.metrics.leak.pair_leak import rows_to_decide


def standard(values):
    return (values - values.mean(0)) / values.std(0)


def tied(rows=3000, leak=0.0, noise=0.2, seed=0):
    """Three factors of five classes, of which the first two mostly agree, and their latents."""
    rng = np.random.default_rng(seed)
    factors = rng.integers(5, size=(rows, 3))
    factors[:, 1] = np.where(rng.random(rows) < 0.7, factors[:, 0], factors[:, 1])
    clean = standard(factors)
    clean[:, 0] += leak * clean[:, 1]
    return clean + noise * rng.standard_normal(clean.shape), factors


def ends(found):
    return found.leak, found.low, found.high


def test_the_verdict_meets_its_targets_on_a_part_of_the_calibration(known):
    rng, results = np.random.default_rng(0), []
    grid = itertools.product(known.KINDS, (0, 0.8, 0.95), (300, 3000), (0, 0, 0.3, 0.6))
    for kind, r, rows, leak in grid:
        code = known.construct(
            kind, r, rng.choice([0.1, 0.5, 1]), rows, leak, rng.choice(known.EXTRAS), rng
        )
        leaks = conditional_leak(
            code.codes, code.factors, continuous=code.continuous, pairs=[(0, 1)], exact_labels=True
        )
        results.append((leak, rows == 3000 and r <= 0.8, leaks[0, 1]))
    assert np.mean([f.verdict == "entangled" for leak, _, f in results if not leak]) <= 0.01
    assert np.mean([f.verdict == "separate" for leak, _, f in results if leak]) <= 0.01
    assert np.mean([f.verdict == "undecided" for _, usual, f in results if usual]) <= 0.1
    assert np.mean([f.low <= leak <= f.high for leak, _, f in results]) >= 0.9


@pytest.mark.parametrize(
    ("name", "verdict", "leak"),
    [
        ("entangled", "entangled", 1.57),
        ("aligned", "separate", 0.1),
        ("independent", "separate", 0.03),
    ],
)
def test_trained_models_read_as_the_additive_definition_reads_them(reference, name, verdict, leak):
    file = np.load(reference / f"codes_{name}.npz")
    found = conditional_leak(file["codes"], file["factors"], pairs=[(3, 5)])[3, 5]
    assert found.verdict == verdict
    assert found.leak == pytest.approx(leak, rel=0.1, abs=0.02)


def test_a_factor_that_was_never_learned_is_not_held(reference):
    file = np.load(reference / "codes_unlearned.npz")
    found = conditional_leak(file["codes"], file["factors"], pairs=[(3, 5)])[3, 5]
    assert (found.verdict, found.held) == ("not_held", (True, False))
    assert np.isnan(found.leak)


def test_the_direction_and_the_latent_are_named():
    codes, factors = tied(leak=0.4)
    leaks = conditional_leak(codes[:, ::-1], factors)
    larger = leaks[1, 0].larger
    assert (larger.source, larger.target, larger.latent) == (1, 0, 2)
    np.testing.assert_allclose(leaks.matrix[[0, 1, 0], [1, 0, 2]], [0.4, 0, 0], atol=0.03)


@given(st.lists(st.floats(-9, 9), min_size=3, max_size=3), st.floats(-1e6, 1e6), st.randoms())
def test_units_offsets_and_order_change_nothing(powers, offset, random):
    codes, factors = tied(600, leak=0.3)
    rows, scale = random.sample(range(600), 600), 10 ** np.array(powers) * [1, -1, 1]
    moved = ((codes + offset) * scale)[rows][:, ::-1]
    found = conditional_leak(moved, 7 * factors[rows][:, ::-1] - 3, pairs=[(2, 1)])[2, 1]
    expected = conditional_leak(codes, factors, pairs=[(0, 1)])[0, 1]
    np.testing.assert_allclose(ends(found), ends(expected), atol=0.003)


@pytest.mark.parametrize("leak", [0, 0.3])
@pytest.mark.parametrize("wild", [50, 1e12])
def test_one_wild_row_changes_little(leak, wild):
    codes, factors = tied(leak=leak)
    expected = conditional_leak(codes, factors)[0, 1]
    codes[np.argmax(factors[:, 0] != factors[:, 1])] = wild, -wild, wild
    found = conditional_leak(codes, factors)[0, 1]
    assert found.verdict == expected.verdict
    assert found.leak == pytest.approx(expected.leak, abs=0.02)


def test_a_code_without_noise_gives_the_exact_leak():
    assert conditional_leak(*tied(noise=0))[0, 1].high < 0.002
    assert conditional_leak(*tied(leak=0.25, noise=0))[0, 1].leak == pytest.approx(0.25)


def test_a_leak_in_combination_is_said_to_be_one():
    codes, factors = tied(noise=0.1)
    codes[:, 0] += 0.6 * standard(factors)[:, :2].prod(1)
    larger = conditional_leak(codes, factors)[0, 1].larger
    assert larger.leak == pytest.approx(0.6, abs=0.03) and larger.combined > 0.95


def test_an_angle_that_is_turned_by_the_other_factor_leaks():
    rng = np.random.default_rng(0)
    a, b = rng.uniform(0, 2 * np.pi, 3000), rng.standard_normal(3000)
    codes = np.c_[np.cos(a + 0.4 * b), np.sin(a + 0.4 * b), b] + 0.1 * rng.normal(size=(3000, 3))
    found = conditional_leak(codes, np.c_[a, b], continuous=[True, True])[0, 1]
    assert {*found.latents[0]} == {0, 1}
    assert found.leak == pytest.approx(np.sqrt(np.expm1(0.4**2)), abs=0.05)


def test_a_third_latent_that_mixes_is_reported_and_does_not_decide():
    codes, factors = tied(noise=0.1)
    codes = np.c_[codes, codes[:, 0] - codes[:, 1]]
    found = conditional_leak(codes, factors)[0, 1]
    assert (found.verdict, found.mixed) == ("separate", (3,))


def test_factors_that_determine_each_other_are_undecided():
    codes, factors = tied()
    factors[:, 1] = factors[:, 0] // 2
    found = conditional_leak(codes, factors)[0, 1]
    assert (found.verdict, found.confounded, found.high) == ("undecided", True, LARGEST)


def test_a_column_that_restates_the_pair_hides_nothing():
    codes, factors = tied(leak=0.4)
    group = 5 * factors[:, 0] + factors[:, 1]
    found = conditional_leak(codes, np.c_[factors, group])[0, 1]
    np.testing.assert_allclose(ends(found), ends(conditional_leak(codes, factors)[0, 1]))


def test_each_pair_uses_the_rows_that_have_its_labels():
    codes, factors = tied(leak=0.4)
    labels = factors.astype(float)
    labels[2000:, 1] = labels[10:, 2] = np.nan
    leaks = conditional_leak(codes, labels)
    expected = conditional_leak(codes[:2000], factors[:2000, :2])[0, 1]
    np.testing.assert_allclose(ends(leaks[0, 1]), ends(expected))
    assert (leaks[0, 2].rows, leaks[0, 2].verdict) == (10, "undecided")


def test_constant_codes_hold_nothing():
    assert conditional_leak(np.ones((3000, 2)), tied()[1])[0, 1].verdict == "not_held"


@pytest.mark.parametrize("options", [{"pairs": [(0, 0)]}, {"pairs": [(0, 3)]}, {"ordered": [True]}])
def test_bad_arguments_are_named(options):
    with pytest.raises(CorrdisError, match="there are 3 factors"):
        conditional_leak(*tied(100), **options)


def test_the_interval_of_one_coefficient_is_the_normal_one():
    found = ratio_interval(Length.of(np.array([0.5]), np.array([[0.05**2]])), 1.0)
    np.testing.assert_allclose(found[1:], [0.5 - 2.24 * 0.05, 0.5 + 1.96 * 0.05], atol=0.002)


def test_the_rows_that_are_asked_for_do_decide():
    found = conditional_leak(*tied(300, noise=1))[0, 1]
    assert found.verdict == "undecided"
    assert conditional_leak(*tied(rows_to_decide(found), noise=1))[0, 1].verdict == "separate"


def correlated(rng, rows=3000, r=0.8):
    first = rng.normal(size=rows)
    return first, r * first + np.sqrt(1 - r**2) * rng.normal(size=rows)


def noised(rng, *latents):
    return np.column_stack(latents) + 0.1 * rng.normal(size=(len(latents[0]), len(latents)))


@pytest.mark.parametrize(("classes", "rows", "quantity"), [(50, 700, False), (200, 2500, True)])
def test_numbers_that_only_name_their_classes_are_no_curve(classes, rows, quantity):
    rng = np.random.default_rng(0)
    label = rng.integers(classes, size=rows)
    look = rng.normal(size=classes)[label]
    place = look + 0.5 * rng.normal(size=rows) > 0
    found = conditional_leak(
        noised(rng, look, place), np.c_[label, place], continuous=[quantity, False]
    )
    assert found[0, 1].verdict == "separate"


@pytest.mark.parametrize(("with_b", "with_c"), [(0, 0.6), (0.6, 0), (0.3, 0.6)])
def test_a_product_with_a_third_factor_is_not_blamed_on_the_partner(with_b, with_c):
    rng = np.random.default_rng(0)
    a, (b, c) = rng.normal(size=3000), correlated(rng)
    codes = noised(rng, a * (1 + with_b * b + with_c * c), b, c)
    found = conditional_leak(codes, np.c_[a, b, c], continuous=[True] * 3)[0, 1]
    assert found.leak == pytest.approx(with_b, abs=0.05)


def test_a_column_that_is_derived_from_a_quantity_hides_no_leak():
    rng = np.random.default_rng(0)
    a, age = correlated(rng)
    codes = noised(rng, a + 0.6 * np.sign(age), age)
    found = conditional_leak(codes, np.c_[a, age, age > 0], continuous=[True, True, False])[0, 1]
    assert found.leak == pytest.approx(0.6, abs=0.05) and found.loose == (2,)


@pytest.mark.parametrize(("labelled", "verdict"), [(600, "separate"), (30, "entangled")])
def test_a_cause_with_few_labels_is_held_fixed_on_them_or_else_named(labelled, verdict):
    rng = np.random.default_rng(0)
    a, (b, c) = rng.normal(size=3000), correlated(rng)
    factors = np.c_[a, b, np.where(np.arange(3000) < labelled, c, np.nan)]
    found = conditional_leak(noised(rng, a + 0.7 * c, b, c), factors, continuous=[True] * 3)[0, 1]
    assert (found.verdict, found.loose) == (verdict, (2,) * (verdict == "entangled"))
