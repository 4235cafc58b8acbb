import numpy as np
import pandas as pd
import pytest

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.tables import as_codes, given_codes, read_codes, split_of, write_codes

WHO = np.arange(90) // 6
FACTORS = ("shape", "size", "mass")


def same_groups(subjects, expected=WHO):
    return np.array_equal(subjects[:, None] == subjects, expected[:, None] == expected)


@pytest.mark.parametrize("name", ["patient_id", "Subject", "DONOR", "participantId", "speaker-id"])
def test_a_repeating_column_named_like_a_subject_is_one(frame, save, name):
    path = save(frame.assign(**{name: WHO}))
    file = read_codes(path)
    assert same_groups(file.subjects) and file.labels.names == FACTORS
    assert any(name in note for note in file.notes)
    assert same_groups(read_codes(path, factors=["shape"]).subjects)


@pytest.mark.parametrize("flag", ["factors", "pair", "continuous", "discrete"])
def test_a_factor_is_the_subject_only_if_named_as_both(frame, flag):
    frame["donor"] = WHO
    factor = read_codes(frame, **{flag: ["donor"]})
    assert factor.subjects is None and "donor" in {*factor.labels.names} - factor.labels.guessed
    both = read_codes(frame, subject="donor", **{flag: ["donor"]})
    assert same_groups(both.subjects) and "donor" in both.labels.names


def test_two_subjects_must_agree_or_be_settled(frame):
    frame["donor"] = WHO
    assert read_codes(frame.assign(patient=100 - WHO)).labels.names == FACTORS
    frame["patient"] = WHO // 2
    with pytest.raises(CorrdisError, match="--subject"):
        read_codes(frame)
    assert same_groups(read_codes(frame, subject="patient").subjects, WHO // 2)
    assert same_groups(read_codes(frame, ignore=["patient"]).subjects)
    assert read_codes(frame, subject="none").subjects is None


def test_subjects_may_be_values_of_which_empty_ones_stand_alone(frame):
    given, expected = np.where(WHO < 2, np.nan, WHO), np.where(WHO < 2, -np.arange(90), WHO)
    for data in frame, read_codes(frame):
        assert same_groups(given_codes(data, subject=given).subjects, expected)


@pytest.mark.parametrize("said", [{"subject": "who"}, {"subject": WHO[1:]}, {"ignore": ["who"]}])
def test_what_fits_no_column_is_refused(frame, said):
    with pytest.raises(CorrdisError, match=next(iter(said))):
        read_codes(frame, **said)


def test_an_archive_has_its_subject_among_the_factors_or_beside_them(save_npz, save):
    who, names = WHO[:40], ["a", "patient_id"]
    for written in {}, {"format": 1, "is_continuous": [False, False]}:
        file = read_codes(save_npz(factors=np.c_[who % 2, who], factor_names=names, **written))
        assert same_groups(file.subjects, who) and file.labels.names == ("a",)
    assert same_groups(read_codes(save_npz(video=who), subject="video").subjects, who)
    assert len(read_codes(save_npz(donor=who), subject="none").labels.names) == 2
    apart = read_codes(save_npz(donor=who), factors=save(pd.DataFrame({"a": who % 2})))
    assert same_groups(apart.subjects, who) and apart.labels.guessed == {"a"}


def test_only_a_tables_unnamed_columns_are_guessed(frame, save_npz):
    assert read_codes(frame).labels.guessed == {*FACTORS}
    assert read_codes(frame, pair=[("shape", "size")]).labels.guessed == {"mass"}
    assert given_codes(read_codes(frame), pair=["shape", "size"]).labels.guessed == {"mass"}
    assert not read_codes(save_npz()).labels.guessed
    assert not given_codes(np.eye(90), frame[list(FACTORS)]).labels.guessed


def test_ignored_columns_are_neither_codes_nor_factors(frame):
    file = read_codes(frame, factors=["s*", "mass"], ignore=["z1", "size"])
    assert (file.code_names, file.labels.names) == (("z0", "z2"), ("shape", "mass"))


@pytest.mark.parametrize("name", ["codes.npz", "codes.csv"])
@pytest.mark.parametrize("exact", [True, False])
def test_written_files_keep_subjects_and_exactness(frame, tmp_path, name, exact):
    write_codes(tmp_path / name, read_codes(frame, subject=WHO, exact_labels=exact))
    file = read_codes(tmp_path / name)
    assert same_groups(file.subjects) and file.labels.names == FACTORS
    assert file.labels.exact is exact


@pytest.mark.parametrize("seed", range(5))
def test_the_split_keeps_subjects_and_copies_whole_and_classes_on_both_sides(seed):
    rng = np.random.default_rng(seed)
    who = np.arange(30).repeat(rng.integers(5, 30, 30))
    codes, rare = rng.normal(size=(len(who), 3)), np.isin(who, [4, 17])
    codes[-1] = codes[0]
    file = as_codes(codes, {"rare": rare, "site": who % 29 % 3}, subject=who)
    tested = split_of(file, seed) == 2
    assert not {*who[tested]} & {*who[~tested]} and tested[0] == tested[-1]
    assert 0.25 < tested.mean() < 0.42
    for column in file.labels.values.T:
        assert {*column[tested]} == {*column[~tested]}


def test_the_split_of_subjects_follows_its_seed_and_needs_two(frame):
    file = read_codes(frame, factors=["mass"], subject=WHO)
    assert len({split_of(file, seed).tobytes() for seed in (0, 0, 1)}) == 2
    assert split_of(read_codes(frame, subject=WHO < 5)).tolist() == [2] * 30 + [0] * 60
    with pytest.raises(CorrdisError, match="--subject"):
        split_of(read_codes(frame, subject=0 * WHO))
