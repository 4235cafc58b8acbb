"""No score moves for a reason that is not in the code, unless a warning names it."""

import fnmatch
from dataclasses import replace

import numpy as np
import pytest

from lightning_corrdis import audit, metrics
from lightning_corrdis.evaluation.audit import evaluate_codes
from lightning_corrdis.factors.labels import Labels
from lightning_corrdis.figures import score_figures
from lightning_corrdis.io.tables import CodesFile, first_copies, split_of

pytestmark = pytest.mark.filterwarnings("ignore::lightning_corrdis.errors.CorrdisWarning")

ROWS = 1500
FACTORS = np.random.default_rng(0).integers(3, size=(ROWS, 3))
CODES = FACTORS - 1 + 0.05 * np.random.default_rng(1).normal(size=(ROWS, 3))
NOISE = np.random.default_rng(2).normal(size=(ROWS, 200))


def table(codes, factors=FACTORS, **more):
    classes = tuple(tuple(map(str, range(int(np.nanmax(f)) + 1))) for f in factors.T)
    labels = Labels(tuple("abc")[: len(classes)], factors * 1.0, classes, (True,) * len(classes))
    return CodesFile(codes, tuple(f"z{i}" for i in range(codes.shape[1])), labels, **more)


def audited(file, groups="all", **options):
    return audit(file, ("a", "b"), metrics=groups, **options)


def warned(record):
    return {key for keys in record.warnings.values() for key in keys}


def explained(record, key):
    patterns = [pattern for keys in record.protocol["skipped"] for pattern in keys.split(", ")]
    return any(fnmatch.fnmatchcase(key.removeprefix(p), k) for k in patterns for p in ("", "pair/"))


@pytest.fixture(scope="module")
def plain():
    record = audited(table(CODES))
    assert not warned(record)
    return record


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1, 1e8), ([1e-7, 1, 1e4], [5, -1e9, 0])])
def test_units_leave_a_score_alone_or_it_is_named(plain, scale, offset):
    record = audited(table(CODES * scale + offset))
    assert all(explained(record, key) for key in plain.scores.keys() - record.scores.keys())
    moved = {k for k, v in record.scores.items() if abs(plain.scores[k] - v) > 0.005}
    assert {key.removeprefix("pair/") for key in moved} <= warned(record)
    assert "sap" in warned(record)
    assert not warned(record) & {"dci/disentanglement", "mig", "mcc", "probe/r2"}


@pytest.mark.parametrize(
    ("backend", "rows", "scale", "offset"),
    [("sklearn", 300, 1e-9, 0), ("sklearn", 300, 1, 1e9), ("xgboost", 150_000, 1e-4, 0)],
)
def test_the_trees_resolve_any_units(backend, rows, scale, offset):
    codes = np.random.default_rng(0).normal(size=(rows, 2))
    factors, codes = codes[:, :1] > 0, codes * scale + offset
    trees = metrics.fit_trees(codes, factors, backend=backend)
    assert trees.importance[0, 0] > 0.999
    assert trees.accuracy(codes, factors)[0] > 0.999


def test_copies_stay_together_and_noise_holds_nothing():
    once = table(NOISE[:300, :4], FACTORS[:300])
    file = table(np.tile(once.codes, (4, 1)), np.tile(FACTORS[:300], (4, 1)))
    assert split_of(file).tolist() == split_of(once).tolist() * 4
    record = audited(file, ["disentanglement"])
    assert record.scores["dci/informativeness"] < 0.45
    assert record.protocol["distinct_rows"] == {"train": 200, "test": 100}


def test_copies_across_a_files_own_split_are_no_evidence():
    rows = np.r_[:300, :600]
    file = table(NOISE[rows, :4], FACTORS[rows], is_test=np.arange(900) >= 300)
    record = audited(file, ["disentanglement"])
    assert record.scores["accuracy/a"] > 0.55
    assert "accuracy/a" in warned(record)


@pytest.mark.parametrize(
    "codes",
    [FACTORS * 1.0, np.tile(FACTORS, 4) / 3, CODES.round(1), NOISE[np.arange(ROWS) % 100, :8]],
    ids=["levels", "repeated latents", "rounded", "codebook"],
)
def test_equal_codes_of_a_quantised_model_are_copies_only_with_equal_ids(codes):
    assert first_copies(table(codes)).tolist() == list(range(ROWS))
    rows = np.r_[:ROWS, :10]
    file = table(codes[rows], FACTORS[rows], ids=tuple(map(str, rows)))
    assert first_copies(file).tolist() == rows.tolist()


