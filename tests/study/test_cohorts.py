"""Which runs may be averaged. A wrong answer here is a wrong published figure."""

import pytest

from lightning_corrdis.study.report.cohorts import families
from lightning_corrdis.study.report.results import collect

PAIR = "entanglement/pair"


def sort(folder):
    return families(collect(folder).results)


def sizes(series):
    return {sigma: len(runs) for sigma, runs in series.by_sigma.items()}


def test_seeds_are_pooled_and_infinity_sorts_last(add_run, tmp_path):
    for sigma in ("inf", 10, 0.2):
        for seed in range(2):
            add_run({PAIR: 0.1}, sigma=sigma, seed=seed, strength=[8, 8.0][seed])
    (family,) = sort(tmp_path)
    (series,) = family.leading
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
        ({"from_a_later_release": 1}, "from_a_later_release=1"),
        ({"data": {"inverted": True}}, "data.inverted=True"),
    ],
)
def test_other_data_or_scoring_is_another_family(add_run, tmp_path, change, said):
    add_run({PAIR: 0.1})
    add_run({PAIR: 0.9}, seed=1, **change)
    assert sorted(said in family.label for family in sort(tmp_path)) == [False, True]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"steps": 50, "max_steps": 50}, "steps=50"),
        ({"precision": "bf16"}, "precision=bf16"),
        ({"prior": "flow"}, "prior=flow"),
        ({"pairing": "causal", "changed": 1}, "pairing=causal"),
        ({"versions": {"torch": "3"}}, "versions.torch=3"),
        ({"model": {"latents": 20}}, "model.latents=20"),
        ({"model": {"dropout": 0.5}}, "model.dropout=0.5"),
        ({"class_path": "mine.BetaTCVAE"}, "model.module=mine"),
        ({"method": "BetaVAE", "model": {"latents": 20}}, "model.latents=20"),
    ],
)
def test_other_training_is_another_series(add_run, tmp_path, change, said):
    add_run({PAIR: 0.1})
    add_run({PAIR: 0.9}, seed=1, **change)
    (family,) = sort(tmp_path)
    assert sorted(said in series.label for series in family.leading) == [False, True]


def test_runs_with_pairs_leave_the_other_labels_short(add_run, tmp_path):
    add_run({})
    add_run({}, method="AdaGVAE", pairing="causal", changed=1, batch_size=32, steps=9, max_steps=9)
    labels = [series.label for series in sort(tmp_path)[0].leading]
    assert labels == ["BetaTCVAE (8)", "AdaGVAE (8), pairing=causal, steps=9"]


def test_methods_are_averaged_only_where_each_covers_every_sigma(add_run, tmp_path):
    for sigma in (0.2, 0.4, "inf"):
        for strength in (1, 10):
            add_run({}, sigma=sigma, strength=strength)
            add_run({}, sigma=sigma, strength=strength, method="FactorVAE", model={"width": 9})
    add_run({}, method="BetaVAE")
    add_run({}, strength=99)
    (family,) = sort(tmp_path)
    assert {series.label: sizes(series) for series in family.leading} == {
        "2 methods": {"0.2": 4, "0.4": 4, "inf": 4},
        "BetaTCVAE (99)": {"0.2": 1},
        "BetaVAE (8)": {"0.2": 1},
    }
    assert len(family.runs) == 14


def test_a_users_own_strength_argument_is_an_axis(add_run, tmp_path):
    for weight in (1, 2):
        add_run({}, method="Mine", strength=weight, model={"beta": 0, "sparsity": weight})
    assert [series.label for series in sort(tmp_path)[0].leading] == ["Mine (1, 2)"]


def test_adapting_some_runs_splits_nothing_and_a_repeated_seed_counts_once(add_run, tmp_path):
    adaptation = {"maps": ["gp", "linear"], "labels": [100]}
    add_run({PAIR: 0.5})
    add_run({PAIR: 0.5, f"adapted_100/{PAIR}": 0.1}, adaptation=adaptation)
    add_run({PAIR: 0.4}, sigma=0.4, adaptation=adaptation | {"adapted_100": {"latents": [1, 2]}})
    add_run({PAIR: 0.1}, sigma="inf", skipped={"ood/*": "nothing is unseen"})
    (family,) = sort(tmp_path)
    (series,) = family.leading
    assert (sizes(series), family.repeats) == ({"0.2": 1, "0.4": 1, "inf": 1}, 1)
    assert series.by_sigma["0.2"][0].scores == {PAIR: 0.5, f"adapted_100_gp/{PAIR}": 0.1}


def test_scores_from_the_middle_of_training_are_left_out(add_run, tmp_path):
    add_run({PAIR: 0.5})
    add_run({PAIR: 0.9}, seed=1, steps=1000, name="early")
    assert len(sort(tmp_path)[0].runs) == 1
    assert collect(tmp_path).missing == {"early": "at step 1000 of 4000"}
