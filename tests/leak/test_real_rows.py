"""The default verdict, on rows with subjects, wrong labels, extra columns and sites."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit
from scipy.stats import ortho_group

from lightning_corrdis import ConditionalLeak, audit, conditional_leak
from lightning_corrdis.metrics.probe import group_accuracy

pytestmark = pytest.mark.filterwarnings("ignore::lightning_corrdis.errors.CorrdisWarning")


def judged(data, **options):
    return audit(data, ["a", "b"], metrics=["leak"], **options).verdicts[0]


def correlated(rng, rows=3000, r=0.7):
    return rng.multivariate_normal([0, 0], [[1, r], [r, 1]], rows).T


def coded(rng, *latents, width=4, noise=0.2):
    codes = noise * rng.normal(size=(len(latents[0]), width))
    codes[:, : len(latents)] += np.column_stack(latents)
    return codes


def frame(codes, **columns):
    return pd.DataFrame(codes).add_prefix("z").assign(**columns)


def test_the_verdict_meets_its_targets_on_a_part_of_the_calibration(known):
    rng, words = np.random.default_rng(0), {0: [], 1: []}
    for fault, (r, noise), leaks in itertools.product(
        known.FAULTS, [(0.8, 0.1), (0.6, 0.3)], (0, 1)
    ):
        if not (leaks and fault == "30 subjects"):
            leak = leaks * (1 if "sites" in fault else 0.6)
            words[leaks].append(judged(known.real_rows(fault, r, noise, leak, rng))["verdict"])
    assert "entangled" not in words[0] and "separate" not in words[1]
    assert np.mean(np.equal(words[1], "entangled")) >= 0.85


def test_repeating_each_subjects_row_adds_no_evidence():
    rng = np.random.default_rng(0)
    a, b = (correlated(rng, 150) > 0) * 1
    codes, who = coded(rng, a + 0.3 * b, b), np.repeat(np.arange(150), 20)
    once = conditional_leak(codes, np.c_[a, b])[0, 1]
    often = conditional_leak(codes[who], np.c_[a, b][who], subjects=who)[0, 1]
    assert (often.units, often.rows) == (150, 3000)
    np.testing.assert_allclose([often.low, often.high], [once.low, once.high], atol=0.02)


def test_subjects_who_each_respond_in_their_own_way_are_no_leak():
    who, held = np.repeat(np.arange(30), 60), []
    for rng in map(np.random.default_rng, range(20)):
        a, b = rng.integers(2, size=(2, len(who)))
        codes = coded(rng, a + 0.6 * rng.normal(size=30)[who] * b, b)
        held.append(conditional_leak(codes, np.c_[a, b], subjects=who)[0, 1].low == 0)
    assert np.mean(held) >= 0.9


@pytest.mark.parametrize("view", ["latents", "wide"])
def test_a_coin_for_each_subject_is_not_held_by_an_embedding_of_who_they_are(view):
    who = np.repeat(np.arange(20), 40)
    for rng in map(np.random.default_rng, range(3)):
        codes = rng.normal(size=(20, 100))[who] + 0.3 * rng.normal(size=(800, 100))
        a, b = (rng.permutation(20)[who] % 2 for _ in range(2))
        found = judged(frame(codes, a=a, b=b, patient_id=who), view=view)
        assert True not in found["held"] and found["units"] == 20


def test_rows_that_name_no_subject_add_one_unit():
    rng, who = np.random.default_rng(0), np.arange(900.0) % 30
    a, b = rng.integers(2, size=(2, 900))
    who[600:] = np.nan
    assert judged(frame(coded(rng, a, b), a=a, b=b, patient_id=who))["units"] == 31


def test_the_torchmetric_counts_subjects_with_large_numbers():
    rng, who = np.random.default_rng(0), np.repeat(np.arange(50), 10)
    factors = rng.integers(2, size=(50, 2))[who]
    metric = ConditionalLeak(["a", "b"])
    metric.update(*map(torch.tensor, (coded(rng, *factors.T), factors, 10**12 + who)))
    assert metric.verdicts()[0]["units"] == 50


def test_a_split_that_shares_subjects_is_named_beside_the_accuracies():
    rng, who = np.random.default_rng(0), np.arange(600) % 60
    a, b = rng.integers(2, size=(2, 60))[:, who]
    table = frame(coded(rng, a, b), a=a, b=b, subject=who)
    for split, is_shared in (None, False), (np.repeat([0, 2], 300), True):
        record = audit(table, ["a", "b"], split=split, metrics=["shortcuts"])
        causes = [cause for cause, keys in record.warnings.items() if "worst_group/a" in keys]
        assert any("subjects" in cause for cause in causes) == is_shared


def test_a_groups_interval_counts_subjects():
    who, groups = np.repeat(np.arange(10), 50), np.zeros((500, 2), int)
    by_rows = group_accuracy(who < 7, groups, groups, (1, 1), who)
    by_subjects = group_accuracy(np.arange(10) < 7, groups[:10], groups[:10], (1, 1))
    np.testing.assert_allclose(by_rows.interval, by_subjects.interval)


def test_a_leak_that_wrong_labels_explain_is_undecided_unless_they_are_exact():
    rng = np.random.default_rng(0)
    a = rng.integers(2, size=3000)
    b = a ^ (rng.random(3000) < 0.05)
    table = frame(coded(rng, a, b, noise=0.1), a=a ^ (rng.random(3000) < 0.02), b=b)
    found, exact = judged(table), judged(table, exact_labels=True)
    assert (found["verdict"], exact["verdict"]) == ("undecided", "entangled")
    assert found["leak"] == exact["leak"] and "--exact-labels" in found["text"]


def test_wrong_labels_do_not_lend_a_wide_codes_direction_to_an_absent_factor():
    rng = np.random.default_rng(0)
    a = rng.integers(2, size=3000)
    b = a ^ (rng.random(3000) < 0.05)
    codes = coded(rng, 9.0 * a, width=80, noise=1) @ ortho_group.rvs(80, random_state=0)
    table = frame(codes, a=a ^ (rng.random(3000) < 0.05), b=b)
    assert judged(table, exact_labels=True)["verdict"] == "entangled"
    assert judged(table)["label_error"]


@pytest.mark.parametrize(("leak", "word"), [(0, "separate"), (0.6, "entangled")])
def test_the_models_own_output_is_named_and_not_held_fixed(leak, word):
    rng = np.random.default_rng(0)
    a, b = (correlated(rng) > 0) * 1
    codes = coded(rng, a + leak * b, b)
    found = judged(frame(codes, a=a, b=b, prob=expit(codes @ [6, 2, 0, 0] - 4)))
    assert (found["verdict"], found["turning"], found["held_fixed"]) == (word, ["prob"], [])


def test_a_column_of_which_rows_the_model_got_right_makes_no_leak():
    for rng in map(np.random.default_rng, range(5)):
        a, b = (correlated(rng) > 0) * 1
        codes = coded(rng, a, b, noise=0.4)
        table = frame(codes, a=a, b=b, correct=(codes[:, :2].sum(1) > 1) == a)
        assert judged(table)["verdict"] != "entangled"


def test_wrong_labels_among_classes_with_a_latent_each_make_no_leak():
    for rng in map(np.random.default_rng, range(5)):
        a = rng.integers(4, size=2000)
        b, wrong = a % 2 ^ (rng.random(2000) < 0.05), rng.random(2000) < 0.05
        codes = coded(rng, *np.eye(4)[a].T, b, width=5)
        assert judged(frame(codes, a=(a + wrong) % 4, b=b))["label_error"]


def test_a_guessed_cause_leaves_the_verdict_open_and_a_declared_one_is_held_fixed():
    rng = np.random.default_rng(0)
    a, (b, c) = rng.normal(size=3000), correlated(rng)
    table = frame(coded(rng, a + 0.7 * c, b, c), a=a, b=b, c=c)
    guessed, declared = judged(table), judged(table, factors=["a", "b", "c"])
    assert (guessed["verdict"], guessed["turning"]) == ("undecided", ["c"])
    assert "--factors" in guessed["text"] and "--ignore" in guessed["text"]
    assert (declared["verdict"], declared["held_fixed"]) == ("separate", ["c"])


@pytest.mark.parametrize(
    ("slopes", "size"), [([0] * 9 + [1], 0.1**0.5), ([-0.5, 0.5], 0.5), ([0] * 39 + [1], 0.16)]
)
def test_a_leak_in_part_of_the_rows_counts_and_is_placed(slopes, size):
    rng = np.random.default_rng(0)
    (a, b), site = correlated(rng, 6000, 0.5), rng.integers(len(slopes), size=6000)
    found = judged(frame(coded(rng, a + np.array(slopes)[site] * b, b), a=a, b=b, site=site))
    (part,) = (each["part"] for each in found["directions"] if each["part"])
    assert found["verdict"] == "entangled" and found["leak"] == pytest.approx(size, abs=0.04)
    assert (
        part["factor"] == "site" and part["low"] < abs(slopes[int(part["values"])]) < part["high"]
    )


def test_a_rare_group_that_is_moved_half_way_is_entangled():
    rng = np.random.default_rng(0)
    a, b = rng.integers(2, size=8000), (rng.random(8000) < 0.02) * 1
    found = judged(frame(coded(rng, a + 0.5 * b, b, noise=0.1), a=a, b=b))
    (rare,) = (each["rare"] for each in found["directions"] if each["rare"])
    assert found["verdict"] == "entangled" and found["leak"] < 0.16
    assert (rare["values"], rare["size"]) == ("1", pytest.approx(0.5, abs=0.03))


@pytest.mark.parametrize("width", [63, 64, 300])
def test_the_view_follows_the_code_and_not_its_columns(width):
    rng = np.random.default_rng(0)
    a, b = correlated(rng, 1500)
    codes = coded(rng, a + b, b, width=width)
    padded, turned = (
        judged(frame(codes @ turn, a=a, b=b))
        for turn in (np.eye(width), ortho_group.rvs(width, random_state=0))
    )
    assert (padded["view"], padded["verdict"], turned["view"]) == ("latents", "entangled", "wide")


def test_with_several_pairs_the_score_is_the_largest_leak():
    rng = np.random.default_rng(0)
    a, b, c, d = factors = rng.integers(4, size=(4, 3000))
    metric = ConditionalLeak(list("abcd"), pairs=[("a", "b"), ("c", "d")])
    metric.update(torch.tensor(coded(rng, a + 0.3 * b, b, c, d)), torch.tensor(factors.T))
    scores = {key: value.item() for key, value in metric.compute().items()}
    assert scores["leak/pair"] == scores["leak/a~b"] == pytest.approx(0.3, abs=0.02)
    assert scores["leak/c~d"] < 0.03


def test_a_latent_that_is_dead_in_one_part_of_the_rows_is_judged():
    rng = np.random.default_rng(0)
    factors = rng.integers(5, size=(4000, 3))
    codes = factors + rng.normal(0, 0.1, factors.shape)
    codes[:, 0] = np.where(
        factors[:, 2] == 0, 0, codes[:, 0] + factors[:, 1] * (factors[:, 2] - 2.5)
    )
    assert conditional_leak(codes, factors)[0, 1].verdict == "entangled"
