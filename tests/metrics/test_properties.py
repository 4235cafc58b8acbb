"""What every score must do on ideal, useless, reordered and awkward codes."""

import math
import subprocess
import sys
import warnings

import numpy as np
import pytest

from lightning_corrdis import metrics
from lightning_corrdis.errors import CorrdisError

ROWS = 1500


@pytest.fixture
def factors(rng):
    return rng.integers([2, 3, 4], size=(ROWS, 3))


def mixed(factors, latents, rng):
    mixing = rng.normal(size=(factors.shape[1], latents))
    return factors @ mixing + 0.3 * rng.normal(size=(len(factors), latents))


def undefined(scores):
    return {key for key, value in scores.items() if math.isnan(value)}


def test_ideal_codes_score_near_one(score_all, factors, rng):
    scores = score_all(factors + 0.001 * rng.normal(size=factors.shape), factors)
    high = ["disentanglement", "completeness", "informativeness", "mig", "modularity", "irs"]
    assert min(scores[key] for key in [*high, "explicitness"]) > 0.98
    assert max(scores[key] for key in ["entanglement", "total_correlation"]) < 0.01


def test_noise_scores_near_zero(score_all, factors, rng):
    scores = score_all(rng.normal(size=(ROWS, 5)), factors)
    assert max(scores[key] for key in ["disentanglement", "completeness", "mig", "sap"]) < 0.04
    assert scores["explicitness"] == pytest.approx(0.5, abs=0.05)
    assert scores["informativeness"] == pytest.approx((1 / 2 + 1 / 3 + 1 / 4) / 3, abs=0.05)


def test_order_of_rows_latents_and_factors_changes_nothing(score_all, factors, rng):
    codes = mixed(factors, 4, rng)
    rows = np.r_[rng.permutation(1000), 1000 + rng.permutation(500)]
    shuffled = score_all(codes[rows][:, [2, 0, 3, 1]], factors[rows][:, [1, 2, 0]])
    assert shuffled == pytest.approx(score_all(codes, factors), abs=1e-6)


@pytest.mark.parametrize("latents", [2, 7])
def test_fewer_and_more_latents_than_factors(score_all, factors, latents, rng):
    scores = score_all(mixed(factors, latents, rng), factors)
    del scores["total_correlation"], scores["wasserstein"]
    assert all(0 <= value <= 1 for value in scores.values()), scores


def test_dead_latents_move_only_the_scores_that_count_latents(score_all, factors, rng):
    codes = mixed(factors, 3, rng)
    alive, padded = score_all(codes, factors), score_all(np.c_[[0.1] * ROWS, codes], factors)
    assert padded.pop("modularity") == pytest.approx(alive.pop("modularity") * 3 / 4)
    assert padded.pop("latent_information") == pytest.approx(alive.pop("latent_information") / 2)
    assert 1 - padded.pop("completeness") == pytest.approx(
        (1 - alive.pop("completeness")) * math.log(3, 4)
    )
    assert padded == pytest.approx(alive, abs=1e-6)


def test_a_collapsed_code_scores_zero(score_all, factors):
    scores = score_all(np.full((ROWS, 3), 0.1), factors)
    assert undefined(scores) == {"wasserstein_norm"}
    assert scores["explicitness"] == 0.5
    for key in ["disentanglement", "completeness", "mig", "modularity", "sap", "irs", "parity"]:
        assert scores[key] == pytest.approx(0, abs=1e-12), key


def test_what_one_factor_or_one_latent_leaves_undefined(score_all, factors, rng):
    codes = mixed(factors, 2, rng)
    assert undefined(score_all(codes, factors[:, :1])) == {
        "disentanglement", "modularity", "entanglement", "parity",
    }  # fmt: skip
    assert undefined(score_all(codes[:, :1], factors[:, :2])) == {
        "completeness", "mig", "sap", "latent_information",
    }  # fmt: skip


