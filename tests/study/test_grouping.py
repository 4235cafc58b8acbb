"""Which runs may be averaged. A wrong answer here is a wrong published figure."""

import pytest

from lightning_corrdis.study.report.grouping import by_section, seeds_of
from lightning_corrdis.study.report.runs import read_runs

PAIR = "entanglement/pair"


def sort(folder):
    return by_section(read_runs(folder))


def sizes(folder):
    (runs,) = sort(folder).values()
    return [(*names, size) for names, size in seeds_of(runs).size().items()]


def test_only_seeds_are_pooled_and_numbers_sort_as_numbers(add_run, tmp_path):
    for sigma in ("inf", 10, 2):
        add_run({}, sigma=sigma, strength=10, method="BetaVAE")
        add_run({}, sigma=sigma, strength=10)
        for seed in range(2):
            add_run({}, sigma=sigma, seed=seed, strength=[8, 8.0][seed])
    labels = {"BetaTCVAE (8)": 2, "BetaTCVAE (10)": 1, "BetaVAE (10)": 1}
    assert sizes(tmp_path) == [(s, *row) for s in ("2", "10", "inf") for row in labels.items()]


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
def test_other_data_or_scoring_is_another_section(add_run, tmp_path, change, said):
    add_run({PAIR: 0.1})
    add_run({PAIR: 0.9}, seed=1, **change)
    assert sorted(said in title for title in sort(tmp_path)) == [False, True]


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
        ({"model": {"encoder": "none"}}, "encoder=none"),
        ({"method": "BetaVAE", "network": "Deep"}, "network=Deep"),
    ],
)
def test_other_training_is_another_label(add_run, tmp_path, change, said):
    add_run({PAIR: 0.1})
    add_run({PAIR: 0.9}, seed=1, **change)
    assert sorted(said in label for _, label, _ in sizes(tmp_path)) == [False, True]


def test_only_two_recorded_fingerprints_part_runs(add_run, tmp_path):
    add_run({})
    add_run({}, method="Mine", fingerprint="a", view="latents")
    assert len(sort(tmp_path)) == 1
    add_run({}, method="Mine", fingerprint="b", view="latents")
    assert len(sort(tmp_path)) == 3


def test_runs_with_pairs_leave_the_other_labels_short(add_run, tmp_path):
    add_run({})
    add_run({}, method="AdaGVAE", pairing="causal", changed=1, batch_size=32, steps=9, max_steps=9)
    labels = [label for _, label, _ in sizes(tmp_path)]
    assert labels == ["BetaTCVAE (8)", "AdaGVAE (8), pairing=causal, steps=9"]


def test_only_two_recorded_formulas_of_a_method_part_runs(add_run, tmp_path):
    add_run({}, seed=0)
    add_run({}, seed=1, code={"elsewhere.Model": "c1"})
    add_run({}, seed=2, code={"elsewhere.Model": "c1"})
    assert [size for *_, size in sizes(tmp_path)] == [3]
    add_run({}, seed=3, code={"elsewhere.Model": "c2"})
    assert sorted(size for *_, size in sizes(tmp_path)) == [1, 1, 2]


@pytest.mark.parametrize(("declared", "setting"), [(True, "{}"), (False, "sparsity={}")])
def test_a_users_swept_argument_is_its_setting(add_run, tmp_path, declared, setting):
    for weight in (1, 2):
        strength = weight if declared else None
        add_run({}, method="Mine", strength=strength, model={"beta": 0, "sparsity": weight})
    (runs,) = sort(tmp_path).values()
    assert list(runs.recipe) == ["Mine"] * 2
    assert list(runs.setting) == [setting.format(weight) for weight in (1, 2)]


def test_what_happened_in_a_run_splits_nothing(add_run, tmp_path):
    add_run({}, steps=10, stopped_by_trainer=True, notes=["a"], warnings={"wild": ["mig"]})
    add_run({}, steps=20, stopped_by_trainer=True, seed=1)
    add_run({}, seed=2)
    assert sizes(tmp_path) == [("0.2", "BetaTCVAE (8)", 3)]


def test_adapting_some_runs_splits_nothing_and_a_repeated_seed_counts_once(add_run, tmp_path):
    adaptation = {"maps": ["gp", "linear"], "labels": [100]}
    add_run({PAIR: 0.5})
    add_run({PAIR: 0.6, f"adapted_100/{PAIR}": 0.1}, adaptation=adaptation)
    add_run({PAIR: 0.4}, sigma=0.4, adaptation=adaptation | {"adapted_100": {"latents": [1, 2]}})
    assert sizes(tmp_path) == [("0.2", "BetaTCVAE (8)", 1), ("0.4", "BetaTCVAE (8)", 1)]
    (runs,) = sort(tmp_path).values()
    assert list(runs.iloc[0][[PAIR, f"adapted_100_gp/{PAIR}"]]) == [0.5, 0.1]
