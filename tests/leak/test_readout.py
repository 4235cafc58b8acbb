"""Angles, probes and groups, on rotated codes of known truth."""

import itertools

import numpy as np
import pytest
from scipy.stats import binomtest, ortho_group
from sklearn.linear_model import LogisticRegression

from lightning_corrdis.metrics.leak import score_leak
from lightning_corrdis.metrics.probe import fit_probe, group_accuracy
from lightning_corrdis.metrics.readout import effect_angles


def angle(code, codes=None):
    codes = code.codes if codes is None else codes
    return effect_angles(codes, code.factors, continuous=code.continuous, exact_labels=True)[0]


def test_the_angle_is_read_whatever_the_correlation(known):
    rng, inside = np.random.default_rng(0), []
    kinds = "binary", "continuous", "unordered"
    for kind, r, degrees in itertools.product(kinds, (0, 0.8), (0, 30, 90)):
        found = angle(known.embed(kind, r, degrees, 4000, 64, 2, rng))
        assert found.verdict == ("separate" if degrees else "entangled")
        inside.append(found.low <= degrees <= found.high)
    assert np.mean(inside) >= 0.85


def test_noise_holds_nothing(known):
    assert angle(known.embed("binary", 0.5, 90, 2000, 256, 0, np.random.default_rng(0))).held == (
        False,
        False,
    )


@pytest.mark.parametrize(
    ("width", "turned", "within"), [(12, 1, 0.01), (96, 0, 0.01), (96, 1, 0.5)]
)
def test_offsets_and_units_change_nothing_and_a_rotation_hardly(known, width, turned, within):
    rng = np.random.default_rng(0)
    code = known.embed("binary", 0.8, 40, 1500, width, 1, rng)
    rotation = ortho_group.rvs(width, random_state=0) if turned else np.eye(width)
    moved = 1e-6 * rng.lognormal(0, 3, width) * (code.codes @ rotation + 1e4)
    first, second = (angle(code, codes) for codes in (code.codes, moved))
    assert [first.degrees, first.low] == pytest.approx([second.degrees, second.low], abs=within)
    scores = [fit_probe(codes, code.factors[:, 0]).scores(codes) for codes in (code.codes, moved)]
    np.testing.assert_allclose(*scores, atol=max(within, 0.1))


def test_one_wild_row_changes_little(known):
    code = known.embed("binary", 0.8, 60, 3000, 64, 2, np.random.default_rng(0))
    wild = np.r_[1e9 * code.codes[:1], code.codes[1:]]
    assert angle(code, wild).degrees == pytest.approx(angle(code).degrees, abs=1.5)
    guesses = [fit_probe(c, code.factors[:, 0]).predict(code.codes) for c in (code.codes, wild)]
    assert np.mean(guesses[0] == guesses[1]) > 0.98


@pytest.mark.parametrize(("r", "least", "most"), [(0, 0, 0.15), (0.9, 0.5, 100)])
def test_a_probe_on_a_sound_code_takes_the_shortcut_only_under_correlation(known, r, least, most):
    code = known.embed("binary", r, 90, 6000, 64, 1, np.random.default_rng(0))
    probe = fit_probe(code.codes[:3000], code.factors[:3000, 0])
    found = score_leak(probe.scores(code.codes[3000:]), code.factors[3000:], 0, 1)
    by_target, by_source = code.effects * probe.frame.scale @ probe.weights[:, 0]
    assert least <= found.leak <= most
    assert found.low <= abs(by_source / by_target) <= found.high


def test_the_probe_is_scikit_learns(known):
    code = known.embed("unordered", 0.5, 60, 1500, 64, 2, np.random.default_rng(0))
    plain = LogisticRegression(max_iter=1000).fit(code.codes, code.factors[:, 0])
    own = fit_probe(code.codes, code.factors[:, 0])
    assert np.mean(own.predict(code.codes) == plain.predict(code.codes)) > 0.95


def test_groups_are_counted_weighted_and_bounded():
    cells = np.array([[0, 0], [0, 1], [1, 1]])
    tested, trained = cells.repeat([10, 20, 10], axis=0), cells.repeat([90, 5, 5], axis=0)
    right = np.r_[[True] * 15, [False] * 15, [True] * 8, [False] * 2]
    found = group_accuracy(right, tested, trained, (2, 2))
    assert found.ranked == [(0, 1), (1, 1), (0, 0)] and np.isnan(found.accuracy[1, 0])
    means = found.worst, found.balanced, found.weighted, found.overall
    assert means == pytest.approx((0.25, 2.05 / 3, 0.9 + 0.05 * 1.05, 23 / 40))
    wilson = binomtest(5, 20).proportion_ci(method="wilson")
    assert [end[0, 1] for end in found.interval] == pytest.approx(list(wilson))
