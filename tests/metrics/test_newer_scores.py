import numpy as np
import pytest
from sklearn.feature_selection import mutual_info_classif
from sklearn.linear_model import LinearRegression

from lightning_corrdis import metrics


@pytest.mark.parametrize(
    ("name", "expected", "count"),
    [
        ("entangled", (0.5090, 0.8095, 0.5142), 8),
        pytest.param("independent", (0.5918, 0.9395, 0.6730), 9, marks=pytest.mark.slow),
    ],
)
def test_infomec_agrees_with_its_authors(reference, name, expected, count):
    with np.load(reference / f"codes_{name}.npz") as file:
        codes, factors = (file[key][~file["is_test"]] for key in ("codes", "factors"))
    active = metrics.active_latents(codes)
    information = metrics.normalized_information(codes, factors)[active]
    explicitness = metrics.info_explicitness(codes, factors).mean()
    ours = (
        metrics.info_modularity(information),
        explicitness,
        metrics.info_modularity(information.T),
    )
    assert ours == pytest.approx(expected, abs=0.005)
    assert active.sum() == count


def test_information_from_neighbours_is_scikit_learns_even_with_rare_classes(rng):
    labels = np.r_[rng.integers(3, size=1000), 3, 4, 4, [5] * 7][:, None]
    codes = labels * [1, 0.2] + rng.normal(size=(len(labels), 2))
    ours = metrics.normalized_information(codes, labels)[:, 0] * metrics.entropy(labels)
    theirs = mutual_info_classif(codes, labels[:, 0], n_neighbors=10, random_state=0)
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_an_ideal_quantised_code_scores_one():
    factors = np.indices((3, 4, 100)).reshape(3, -1).T[:, :2]
    codes = np.array([0.3, -1, 0.5, 0])[factors]
    information = metrics.normalized_information(codes, factors, quantized=True)
    np.testing.assert_allclose(information, np.eye(2), atol=1e-9)
    assert metrics.info_explicitness(codes, factors, quantized=True).min() > 0.99


def test_mcc_ignores_order_sign_and_units_but_not_a_rotation(rng):
    factors = rng.normal(size=(5000, 2))
    relabelled = np.c_[np.ones(5000), factors[:, ::-1] * [-1e-6, 40] + 3]
    assert metrics.mcc(metrics.latent_correlations(relabelled, factors)) == pytest.approx(1)
    turned = metrics.latent_correlations(factors @ [[1, 1], [1, -1]], factors)
    assert metrics.mcc(turned) == pytest.approx(0.5**0.5, abs=0.02)


def test_a_narrow_probe_is_least_squares_and_classes_need_no_order(rng):
    value, kind = rng.normal(size=3000), rng.integers(3, size=3000)
    codes, factors = np.c_[value + rng.normal(size=3000), np.eye(3)[kind]], np.c_[value, kind]
    parts = codes[:2000], factors[:2000], codes[2000:], factors[2000:]
    fitted, shuffled = metrics.probe_r2(*parts, rng, ordered=[True, False])
    line = LinearRegression().fit(codes[:2000], value[:2000])
    assert fitted == pytest.approx([line.score(codes[2000:], value[2000:]), 1], abs=1e-4)
    assert shuffled == pytest.approx([0, 0], abs=0.02)


def test_a_probe_with_more_latents_than_rows_finds_the_factor(rng):
    factors = rng.normal(size=(1500, 1))
    codes = factors * rng.normal(size=1200) + rng.normal(size=(1500, 1200))
    fitted, shuffled = metrics.probe_r2(
        codes[:1000], factors[:1000], codes[1000:], factors[1000:], rng
    )
    assert fitted[0] > 0.98
    assert shuffled[0] < 0.05