@pytest.mark.parametrize("row", [7, 1200])
def test_a_wild_row_is_named_and_moves_no_score(row):
    is_test, codes = np.arange(ROWS) >= 1000, CODES.copy()
    codes[row] = 500, -500, 500
    groups = ["disentanglement", "unsupervised", "standard", "mcc", "probe"]
    before = audited(table(CODES, is_test=is_test), groups).scores
    record = audited(table(codes, is_test=is_test), groups)
    assert any(f"row {row} " in note for note in record.notes)
    assert record.scores == pytest.approx(before, abs=0.01)


def test_the_total_correlation_of_wide_noise_stands_beside_that_of_chance():
    record = audited(table(NOISE[:, :100]), ["unsupervised"])
    key = "unsupervised/total_correlation"
    assert record.scores[f"{key}_shuffled"] == pytest.approx(record.scores[key], rel=0.05)
    assert key in warned(record)


def test_a_factor_with_one_class_in_the_test_rows_is_warned_of():
    is_test = (FACTORS[:, 0] == 0) & (np.arange(ROWS) > 300)
    record = audited(table(CODES, is_test=is_test), ["disentanglement"])
    assert "accuracy/a" in warned(record)


def without(labels):
    return np.where(labels, np.nan, FACTORS)


@pytest.mark.parametrize(
    "file",
    [
        table(CODES[:, :1]),
        table(0 * CODES),
        table(CODES[:, [0, 0, 1]]),
        table(CODES, without(np.arange(ROWS)[:, None] % 2 == [0, 1, 2])),
        table(
            CODES,
            without(np.arange(ROWS)[:, None] >= [1000, 1500, 1500]),
            split=np.repeat([0, 2], [1000, 500]),
        ),
    ],
    ids=["one latent", "constant", "repeated latent", "never both labels", "no test label"],
)
def test_every_absent_score_has_a_reason(plain, file):
    record = audited(file)
    absent = plain.scores.keys() - record.scores.keys()
    assert absent
    assert not [key for key in absent if not explained(record, key)]


def test_a_constant_factor_of_a_run_is_named_as_the_reason():
    evaluation = evaluate_codes(table(CODES))
    train = evaluation.train.take(evaluation.train.labels.values[:, 2] == 0)
    skipped = replace(evaluation, train=train).record(["disentanglement"]).protocol["skipped"]
    assert skipped["mig"].endswith(" c")


def test_each_score_uses_the_rows_that_have_its_labels(plain):
    missing = np.random.default_rng(3).random((ROWS, 3)) < [0, 0.4, 0.2]
    file = table(CODES, without(missing))
    evaluation = evaluate_codes(file, ("a", "b"))
    record = evaluation.record()
    assert record.scores.keys() == plain.scores.keys()
    for key in "dci/disentanglement", "mig", "infomec/modularity", "mcc", "probe/r2", "irs":
        assert record.scores[key] == pytest.approx(plain.scores[key], abs=0.03)
    for name in "importance", "mutual_information":
        np.testing.assert_array_equal(record.matrices[name][:, 0], plain.matrices[name][:, 0])
    train, test = np.bincount(split_of(file)[~missing[:, 1]])[[0, 2]]
    assert record.protocol["labelled_rows"]["b"] == {"train": train, "test": test}
    assert {"pair_latents", "parity"} <= score_figures(evaluation, record).keys()


def test_validation_rows_are_kept_apart():
    split = np.repeat([0, 1, 2], [500, 100, 900])
    file = table(np.where(split[:, None] == 1, NOISE[:, :3], CODES), split=split)
    record = audited(file, ["disentanglement"])
    assert record.scores["dci/informativeness"] == 1
    assert record.scores["mig"] > 0.95
    assert record.protocol["validation_rows"] == 100
    np.testing.assert_array_equal(evaluate_codes(file).validation.codes, NOISE[500:600, :3])


@pytest.mark.parametrize(("latents", "classes"), [(300, 2), (2, 250)])
def test_a_costly_score_is_skipped_with_its_reason_unless_forced(latents, classes):
    rng = np.random.default_rng(0)
    factors = np.c_[np.arange(500) % 2, rng.permutation(500) % classes]
    codes = factors[:, :1] + 0.1 * rng.normal(size=(500, latents))
    file = table(codes, factors)
    record = audited(file, ["shortcuts", "disentanglement"])
    assert record.scores["worst_group/a"] == 1 and "mig" in record.scores
    assert "--force" in record.skipped["dci/*, accuracy/*"]
    if latents > classes:
        assert audited(file, ["disentanglement"], force=True).scores["accuracy/a"] == 1
