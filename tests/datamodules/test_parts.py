"""Which rows train, validate and test."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from torch.utils.data import TensorDataset

from lightning_corrdis.datamodules import (
    ConditionalDataModule,
    CorrelatedDataModule,
    PairedDataModule,
)
from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.evaluation.plan import Plan
from lightning_corrdis.sources.parts import split_rows

rng = np.random.default_rng(0)
IMAGES = rng.integers(256, size=(400, 4, 4), dtype=np.uint8)
FACTORS = rng.integers(3, size=(400, 2))
SPLIT = rng.choice(3, 400, p=[0.6, 0.1, 0.3])


def data(kind=CorrelatedDataModule, rows=slice(None), factors=FACTORS, split=None, **options):
    arrays = {"images": IMAGES[rows], "factors": factors[rows], "factor_names": ["a", "b"]}
    source = arrays | {"split": split}
    return kind(source=source, resolution=4, batch_size=4000, **options)


@pytest.mark.parametrize("kind", [CorrelatedDataModule, PairedDataModule])
@pytest.mark.parametrize("sigma", [None, 0.5])
def test_the_users_split_is_law(kind, sigma):
    module = data(kind, split=SPLIT, pair=["a", "b"], sigma=sigma)
    population = module.population
    assert set(SPLIT[module.rows(0).ravel()]) == {0}
    assert set(SPLIT[module.validation_numbers()]) == {1}
    assert set(SPLIT[module.test_numbers()]) == {2}
    for scored, part in (population, 2), (population.validating, 1):
        fit, test = Plan().rows(scored, scored.correlated)
        assert (set(SPLIT[fit]), set(SPLIT[test])) == ({0}, {part})
    assert 2 not in SPLIT[population.rows_by_combination()]
    assert list(module.protocol["split"].values()) == np.bincount(SPLIT).tolist()


def test_the_conditional_module_obeys_it_too(tmp_path):
    np.savez(tmp_path / "a.npz", x=IMAGES, y=FACTORS, split=SPLIT)
    arrays = ConditionalDataModule(str(tmp_path / "a.npz"), "arrays")
    for module in data(ConditionalDataModule, split=SPLIT), arrays:
        for part, rows in enumerate(module.splits):
            assert_array_equal(np.sort(rows.numbers), np.flatnonzero(part == SPLIT))


def test_without_validation_rows_no_test_row_is_watched():
    split = np.where(SPLIT == 1, 0, SPLIT)
    module = data(split=split)
    assert set(split[module.validation_numbers()]) == {0}
    assert set(split[module.population.validating.correlated[1].numbers]) == {0}


def test_a_split_without_training_rows():
    with pytest.raises(CorrdisError, match=r"--data\.split"):
        data(split=np.full(400, 2)).rows(0)


def test_a_row_keeps_its_part_when_others_come_go_or_move():
    whole, rows = data().population.split, np.r_[rng.permutation(400)[:300], 7, 7]
    assert_array_equal(data(rows=rows).population.split, whole[rows])
    assert 60 <= (whole > 0).sum() <= 100
    assert data(rows=rows).protocol["fingerprint"] != data().protocol["fingerprint"]


@pytest.mark.parametrize("seed", [0, 1, 42])
def test_the_split_does_not_follow_labels_drawn_with_a_common_seed(seed):
    drawn = np.random.default_rng(seed).random(400)
    module = CorrelatedDataModule(TensorDataset(torch.zeros(400, 3), torch.from_numpy(drawn)))
    assert abs(np.corrcoef(module.population.split, drawn)[0, 1]) < 0.2


def test_a_subject_stays_in_one_part_and_the_parts_keep_their_shares():
    identities = np.random.default_rng(1).integers(2**64, size=(2000, 60), dtype=np.uint64)
    chains = np.arange(2000).repeat(60)
    split = split_rows(identities.ravel(), 0.2, 0.1, chains=chains).reshape(2000, 60)
    assert (split == split[:, :1]).all()
    assert np.bincount(split[:, 0]) / 2000 == pytest.approx([0.7, 0.2, 0.1], abs=0.03)


@pytest.mark.parametrize("split", [None, SPLIT])
def test_a_model_that_trained_elsewhere_is_scored_on_all_rows(split):
    module = data(split=split)
    module.score_all_rows()
    fit, test = (rows.numbers for rows in module.population.correlated)
    assert sorted([*fit, *test]) == list(range(400))
    assert 110 < len(test) < 160 if split is None else set(split[test]) == {2}
    assert module.protocol["scored_on"] == "all rows"


def test_a_run_of_the_first_release_keeps_its_split():
    """These are the rows that the first release tested on, which passed over the user's split."""
    stored = CorrelatedDataModule({"images": IMAGES[:60], "split": SPLIT[:60]}, split="by_position")
    assert stored.population.correlated[1].numbers.tolist() == [28, 36, 1, 6]


def test_every_image_trains_and_the_labelled_ones_score():
    factors = FACTORS.astype(float)
    factors[100:, 1] = factors[200:, 0] = np.nan
    module = data(factors=factors, split=SPLIT, pair=["a", "b"], sigma=None)
    assert set(module.rows(0)) == set(np.flatnonzero(SPLIT == 0))
    assert set(module.test_numbers()) == set(np.flatnonzero(SPLIT[:200] == 2))
    both = FACTORS[:100][SPLIT[:100] == 0]
    assert module.population.scores["data/pearson_r"] == pytest.approx(np.corrcoef(both.T)[0, 1])
    resampled = data(factors=factors, split=SPLIT, pair=["a", "b"], sigma=0.3)
    assert set(resampled.rows(0)) >= set(100 + np.flatnonzero(SPLIT[100:] == 0))
    with pytest.warns(CorrdisWarning, match=f" {len(both)} "):
        assert data(PairedDataModule, factors=factors, split=SPLIT).rows(0).max() < 100


def test_any_source_opens_in_any_module():
    module = CorrelatedDataModule("digits", resolution=[8, 12])
    assert module.batch(0).images.shape == (64, 1, 8, 12)
