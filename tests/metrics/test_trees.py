import numpy as np
import pytest

from lightning_corrdis import metrics
from lightning_corrdis.errors import CorrdisError

CONTINUOUS = [False, False, False, True]


def synthetic(kind, rows, latents):
    """Codes of a lopsided binary factor, two correlated ones and a continuous one."""
    rng = np.random.default_rng(1)
    size = rng.integers(4, size=rows)
    angle = (size + rng.normal(size=rows)).round().clip(0, 4)
    factors = np.c_[rng.uniform(size=rows) < 0.2, size, angle, rng.normal(size=rows)]
    scaled = (factors - factors.mean(0)) / factors.std(0)
    noise = rng.normal(size=(rows, latents))
    if kind == "leaky":
        mixing = np.eye(4, latents) + 0.2 * rng.normal(size=(4, latents))
        return scaled @ mixing + 0.15 * noise, factors
    if kind == "curved":
        hidden = np.tanh(scaled @ rng.normal(size=(4, 16)) + rng.normal(size=16))
        return hidden @ rng.normal(size=(16, latents)) + 0.3 * noise, factors
    if kind == "faint":
        return scaled @ np.eye(4, latents) + rng.standard_t(3, size=noise.shape), factors
    scaled[:, 2] = 0
    return scaled @ np.eye(4, latents) + 0.05 * noise, factors


@pytest.mark.parametrize(
    ("kind", "rows", "latents"),
    [("curved", 1_000, 4), pytest.param("leaky", 2_000, 5, marks=pytest.mark.slow)]
    + [
        pytest.param(kind, 10_000, 10, marks=pytest.mark.slow)
        for kind in ("leaky", "curved", "faint", "unlearned")
    ],
)
def test_the_back_ends_agree_on_synthetic_codes(kind, rows, latents):
    """Run with -s to see each difference."""
    codes, factors = synthetic(kind, rows + 5_000, latents)

    def measure(backend):
        trees = metrics.fit_trees(
            codes[:rows], factors[:rows], continuous=CONTINUOUS, backend=backend
        )
        dci = [
            metrics.disentanglement(trees.importance),
            metrics.completeness(trees.importance),
            trees.accuracy(codes[rows:], factors[rows:]).mean(),
        ]
        return np.array(dci), trees.importance, metrics.pairwise_entanglement(trees.importance)

    both = zip(measure("xgboost"), measure("sklearn"), strict=True)
    dci, importance, pairwise = (np.abs(ours - theirs).max() for ours, theirs in both)
    print(f"\n{kind}: DCI {dci:.4f}, importance {importance:.4f}, pairwise {pairwise:.4f}", end="")
    assert dci <= 0.015
    assert max(importance, pairwise) <= 0.035


def test_latents_that_tie_share_the_importance(rng):
    factor = rng.integers(3, size=(1000, 1))
    latent = factor[:, 0] + 0.3 * rng.normal(size=1000)
    trees = metrics.fit_trees(np.c_[latent, -latent, np.exp(latent)], factor)
    assert trees.importance[:, 0] == pytest.approx([1 / 3] * 3, abs=0.05)


def test_a_narrow_class_is_cut_out_exactly(rng):
    codes = rng.uniform(size=(5000, 2))
    factor = np.abs(codes[:, :1] - 0.4321) < 0.1
    trees = metrics.fit_trees(codes, factor)
    assert trees.importance[:, 0] == pytest.approx([1, 0], abs=1e-6)
    assert trees.accuracy(codes, factor) == [1]


def test_neighbouring_float32_values_are_told_apart():
    factor = np.arange(1000)[:, None] % 4
    codes = np.float32(1000) + factor * np.spacing(np.float32(1000))
    assert metrics.fit_trees(codes, factor).accuracy(codes, factor) == [1]


def test_more_classes_and_cuts_than_a_byte_holds(rng):
    factor = rng.integers(60, size=(1000, 1))
    codes = factor + 0.05 * rng.normal(size=(1000, 1))
    assert metrics.fit_trees(codes, factor).accuracy(codes, factor) > 0.99


def test_threads_change_nothing(monkeypatch):
    codes, factors = synthetic("curved", 1000, 4)
    fits = []
    for threads in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        fits.append(metrics.fit_trees(codes, factors, continuous=CONTINUOUS))
    np.testing.assert_array_equal(fits[0].importance, fits[1].importance)
    np.testing.assert_array_equal(fits[0].predict(codes, 3), fits[1].predict(codes, 3))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("backend", metrics.BACKENDS)
@pytest.mark.parametrize("rows", [20, 100])
def test_small_samples_with_gaps_and_constant_factors(backend, rows, rng):
    factors = np.c_[rng.choice([2, 5, 9], rows), [4] * rows, rng.normal(size=rows), [0.5] * rows]
    codes = np.c_[rng.normal(size=rows), factors[:, [2, 0]]]
    flags = [False, False, True, True]
    trees = metrics.fit_trees(
        codes, factors, continuous=flags, backend=backend, warn_few_rows=False
    )
    expected = [[0, 0, 0, 0], [0, 0, 1, 0], [1, 0, 0, 0]]
    np.testing.assert_allclose(trees.importance, expected, atol=0.02)
    np.testing.assert_allclose(trees.accuracy(codes, factors), [1, 1, 1, np.nan], atol=0.01)


@pytest.mark.filterwarnings("error")
def test_a_class_for_nearly_every_row(rng):
    codes, factor = rng.normal(size=(20, 3)), rng.integers(15, size=(20, 1))
    trees = metrics.fit_trees(codes, factor, warn_few_rows=False)
    assert trees.importance.sum() == pytest.approx(1)
    assert trees.accuracy(codes, factor) == [1]


def test_selecting_equals_fitting_those_factors_and_mistakes_are_refused():
    codes, factors = synthetic("leaky", 1000, 4)
    chosen = metrics.fit_trees(codes, factors, continuous=CONTINUOUS).select([3, 0])
    alone = metrics.fit_trees(codes, factors[:, [3, 0]], continuous=[True, False])
    assert chosen.continuous == (True, False)
    np.testing.assert_array_equal(chosen.importance, alone.importance)
    np.testing.assert_array_equal(chosen.predict(codes, 0), alone.predict(codes, 0))
    many = np.tile(codes, (9, 1))
    np.testing.assert_array_equal(alone.predict(many, 0), np.tile(alone.predict(codes, 0), 9))

    with pytest.raises(CorrdisError, match="no trees for factor 2"):
        chosen.predict(codes, 2)
    with pytest.raises(CorrdisError, match="codes have 3 columns"):
        chosen.predict(codes[:, :3], 0)
    with pytest.raises(CorrdisError, match="factors have 4 columns"):
        chosen.accuracy(codes, factors)
    with pytest.raises(CorrdisError, match="xgboost or sklearn"):
        metrics.fit_trees(codes, factors, backend="lightgbm")
