"""Maps on rows that repeat a subject, and on labels that may be wrong."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from lightning_corrdis.adaptation import adapt, fit_map, suggest_rows
from lightning_corrdis.adaptation.regression import GaussianProcess
from lightning_corrdis.adaptation.suggestions import read_labelled
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.tables import as_codes, write_codes

pytestmark = pytest.mark.filterwarnings("ignore::lightning_corrdis.errors.CorrdisWarning")


def portraits(subjects=90, frames=6, seed=0):
    """Two traits of each subject, in a code that mostly tells who it is."""
    rng = np.random.default_rng(seed)
    traits, who = rng.integers(2, size=(subjects, 2)), np.repeat(np.arange(subjects), frames)
    looks = np.pad(1.5 * traits, [(0, 0), (0, 22)]) + rng.normal(size=(subjects, 24))
    codes = looks[who] + rng.normal(0, 0.2, (len(who), 24))
    return as_codes(codes, {"a": traits[who, 0], "b": traits[who, 1]}, subject=who)


def measured(leak, reliability=1.0, rows=1_000, seed=0):
    """A code whose z0 is a + leak·b, and the true factors. The label of a has that reliability."""
    rng = np.random.default_rng(seed)
    a, b = (truth := rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], rows)).T
    label = a + rng.normal(0, np.sqrt(1 / reliability - 1), rows)
    codes = np.c_[a + leak * b, b] + rng.normal(0, 0.1, (rows, 2))
    return as_codes(codes, {"a": label, "b": b}), truth


def true_leak(fitted, file, truth):
    latent = fitted(file.codes)[:, fitted.written[0][0]]
    own, other, _ = np.linalg.lstsq(np.c_[truth, np.ones(len(truth))], latent)[0]
    return abs(other / own)


def made(result):
    return result.record.protocol["adaptation"][result.largest.name]


@pytest.mark.parametrize(("labels", "taught"), [(40, 40), (370, 70)])
def test_labels_are_spread_over_subjects_who_are_then_not_tested_on(labels, taught):
    result = adapt(portraits(), kind="erase", labels=labels)
    teachers = {*result.largest.labelled.labels.subjects}
    assert len(teachers) == pytest.approx(taught, abs=2 * (labels > 90))
    assert not teachers & {*result.before.test.labels.subjects}
    assert not made(result)["shares_subjects"]
    assert made(result)["verdicts"][0]["rows"] == 6 * (90 - len(teachers))


@pytest.mark.parametrize("kind", ["reweight", "erase"])
def test_the_worst_group_has_an_interval_that_counts_subjects(kind):
    result = adapt(portraits(), kind=kind)
    keys = (f"{result.largest.name}/worst_group{end}/a" for end in ("_low", "", "_high"))
    low, worst, high = (result.record.scores[key] for key in keys)
    # A group has about eight test subjects, whose 48 rows would give an interval half as wide.
    assert low <= worst <= high and high - low > 0.45
    assert f"{low:.2f} to {high:.2f}" in str(result).split("\n\n")[0].replace("\n  ", " ")


def test_a_users_split_that_shares_subjects_is_kept_and_named():
    file = replace(portraits(), split=np.tile([0, 0, 0, 0, 2, 2], 90))
    result = adapt(file, kind="erase", labels=90)
    assert len(result.before.test.codes) == 180
    assert made(result)["shares_subjects"] and "new subjects" in str(result)


def test_a_gaussian_process_leaves_whole_folds_out():
    rng = np.random.default_rng(0)
    inputs, truth, kernel = rng.normal(size=(20, 2)), rng.normal(size=20), (np.ones(2), 0.02, 0)
    left_out = GaussianProcess.smoothed(inputs, truth, *kernel, folds=np.arange(20) // 5)[1]
    without = GaussianProcess.smoothed(inputs[5:], truth[5:], *kernel)[0]
    np.testing.assert_allclose(left_out[:5], without(inputs[:5]), atol=1e-5)


def test_a_quantity_is_not_learned_from_who_a_subject_is():
    file = portraits(24, 20)
    ages = np.random.default_rng(1).normal(size=24).repeat(20)
    labels = as_codes(file.codes, {"age": ages, "b": file.labels.values[:, 1]}).labels
    labels = replace(labels, classes=(None, labels.classes[1]), subjects=file.labels.subjects)
    labels.values[:, 0] = ages
    assert fit_map(file.codes, labels, "reweight").predict(portraits(seed=1).codes).std() < 0.3


def test_suggested_rows_are_of_different_subjects_and_tables_keep_them(tmp_path):
    file = portraits(40)
    rows = suggest_rows(file, 30, ["a", "b"])
    assert len({*file.labels.subjects[rows]}) == 30
    write_codes(tmp_path / "codes.npz", replace(file, labels=replace(file.labels, exact=True)))
    pd.DataFrame({"row": rows, "c": rows % 2}).to_csv(tmp_path / "rows.csv", index=False)
    labels = read_labelled(tmp_path / "codes.npz", [tmp_path / "rows.csv"])[0].labels
    assert len({*labels.subjects}) == 40 and not labels.exact


def test_unmix_puts_no_leak_into_a_clean_code_with_unreliable_labels():
    file, truth = measured(0, reliability=0.8)
    with pytest.raises(CorrdisError, match="--exact-labels"):
        adapt(file, kind="unmix", labels=200)
    assert true_leak(fit_map(file.codes[:200], file.labels[:200], "unmix"), file, truth) < 0.1


@pytest.mark.parametrize(("reliability", "after"), [(1, "separate"), (0.8, "undecided")])
def test_a_mended_leak_is_separate_only_if_no_label_error_could_hide_one(reliability, after):
    file, truth = measured(0.6, reliability, rows=2_000)
    result = adapt(file, kind="unmix", labels=200)
    assert result.record.verdicts[0]["verdict"] == "entangled"
    assert made(result)["verdicts"][0]["verdict"] == made(result)["map_verdict"]["verdict"] == after
    assert ("--exact-labels" in str(result)) == (after == "undecided")
    assert (
        true_leak(result.largest.map, file, truth)
        < result.record.scores["adapted_200/leak/pair_high"]
    )
