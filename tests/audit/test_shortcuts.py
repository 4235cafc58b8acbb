"""`--target`, on codes whose shortcut is known by construction."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.stats import norm

from lightning_corrdis import audit
from lightning_corrdis.commands import main
from lightning_corrdis.encoding import encode
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.record import Record
from lightning_corrdis.metrics.harm import changes, harm


def planted(seed=0, agreeing=0.95, loud=8.0, rows=(800, 800)):
    """A faint class y and a loud attribute a, which goes with it in training.

    `decoy` goes with y more closely, but is not in the code. `idle` is in the code, but does not go
    with y. `echo` is not in the code, and follows a in every row.
    """
    rng = np.random.default_rng(seed)
    split = np.repeat([0, 2], rows)
    y, idle = rng.integers(2, size=(2, len(split)))

    def following(other, share):
        return np.where(rng.random(len(split)) < share, other, 1 - other)

    a, decoy = (following(y, np.where(split, 0.5, share)) for share in (agreeing, 0.98))
    labels = {"y": y, "decoy": decoy, "idle": idle, "echo": following(a, 0.85), "a": a}
    directions = np.linalg.qr(rng.normal(size=(64, 3)))[0].T
    codes = np.c_[2 * y, loud * a, 8 * idle] @ directions + rng.normal(size=(len(split), 64))
    return codes, {"factors": pd.DataFrame(labels), "split": split}


def answers(record):
    return {entry["attribute"]: entry["shortcut"] for entry in record.shortcuts}


@pytest.mark.parametrize("seed", range(3))
def test_the_true_shortcut_is_first_and_no_other_is_called_one(seed):
    codes, given = planted(seed)
    first, *others = audit(codes, target="y", metrics=[], **given).shortcuts
    assert (first["target"], first["attribute"], first["shortcut"]) == ("y", "a", "yes")
    assert first["worst_group"] + 0.2 < first["mended_worst_group"] < norm.cdf(1) + 0.05
    assert len(others) == 3 and "yes" not in [entry["shortcut"] for entry in others]


@pytest.mark.parametrize("change", [{"agreeing": 0.5}, {"loud": 0.0}], ids=["balanced", "unseen"])
def test_an_attribute_is_no_shortcut_unless_it_is_both_tied_and_in_the_code(change):
    codes, given = planted(rows=(800, 4000), **change)
    assert {*answers(audit(codes, target="y", metrics=[], **given)).values()} == {"no"}


def test_an_attribute_needs_labels_only_on_held_out_rows():
    codes, given = planted()
    given["factors"] = given["factors"][["y", "a"]].astype(float)
    given["factors"].loc[given["split"] == 0, "a"] = np.nan
    assert answers(audit(codes, target="y", metrics=[], **given)) == {"a": "yes"}


@pytest.mark.parametrize(("classes", "agreeing"), [(2, 0.24), (10, 0.16), (30, 0.9)])
def test_a_weak_tie_or_one_of_many_classes_is_a_shortcut(classes, agreeing):
    rng, split = np.random.default_rng(0), np.repeat([0, 2], 2000)
    y, other = rng.integers(classes, size=(2, 4000))
    a = np.where(rng.random(4000) < np.where(split, 0.3, agreeing), y, other)
    codes = np.c_[0.7 * np.eye(classes)[y], 6 * np.eye(classes)[a]]
    codes += rng.normal(size=codes.shape)
    given = {"factors": {"y": y, "a": a}, "split": split}
    assert answers(audit(codes, target="y", metrics=[], **given)) == {"a": "yes"}


def test_a_decoy_is_no_shortcut_for_a_quantity():
    rng = np.random.default_rng(0)
    y = rng.normal(size=6000)
    decoys = {f"decoy{k}": y + 0.3 * rng.normal(size=6000) for k in range(5)}
    codes = np.outer(y, [3, 0, 0]) + rng.normal(size=(6000, 3))
    found = answers(audit(codes, factors={"y": y} | decoys, target="y", metrics=[]))
    assert len(found) == 5 and "yes" not in found.values()


@pytest.mark.parametrize(
    ("agreeing", "unlabelled", "advice"),
    [(0.95, True, "--map jtt"), (1, False, "No training or validation row is of that group")],
)
def test_no_remedy_is_offered_that_the_rows_cannot_teach(tmp_path, agreeing, unlabelled, advice):
    codes, given = planted(agreeing=agreeing)
    labels = given["factors"][["y", "a"]].to_numpy(float, copy=True)
    labels[(given["split"] == 0) & unlabelled, 1] = np.nan
    given |= {"factors": labels, "factor_names": ["y", "a"]}
    np.savez(tmp_path / "codes.npz", codes=codes, **given)
    said = str(audit(tmp_path / "codes.npz", target="y", metrics=[]))
    assert advice in said and "reweight" not in said


def test_a_wide_code_leads_with_the_shortcut_and_its_remedy(tmp_path, capsys):
    codes, given = planted()
    labels, file = given["factors"][["y", "a"]], str(tmp_path / "codes.npz")
    np.savez(file, codes=codes, factors=labels, factor_names=["y", "a"], split=given["split"])
    main(["audit", file, "--pair", "y", "a", "--out", str(tmp_path / "out")])
    printed = capsys.readouterr().out
    assert printed.startswith("A linear classifier of y TAKES A SHORTCUT through a.")
    assert "--map reweight" in printed
    stored = Record.read(tmp_path / "out/scores.json")
    assert str(stored) in printed and not {"mig", "dci/disentanglement"} & stored.scores.keys()


def test_the_intervals_of_harm_hold_for_all_candidates_at_once():
    rng, classes, missed = np.random.default_rng(0), np.arange(400) % 2, 0
    for _ in range(300):
        right = rng.random(400) < 0.8
        found = [
            harm(right, unusual, classes, 0 * classes, tries=10)
            for unusual in rng.random((10, 400)) < 0.3
        ]
        missed += any(not low < 0 < high for _, low, high in found)
    assert 3 <= missed <= 21  # 5% would be 15.


def test_copies_of_a_subjects_row_do_not_narrow_an_interval():
    rng = np.random.default_rng(0)
    rows = rng.random(200) < 0.8, rng.random(200) < 0.4, np.arange(200) % 2, np.zeros(200, int)
    subjects = np.repeat(np.arange(200), 20)
    alone, copied = harm(*rows), harm(*(column[subjects] for column in rows), subjects)
    assert copied == pytest.approx(alone, abs=0.01)


def test_a_paired_change_has_the_width_of_the_rows_that_changed():
    before = np.arange(2000) % 2 == 0
    after = before | (np.arange(2000) % 20 == 1)
    (found,) = changes(before, after, np.zeros(2000, int), [np.mean])
    margin = 1.96 * np.sqrt(0.05 * 0.95 / 2000)
    assert found == pytest.approx((0.05, 0.05 - margin, 0.05 + margin), abs=0.001)


@pytest.fixture
def encoders(tmp_path, monkeypatch):
    """`loud.csv` holds the attribute. `deaf.csv` does not, and lists the rows in another order."""
    monkeypatch.chdir(tmp_path)
    for name, loud, order in ("loud", 8.0, 1), ("deaf", 0.0, -1):
        codes, given = planted(loud=loud)
        table = pd.DataFrame(codes).add_prefix("z").join(given["factors"][["y", "a"]])
        table = table.assign(split=given["split"], id=[f"row{i}" for i in table.index])
        table[::order].to_csv(f"{name}.csv", index=False)


def test_files_are_compared_on_the_same_rows(encoders):
    record = audit(["loud.csv", "deaf.csv"], target="y")
    assert [(e["file"], e["shortcut"] == "yes") for e in record.shortcuts] == [
        ("loud.csv", True),
        ("deaf.csv", False),
    ]
    gain = record.scores["deaf.csv/worst_group"] - record.scores["loud.csv/worst_group"]
    assert record.scores["deaf.csv/worst_group_change"] == pytest.approx(gain)
    assert 0.2 < record.scores["deaf.csv/worst_group_change_low"] < gain
    assert "a LOSS" in str(audit(["deaf.csv", "loud.csv"], target="y"))


def test_files_with_other_labels_are_not_compared(encoders):
    other = pd.read_csv("deaf.csv")
    other.assign(y=other.y[::-1].to_numpy()).to_csv("other.csv", index=False)
    with pytest.raises(CorrdisError, match="differ in their rows, labels or split"):
        audit(["loud.csv", "other.csv"], target="y")


def test_without_an_attribute_the_rows_that_fail_together_are_shown(tmp_path, monkeypatch):
    """Red tells the class faintly. Blue, which has no label, goes with it in training."""
    monkeypatch.chdir(tmp_path)
    rng, split = np.random.default_rng(0), np.repeat(["train", "test"], 300)
    y = rng.integers(2, size=600)
    blue = y ^ (rng.random(600) < np.where(split == "test", 0.3, 0.02))
    colours = np.c_[100 + 10 * y, 100 + 0 * y, 50 + 150 * blue] + rng.normal(0, 10, (600, 3))
    (tmp_path / "photos").mkdir()
    names = np.array([f"{row}.png" for row in range(600)])
    for name, colour in zip(names, colours.astype(int).tolist(), strict=True):
        Image.new("RGB", (4, 4), tuple(colour)).save(f"photos/{name}")
    pd.DataFrame({"file": names, "y": y, "split": split}).to_csv("photos/labels.csv", index=False)
    encode(lambda pictures: pictures.mean((2, 3)), "photos", "codes.npz")
    monkeypatch.chdir("photos")
    main(["audit", "../codes.npz", "--target", "y", "--out", "../out"])
    stored = json.loads((tmp_path / "out/scores.json").read_text())
    listed = {name for lead in stored["protocol"]["leads"] for name in lead["ids"]}
    assert len(listed) > 20 and listed <= {*names[(y != blue) & (split == "test")]}
    assert not stored.get("shortcuts") and (tmp_path / "out/figures/leads.png").exists()
