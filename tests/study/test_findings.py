"""Each rule on scores that plainly meet it, and on scores that plainly miss it."""

import pytest

from lightning_corrdis.study.report.claims import judge, tally
from lightning_corrdis.study.report.cohorts import cohorts
from lightning_corrdis.study.report.results import RunRecord

PAIR, OTHERS, UNFAIR = "leak/pair", "leak/median_other", "unfairness/pair"
DCI, ADAPTED = "dci/disentanglement", "adapted_100_linear/leak/pair"
SEEN, UNSEEN, MEAN = (f"ood/reconstruction_{rows}" for rows in ("seen", "unseen", "baseline"))

DATA = {"source": "shapes3d", "pair": ["object_size", "azimuth"]}

# The means are the paper's for variant A, where it gives any.
PLAIN = {
    0.2: {PAIR: 0.38, OTHERS: 0.09, DCI: 0.5, UNFAIR: 0.2, ADAPTED: 0.17}
    | {SEEN: 0.02, UNSEEN: 0.03, MEAN: 0.1},
    0.4: {PAIR: 0.26, OTHERS: 0.09, DCI: 0.55, UNFAIR: 0.1},
    "inf": {PAIR: 0.08, OTHERS: 0.08, DCI: 0.55, UNFAIR: 0.05},
}
PAIRED = {PAIR: 0.08, OTHERS: 0.02, UNFAIR: 0.02}


def findings(changes=None, noise=0.01, seeds=3, leak=True, **about):
    """Seeds lie `noise` apart, so three have the stated mean and that standard deviation.

    The paper's score has the unchanged means.
    """
    runs = []
    for cell, means in [*PLAIN.items(), ("paired", PAIRED)]:
        protocol = {"method": "BetaVAE", "sigma": cell}
        if cell == "paired":
            protocol = {"method": "AdaGVAE", "sigma": 0.2, "pairing": "observational"}
        for seed in range(seeds):
            papers = {key.replace("leak/", "entanglement/"): mean for key, mean in means.items()}
            scores = {
                key: mean + (seed - 1) * noise * (-1 if key.startswith("adapted") else 1)
                for key, mean in (papers | means | (changes or {}).get(cell, {})).items()
                if leak or "leak/" not in key
            }
            whole = DATA | protocol | {"seed": seed} | about
            runs.append(RunRecord(f"{cell}-{seed}", whole, {}, scores))
    (cohort,) = cohorts(runs)
    return {finding.number: finding for finding in judge(cohort)}


def test_all_hold_on_the_papers_figures_and_give_them():
    found = findings()
    assert [finding.verdict for finding in found.values()] == ["held"] * 6
    assert all(finding.judged == {"held"} for finding in found.values())
    rises, beats, removed = (found[number].rulings["the leak"].evidence for number in (1, 2, 4))
    assert rises.startswith("pair 0.38 (sd 0.01), 0.26 (sd 0.01), 0.08 (sd 0.01); others")
    assert rises.endswith("at σ = 0.2, 0.4, inf with 3 seeds each")
    assert "d = 30.0; DCI 0.50 (sd 0.01), 0.55 (sd 0.01), d = 5.0" in beats
    assert "72% of the excess removed" in removed  # 0.21 of 0.29


def test_the_leak_gives_the_verdict_and_a_disagreement_is_said():
    found = findings({0.2: {ADAPTED: 0.37}})[4]
    assert [ruling.verdict for ruling in found.rulings.values()] == ["did not hold", "held"]
    assert (
        tally([found])
        == "by the leak, did not hold; by the paper's score, held; they disagree on 1 of 1"
    )


def test_runs_without_a_leak_are_counted_and_judged_by_the_papers_score_alone():
    found = findings(leak=False)[1]
    assert (found.verdict, found.judged) == ("too few runs", {"held"})
    assert "missing in 9 of 9 runs" in found.rulings["the leak"].evidence


@pytest.mark.parametrize(
    "about",
    [
        {"source": "faces.npz"},
        {"pair": ["floor_color", "azimuth"]},
        {"prior": "flow"},
        {"method": "SparseVAE"},
    ],
)
def test_other_methods_and_data_get_none_of_the_papers_findings(about):
    assert findings(**about) == {}


@pytest.mark.parametrize(
    ("number", "changes"),
    [
        (1, {"inf": {PAIR: 0.4}}),
        (1, {0.4: {PAIR: 0.6}}),
        (1, {0.2: {OTHERS: 0.25}}),
        (2, {0.2: {DCI: 0.2}}),
        (3, {"inf": {UNFAIR: 0.25}}),
        (4, {0.2: {ADAPTED: 0.25}}),
        (4, {0.2: {OTHERS: 0.4}}),
        (5, {"paired": {PAIR: 0.18}}),
        (5, {"paired": {UNFAIR: 0.21}}),
        (6, {0.2: {UNSEEN: 0.045}}),
        (6, {0.2: {MEAN: 0.05}}),
    ],
)
def test_a_finding_can_fail(number, changes):
    assert findings(changes)[number].verdict == "did not hold"


def test_a_difference_within_the_seeds_spread_is_unclear():
    # The pair's rise of 0.30 is two standard errors at a deviation of 0.184.
    assert findings(noise=0.18)[1].verdict == "held"
    found = findings(noise=0.19)
    assert [found[number].verdict for number in (1, 2, 3, 4, 5)] == ["unclear"] * 5


def test_two_seeds_are_too_few():
    assert [finding.verdict for finding in findings(seeds=2).values()] == ["too few runs"] * 6