def test_a_constant_factor(score_all, factors, rng):
    factors[:, 2] = 7
    assert undefined(score_all(mixed(factors, 2, rng), factors)) == {"mig", "explicitness"}


def test_missing_and_repeated_combinations_and_classes(score_all, rng):
    combinations = np.array([[0, 0], [0, 5], [2, 5], [2, 9], [3, 0]], dtype=float)
    factors = rng.choice(combinations, ROWS, p=[0.4, 0.3, 0.1, 0.1, 0.1])
    factors[:30, 0], factors[-30:, 0] = 1, 4
    scores = score_all(factors + 0.01 * rng.normal(size=factors.shape), factors)
    assert not undefined(scores)
    assert scores["informativeness"] == pytest.approx(1 - 30 / 500 / 2)


def test_continuous_factors(score_all, rng):
    factors = np.c_[rng.uniform(size=ROWS), 1e6 + rng.normal(size=ROWS)]
    scores = score_all(factors - factors.mean(0), factors, continuous=[True, True])
    assert min(scores[key] for key in ["disentanglement", "informativeness", "sap"]) > 0.98
    assert scores["mig"] > 0.9


ON_A_SAMPLE = {
    "trees": metrics.fit_trees,
    "information": metrics.mutual_information,
    "irs": metrics.irs,
    "sap": lambda *sample: metrics.sap_matrix(*sample, *sample),
    "explicitness": lambda *sample: metrics.explicitness(*sample, *sample),
}
ON_CODES = {
    "total_correlation": lambda codes, _: metrics.total_correlation(codes),
    "wasserstein": lambda codes, _: metrics.wasserstein_correlation(codes),
    "latent_information": lambda codes, _: metrics.latent_information(codes),
}


@pytest.mark.parametrize("name", ON_A_SAMPLE | ON_CODES)
def test_too_few_rows_warn_and_bad_values_are_located(name, factors, rng):
    metric, codes = (ON_A_SAMPLE | ON_CODES)[name], mixed(factors[:20], 2, rng)
    with pytest.warns(metrics.FewRowsWarning, match="20"):
        metric(codes, factors[:20])
    for bad in (np.nan, -np.inf, 1e200):
        codes[7, 1] = bad
        with pytest.raises(CorrdisError, match="codes at row 7, column 1"):
            metric(codes, factors[:20])


def test_the_warning_is_shown_once(factors, rng):
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("default")
        metrics.irs(factors[:20], factors[:20])
        metrics.mutual_information(factors[:20], factors[:20])
    assert len(shown) == 1


@pytest.mark.parametrize("name", ON_A_SAMPLE)
@pytest.mark.parametrize(
    ("factors", "message"),
    [
        (np.zeros((3, 1)), "2 rows of codes and 3 of factors"),
        (np.zeros(2), "two-dimensional"),
        (np.zeros((2, 0)), "at least one row and one column"),
        ([["red"], ["blue"]], "classes as indices"),
        ([[0, 1], [0]], "differ in length"),
        ([[0], [np.nan]], "factors at row 1, column 0"),
    ],
)
def test_bad_factors_are_refused(name, factors, message):
    with pytest.raises(CorrdisError, match=message):
        ON_A_SAMPLE[name](np.eye(2), factors)


def test_flags_and_columns_must_fit(factors, rng):
    with pytest.raises(CorrdisError, match="1 flags for 3 factors"):
        metrics.entropy(factors, continuous=[True])
    with pytest.raises(CorrdisError, match=r"1,500 classes.*continuous"):
        metrics.fit_trees(factors, rng.normal(size=(ROWS, 1)))
    with pytest.raises(CorrdisError, match="test codes have 2 columns"):
        metrics.sap_matrix(factors, factors, factors[:, :2], factors)


def test_importing_loads_no_heavy_library():
    script = "import sys, lightning_corrdis.metrics; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "lightning_corrdis.metrics" in loaded.split()
    assert not {"torch", "sklearn", "xgboost"} & set(loaded.split())
