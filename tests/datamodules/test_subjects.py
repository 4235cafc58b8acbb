"""Every split that is made here keeps a subject in one part."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from lightning_corrdis.datamodules import (
    ConditionalDataModule,
    CorrelatedDataModule,
    PairedDataModule,
)
from lightning_corrdis.errors import CorrdisError

rng = np.random.default_rng(0)
IMAGES = rng.integers(256, size=(400, 4, 4), dtype=np.uint8)
WHO = rng.integers(40, size=400)
FACTORS = np.c_[rng.integers(3, size=(400, 2)), WHO].astype(float)


def data(kind=CorrelatedDataModule, factors=FACTORS, name="patient_id", split=None, **options):
    arrays = {"images": IMAGES, "factors": factors, "factor_names": ["a", "b", name]}
    return kind(source=arrays | {"split": split}, resolution=4, **options)


def apart(*parts):
    """Whether each part has rows, and no subject is in two."""
    subjects = [set(WHO[rows]) for rows in parts]
    return all(subjects) and sum(map(len, subjects)) == len(set().union(*subjects))


def parts_of(module):
    if isinstance(module, ConditionalDataModule):
        return [rows.numbers for rows in module.splits]
    return [np.flatnonzero(module.population.split == part) for part in range(3)]


@pytest.mark.parametrize("kind", [CorrelatedDataModule, PairedDataModule, ConditionalDataModule])
def test_a_subject_is_in_one_part_whether_it_is_named_or_recognised(kind):
    assert apart(*parts_of(data(kind)))
    assert apart(*parts_of(data(kind, name="tree", subject="tree")))
    assert not apart(*parts_of(data(kind, subject="none")))


def test_scores_and_few_labels_use_whole_subjects_where_labels_are_scarce():
    factors = FACTORS.copy()
    factors[60:, :2] = np.nan
    module = data(factors=factors, pair=["a", "b"], sigma=None, labelled=10)
    assert apart(*parts_of(module))
    assert apart(module.labelled_rows.numbers, module.validation_numbers(), module.test_numbers())
    for population in module.population, module.population.validating:
        assert apart(*(rows.numbers for rows in population.correlated))
    module.score_all_rows()
    assert apart(*(rows.numbers for rows in module.population.correlated))


def test_the_users_split_is_obeyed_and_what_it_lacks_is_cut_by_subject():
    split = np.where(np.arange(400) < 300, "train", "test")
    population = data(split=split).population
    assert_array_equal(population.parts.test, np.arange(300, 400))
    assert apart(*(rows.numbers for rows in population.validating.correlated))
    training, validation, test = parts_of(data(ConditionalDataModule, split=split))
    assert apart(training, validation) and set(test) == set(range(300, 400))


def test_listed_pairs_do_not_bring_a_held_out_subject_into_training(tmp_path):
    pd.DataFrame(np.arange(400).reshape(200, 2), columns=["first", "second"]).to_csv(
        tmp_path / "pairs.csv", index=False
    )
    module = data(PairedDataModule, image_pairs=str(tmp_path / "pairs.csv"))
    assert apart(module.listed_pairs.ravel(), *parts_of(module)[1:])


@pytest.mark.parametrize(("name", "subject"), [("patient_id", None), ("tree", "tree")])
def test_arrays_for_the_conditional_vae_have_subjects(tmp_path, name, subject):
    np.savez(path := tmp_path / "a.npz", x=IMAGES, y=FACTORS[:, :2], **{name: WHO})
    assert apart(*parts_of(ConditionalDataModule(str(path), "arrays", subject=subject)))
    stored = ConditionalDataModule(str(path), "arrays", legacy_columns=True)
    assert not apart(*parts_of(stored))


def test_a_column_of_the_pair_is_a_factor_and_an_ignored_one_is_nothing():
    source = data(pair=["a", "patient_id"], sigma=None, ignore=["b"]).source
    assert (source.space.names, source.subjects) == (("a", "patient_id"), None)
    several = data(pair=[["a", "b"], ["a", "patient_id"]], sigma=None, observed=["b"])
    assert several.source.subjects is None


@pytest.mark.parametrize("kind", [CorrelatedDataModule, ConditionalDataModule])
def test_two_subjects_cannot_fill_three_parts(kind):
    with pytest.raises(CorrdisError, match=r"--data\.subject"):
        parts_of(data(kind, np.c_[FACTORS[:, :2], WHO % 2], subject="patient_id"))


def test_the_fingerprint_follows_the_subjects_but_not_exactness():
    moved = np.c_[FACTORS[:, :2], WHO[::-1]]
    assert data().source.fingerprint == data(exact_labels=True).source.fingerprint
    assert data().source.fingerprint != data(factors=moved).source.fingerprint


def test_labels_are_exact_where_no_person_gave_them(tmp_path):
    def exact(source, **options):
        return CorrelatedDataModule(source, **options).source.labels(np.arange(2)).exact

    assert exact("dsprites_rendered") and exact("dsprites_rendered", exact_labels=True)
    grid = np.array(list(np.ndindex(1, 3, 2, 2, 2, 2)))
    for rows in len(grid), len(grid) - 1:
        path = tmp_path / f"{rows}.npz"
        np.savez(path, imgs=np.zeros((rows, 64, 64), "u1"), latents_classes=grid[:rows])
        assert exact(str(path))
    for name in "digits", "breast_cancer":
        assert not exact(name) and exact(name, exact_labels=True)
