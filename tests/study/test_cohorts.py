"""Which runs may be averaged. A wrong answer here is a wrong published figure."""

import pytest

from lightning_corrdis.study.report.cohorts import cohorts
from lightning_corrdis.study.report.results import collect

PAIR = "entanglement/pair"


def sort(folder):
    return cohorts(collect(folder).results)


def sizes(series):
    return {sigma: len(runs) for sigma, runs in series.by_sigma.items()}


def test_seeds_are_pooled_and_infinity_sorts_last(add_run, tmp_path):
    for sigma in ("inf", 10, 0.2):
        for seed in range(2):
            add_run({PAIR: 0.1}, sigma=sigma, seed=seed, strength=[8, 8.0][seed])
    (cohort,) = sort(tmp_path)
    (series,) = cohort.series
    assert series.label == "BetaTCVAE (8)"
    assert list(sizes(series).items()) == [("0.2", 2), ("10", 2), ("inf", 2)]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"kernel": "gaussian"}, "gaussian"),
        ({"source": "shapes3d"}, "shapes3d,"),
        ({"pair": ["object_color", "azimuth"]}, "object_color"),
        ({"resolution": 64}, "resolution=64"),
        ({"train_rows": 500}, "train_rows=500"),
        ({"command": "adapt"}, "command=adapt"),
        ({"trees": "sklearn"}, "trees=sklearn"),
        ({"data": {"from_a_later_release": 1}}, "data.from_a_later_release=1"),
        ({"data": {"invert": True}}, "data.invert=True"),
    ],
)
def test_other_data_or_scoring_is_another_cohort(add_run, tmp_path, change, said):
    add_run({PAIR: 0.1})
    add_run({PAIR: 0.9}, seed=1, **change)
    assert sorted(said in cohort.label for cohort in sort(tmp_path)) == [False, True]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"steps": 50, "max_steps": 50}, "steps=50"),
        ({"precision": "32-true"}, "precision=32-true"),
        ({"prior": "flow"}, "prior=flow"),
        ({"pairing": "causal", "changed": 1}, "pairing=causal"),
        ({"versions": {"torch": "3"}}, "versions.torch=3"),
        ({"latent_count": 20}, "latent_count=20"),
        ({"model": {"dropout": 0.5}}, "dropout=0.5"),
        ({"class_path": "mine.BetaTCVAE"}, "module=mine"),
        ({"method": "BetaVAE", "model": {"encoder": "Deep"}}, "encoder=Deep"),
    ],
)
def test_other_training_is_another_series(add_run, tmp_path, change, said):
    add_run({PAIR: 0.1})
    add_run({PAIR: 0.9}, seed=1, **change)
    (cohort,) = sort(tmp_path)
    assert sorted(said in series.label for series in cohort.series) == [False, True]


def test_only_two_recorded_fingerprints_part_runs(add_run, tmp_path):
    add_run({})
    add_run({}, method="Mine", fingerprint="a", view="latents")
    assert len(sort(tmp_path)) == 1
    add_run({}, method="Mine", fingerprint="b", view="latents")
    assert len(sort(tmp_path)) == 3


def test_runs_with_pairs_leave_the_other_labels_short(add_run, tmp_path):
    add_run({})
    add_run({}, method="AdaGVAE", pairing="causal", changed=1, batch_size=32, steps=9, max_steps=9)
    labels = [series.label for series in sort(tmp_path)[0].series]
    assert labels == ["BetaTCVAE (8)", "AdaGVAE (8), pairing=causal, steps=9"]


def test_methods_and_strengths_are_never_averaged(add_run, tmp_path):
    for sigma in (0.2, "inf"):
        for strength in (10, 2):
            add_run({}, sigma=sigma, strength=strength)
            add_run({}, sigma=sigma, strength=strength, method="BetaVAE")
    (cohort,) = sort(tmp_path)
    labels = ["BetaTCVAE (2)", "BetaTCVAE (10)", "BetaVAE (2)", "BetaVAE (10)"]
    assert [series.label for series in cohort.series] == labels
    assert all(sizes(series) == {"0.2": 1, "inf": 1} for series in cohort.series)


@pytest.mark.parametrize(("declared", "setting"), [(True, "{}"), (False, "sparsity={}")])
def test_a_users_swept_argument_is_its_setting(add_run, tmp_path, declared, setting):
    for weight in (1, 2):
        strength = weight if declared else None
        add_run({}, method="Mine", strength=strength, model={"beta": 0, "sparsity": weight})
    found = [(series.recipe, series.setting) for series in sort(tmp_path)[0].series]
    assert found == [("Mine", setting.format(weight)) for weight in (1, 2)]


def test_what_happened_in_a_run_splits_nothing(add_run, tmp_path):
    add_run({}, steps=10, stopped_by_trainer=True, notes=["a"], warnings={"wild": ["mig"]})
    add_run({}, steps=20, stopped_by_trainer=True, seed=1)
    add_run({}, seed=2)
    assert [sizes(series) for series in sort(tmp_path)[0].series] == [{"0.2": 3}]


def test_adapting_some_runs_splits_nothing_and_a_repeated_seed_counts_once(add_run, tmp_path):
    adaptation = {"maps": ["gp", "linear"], "labels": [100]}
    add_run({PAIR: 0.5})
    add_run({PAIR: 0.5, f"adapted_100/{PAIR}": 0.1}, adaptation=adaptation)
    add_run({PAIR: 0.4}, sigma=0.4, adaptation=adaptation | {"adapted_100": {"latents": [1, 2]}})
    add_run({PAIR: 0.1}, sigma="inf", skipped={"ood/*": "nothing is unseen"})
    (cohort,) = sort(tmp_path)
    (series,) = cohort.series
    assert (sizes(series), cohort.repeats) == ({"0.2": 1, "0.4": 1, "inf": 1}, 1)
    assert series.by_sigma["0.2"][0].scores == {PAIR: 0.5, f"adapted_100_gp/{PAIR}": 0.1}


def test_scores_from_the_middle_of_training_are_left_out(add_run, tmp_path):
    add_run({PAIR: 0.5})
    add_run({PAIR: 0.9}, seed=1, steps=1000, name="early")
    assert len(sort(tmp_path)[0].runs) == 1
    assert collect(tmp_path).missing == {"early": "at step 1000 of 4000"}
