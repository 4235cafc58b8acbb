"""What `audit` says and stores of a verdict."""

import json

import numpy as np
import pytest
from scipy.stats import ortho_group

from lightning_corrdis.commands import main
from lightning_corrdis.evaluation.audit import audit, evaluate_codes
from lightning_corrdis.evaluation.wording import summary
from lightning_corrdis.io.tables import read_codes

pytestmark = pytest.mark.filterwarnings("ignore::lightning_corrdis.errors.CorrdisWarning")


def birds(rows=3000):
    """Class and background agree in 95% of the training rows, and in half of the others."""
    rng = np.random.default_rng(0)
    split = np.repeat([0, 1, 2], [rows * 6 // 10, rows // 10, rows * 3 // 10])
    y = rng.integers(2, size=rows)
    return np.c_[y, y ^ (rng.random(rows) < np.where(split == 0, 0.05, 0.5))], split, rng


@pytest.fixture
def judged(tmp_path):
    def judge(codes, factors, groups=("leak",), **more):
        np.savez(
            tmp_path / "c.npz", codes=codes, factors=factors, factor_names=["y", "place"], **more
        )
        evaluation = evaluate_codes(read_codes(tmp_path / "c.npz"), ["y", "place"])
        record = evaluation.record(groups)
        return record, " ".join(summary(evaluation, record).split())

    return judge


def test_a_noisy_clean_code_is_separate_though_the_papers_score_is_high(judged):
    factors, split, rng = birds()
    codes = factors + [0.6, 0.1] * rng.normal(size=factors.shape)
    record, text = judged(codes, factors, ["leak", "entanglement"], split=split)
    assert record.scores["entanglement/pair"] > 0.3
    assert text.startswith("y and place: SEPARATE.") and record.verdicts[0]["verdict"] == "separate"


def test_a_leak_is_given_with_its_direction_and_what_it_assumes(judged):
    factors, _, rng = birds()
    record, text = judged(
        factors @ [[1, 0], [-0.4, 1]] + 0.02 * rng.normal(size=(3000, 2)), factors
    )
    assert "ENTANGLED. With y held fixed, place moves y's latent z0 0.40 times as far" in text
    assert "assumes exact labels" in text and "No share of wrong labels of y" in text
    assert record.scores["leak/pair_low"] < 0.4 < record.scores["leak/pair_high"]


def test_undecided_says_what_would_decide(judged):
    factors, _, rng = birds(400)
    _, text = judged(factors + 0.4 * rng.normal(size=factors.shape), factors)
    assert "UNDECIDED" in text and "rows like these" in text and "y 1 with place 0" in text


def test_a_factor_that_is_not_held_has_a_reason_in_place_of_a_leak(judged):
    factors, _, rng = birds()
    record, text = judged(factors * [1, 0] + 0.1 * rng.normal(size=factors.shape), factors)
    assert "NOT HELD" in text and "No latent clearly follows place" in text
    assert "leak/pair" not in record.scores
    assert any("leak/pair" in keys for keys in record.protocol["skipped"])


def test_copies_do_not_narrow_the_interval(judged):
    factors, _, rng = birds(300)
    codes = factors + 0.5 * rng.normal(size=factors.shape)
    once, often = (judged(np.tile(codes, (n, 1)), np.tile(factors, (n, 1)))[0] for n in (1, 10))
    assert often.scores["leak/pair_high"] == pytest.approx(once.scores["leak/pair_high"])


def test_a_narrow_code_in_which_no_latent_holds_a_factor_gets_the_wide_view(judged):
    factors, _, rng = birds()
    codes = rng.normal(size=(3000, 60))
    codes += 0.3 * factors @ rng.choice([-1, 1], (2, 60))
    record, text = judged(codes, factors)
    assert (record.verdicts[0]["view"], record.verdicts[0]["verdict"]) == ("wide", "separate")
    assert "combinations of them do" in text


def test_an_audit_of_an_embedding_leads_with_the_worst_group(tmp_path, capsys):
    factors, split, rng = birds()
    codes = rng.normal(size=(3000, 80))
    codes[:, :2] += factors * [1.5, 8]
    found = []
    for name, rotation in ("a", np.eye(80)), ("b", ortho_group.rvs(80, random_state=0)):
        path = tmp_path / f"{name}.npz"
        np.savez(
            path, codes=codes @ rotation, factors=factors, factor_names=["y", "place"], split=split
        )
        main(
            [
                "audit",
                str(path),
                "--pair",
                "y",
                "place",
                "--metrics",
                "shortcuts",
                "leak",
                "--out",
                str(tmp_path / name),
            ]
        )
        found.append(json.loads((tmp_path / name / "scores.json").read_text()))
    text, scores = capsys.readouterr().out, found[0]["scores"]
    assert text.startswith("Linear probe for y: worst group") and "view for wide codes" in text
    assert scores["worst_group/y"] < 0.4 < 0.9 < scores["weighted_accuracy/y"]
    assert scores["probe_leak/y"] > 1 and scores["parity_gap/y"] > 0.5 > scores["parity_gap/place"]
    assert scores["angle/pair"] > 80 and found[0]["verdicts"][0]["verdict"] == "separate"
    assert np.sum(found[0]["matrices"]["group_rows/y"]) == 900
    assert found[1]["scores"] == pytest.approx(scores, abs=0.02)
    assert {"groups", "probe_leak"} == {path.stem for path in tmp_path.glob("a/figures/*.png")}


def embedded(factors, rng, width=96):
    return np.pad(factors * [4, 6], [(0, 0), (0, width - 2)]) + rng.normal(
        size=(len(factors), width)
    )


def test_a_background_needs_no_label_in_the_training_rows():
    factors, split, rng = birds(1500)
    labels = {"y": factors[:, 0], "place": np.where(split == 0, np.nan, factors[:, 1])}
    codes = embedded(factors, rng, width=64)
    part = audit(codes, ["y", "place"], factors=labels, split=split, metrics="all")
    whole = {"y": factors[:, 0], "place": factors[:, 1]}
    full = audit(codes, ["y", "place"], factors=whole, split=split, metrics=["leak", "shortcuts"])
    assert part.verdicts[0]["verdict"] == "separate"
    assert part.scores["worst_group/y"] == full.scores["worst_group/y"]
    assert not {"dci/disentanglement", "entanglement/pair", "parity/pair", "mcc"} & {*part.scores}
    assert "from 0 labelled" not in part.summary and "test rows  training" not in part.summary


def test_numbered_classes_score_as_named_ones_do():
    rng = np.random.default_rng(0)
    label, place = rng.integers(24, size=1200), rng.integers(2, size=1200)
    codes = 0.5 * rng.normal(size=(24, 8))[label] + rng.normal(size=(1200, 8))
    numbered, named = (
        audit(codes, factors={"label": own, "place": place}, metrics=["shortcuts"]).scores
        for own in (label, np.char.add("c", label.astype(str)))
    )
    assert numbered["probe_accuracy/label"] == named["probe_accuracy/label"] < 0.4
    assert numbered["worst_group/label"] == named["worst_group/label"]


@pytest.mark.parametrize("unit", [1, 1000])
def test_a_dimension_that_drowns_the_others_is_warned_of(judged, unit):
    factors, split, rng = birds(1000)
    codes = embedded(factors, rng)
    codes[:, -1] *= unit
    record, said = judged(codes, factors, ("leak", "shortcuts"), split=split)
    assert ("Do not trust it yet" in said) == (unit > 1)
    assert ("worst_group/y" in str(record.protocol.get("warnings"))) == (unit > 1)
