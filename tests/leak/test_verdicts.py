"""What `audit` says and stores of a verdict."""

import numpy as np
import pytest
from scipy.stats import ortho_group

from lightning_corrdis import audit

pytestmark = pytest.mark.filterwarnings("ignore::lightning_corrdis.errors.CorrdisWarning")


def birds(rows=3000):
    """Class and background agree in 95% of the training rows, and in half of the others."""
    rng = np.random.default_rng(0)
    split = np.repeat([0, 1, 2], [rows * 6 // 10, rows // 10, rows * 3 // 10])
    y = rng.integers(2, size=rows)
    return np.c_[y, y ^ (rng.random(rows) < np.where(split == 0, 0.05, 0.5))], split, rng


def judged(codes, factors, metrics=("leak",), **more):
    names = ["y", "place"]
    return audit(codes, names, factors=factors, factor_names=names, metrics=metrics, **more)


def test_a_noisy_clean_code_is_separate_though_the_papers_score_is_high():
    factors, split, rng = birds()
    codes = factors + [0.6, 0.1] * rng.normal(size=factors.shape)
    record = judged(codes, factors, ["leak", "entanglement"], split=split)
    assert record.scores["entanglement/pair"] > 0.3
    assert record.verdicts[0]["verdict"] == "separate"


def test_a_leak_is_given_with_its_direction():
    factors, _, rng = birds()
    record = judged(factors @ [[1, 0], [-0.4, 1]] + 0.02 * rng.normal(size=(3000, 2)), factors)
    larger = max(record.verdicts[0]["directions"], key=lambda each: each["leak"])
    assert (larger["source"], larger["target"], larger["latent"]) == ("place", "y", 0)
    assert record.scores["leak/pair_low"] < 0.4 < record.scores["leak/pair_high"]


def test_undecided_says_what_would_decide():
    factors, _, rng = birds(400)
    (found,) = judged(factors + 0.4 * rng.normal(size=factors.shape), factors).verdicts
    assert found["verdict"] == "undecided" and found["units_to_decide"] > 400
    assert {(y, place) for y, place, _ in found["scarce"]} == {("0", "1"), ("1", "0")}


def test_a_factor_that_is_not_held_has_a_reason_in_place_of_a_leak():
    factors, _, rng = birds()
    record = judged(factors * [1, 0] + 0.1 * rng.normal(size=factors.shape), factors)
    assert (record.verdicts[0]["verdict"], record.verdicts[0]["held"]) == (
        "not_held",
        [True, False],
    )
    assert "leak/pair" not in record.scores
    assert any("leak/pair" in keys for keys in record.protocol["skipped"])


def test_copies_do_not_narrow_the_interval():
    factors, _, rng = birds(300)
    codes = factors + 0.5 * rng.normal(size=factors.shape)
    once, often = (judged(np.tile(codes, (n, 1)), np.tile(factors, (n, 1))) for n in (1, 10))
    assert often.scores["leak/pair_high"] == pytest.approx(once.scores["leak/pair_high"])


def test_a_narrow_code_in_which_no_latent_holds_a_factor_gets_the_wide_view():
    factors, _, rng = birds()
    codes = rng.normal(size=(3000, 60))
    codes += 0.3 * factors @ rng.choice([-1, 1], (2, 60))
    record = judged(codes, factors)
    assert (record.verdicts[0]["view"], record.verdicts[0]["verdict"]) == ("wide", "separate")


def test_an_embedding_shows_its_worst_group_in_any_rotation():
    factors, split, rng = birds()
    codes = rng.normal(size=(3000, 80))
    codes[:, :2] += factors * [1.5, 8]
    record, turned = (
        judged(codes @ rotation, factors, ["shortcuts", "leak"], split=split, view="wide")
        for rotation in (np.eye(80), ortho_group.rvs(80, random_state=0))
    )
    scores = record.scores
    assert scores["worst_group/y"] < 0.4 < 0.9 < scores["weighted_accuracy/y"]
    assert f"{scores['worst_group/y']:.2f}" in record.summary
    assert scores["probe_leak/y"] > 1 and scores["parity_gap/y"] > 0.5 > scores["parity_gap/place"]
    assert scores["angle/pair"] > 80 and record.verdicts[0]["verdict"] == "separate"
    assert np.sum(record.matrices["group_rows/y"]) == 900
    # Standardising is not exactly the same after a rotation, so the probes differ a little.
    for key, within in ("worst_group/y", 0.02), ("weighted_accuracy/y", 0.02), ("angle/pair", 1):
        assert turned.scores[key] == pytest.approx(scores[key], abs=within)


def embedded(factors, rng, width=96):
    return np.pad(factors * [4, 6], [(0, 0), (0, width - 2)]) + rng.normal(
        size=(len(factors), width)
    )


def test_a_background_needs_no_label_in_the_training_rows():
    factors, split, rng = birds(1500)
    labels = {"y": factors[:, 0], "place": np.where(split == 0, np.nan, factors[:, 1])}
    codes = embedded(factors, rng, width=64)
    part = audit(codes, ["y", "place"], factors=labels, split=split, metrics="all")
    whole = {"y": factors[:, 0], "place": factors[:, 1]}
    full = audit(codes, ["y", "place"], factors=whole, split=split, metrics=["leak", "shortcuts"])
    assert part.verdicts[0]["verdict"] == "separate"
    assert part.scores["worst_group/y"] == full.scores["worst_group/y"]
    assert not {"dci/disentanglement", "entanglement/pair", "parity/pair", "mcc"} & {*part.scores}


def test_numbered_classes_score_as_named_ones_do():
    rng = np.random.default_rng(0)
    label, place = rng.integers(24, size=1200), rng.integers(2, size=1200)
    codes = 0.5 * rng.normal(size=(24, 8))[label] + rng.normal(size=(1200, 8))
    numbered, named = (
        audit(codes, factors={"label": own, "place": place}, metrics=["shortcuts"]).scores
        for own in (label, np.char.add("c", label.astype(str)))
    )
    assert numbered["probe_accuracy/label"] == named["probe_accuracy/label"] < 0.4
    assert numbered["worst_group/label"] == named["worst_group/label"]


def test_a_wide_code_scores_the_same_in_any_units():
    factors, split, rng = birds(1000)
    codes = embedded(factors, rng) @ ortho_group.rvs(96, random_state=0)
    plain, scaled = (
        judged(codes * units, factors, ("leak", "shortcuts"), split=split).scores
        for units in (1, rng.lognormal(0, 4, 96))
    )
    assert plain["angle/pair"] > 80 and scaled == pytest.approx(plain, abs=0.01)


def test_a_background_that_is_labelled_late_has_its_correlation():
    factors, _, rng = birds(2000)
    split = np.where(np.arange(2000) < 600, 0, 2)
    late = np.where((split == 0)[:, None] & [False, True], np.nan, factors)
    record = judged(factors + 0.1 * rng.normal(size=(2000, 2)), late, split=split)
    assert record.scores["data/pearson_r"] == pytest.approx(np.corrcoef(factors[600:].T)[0, 1])
