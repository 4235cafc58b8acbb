"""Each rule on scores that plainly meet it, and on scores that plainly miss it."""

import pandas as pd
import pytest

from lightning_corrdis.study.report import tables
from lightning_corrdis.study.report.paper import judge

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
        method, sigma = ("AdaGVAE", "0.2") if cell == "paired" else ("BetaVAE", str(cell))
        names = {"method": method, "recipe": method, "sigma": sigma, "paired": cell == "paired"}
        papers = {key.replace("leak/", "entanglement/"): mean for key, mean in means.items()}
        for seed in range(seeds):
            scores = {
                key: mean + (seed - 1) * noise * (-1 if key.startswith("adapted") else 1)
                for key, mean in (papers | means | (changes or {}).get(cell, {})).items()
                if leak or "leak/" not in key
            }
            runs.append(DATA | names | {"seed": seed} | about | scores)
    return judge(pd.DataFrame(runs)).sort_values("claim", kind="stable")


def by_claim(found, column="verdict"):
    """The first measure is the leak, where there are two."""
    return found.groupby("claim")[column].first()


def test_all_hold_on_the_papers_figures_and_give_them():
    found = findings()
    assert list(found.claim.unique()) == [1, 2, 3, 4, 5, 6] and set(found.verdict) == {"held"}
    evidence = by_claim(found, "evidence")
    assert "0.38 (0.37 to 0.39), 0.26 (0.25 to 0.27), 0.08 (0.07 to 0.09)" in evidence[1]
    assert "d = 30.0" in evidence[2] and "d = 5.0" in evidence[2]
    assert "72%" in evidence[4]  # 0.21 of 0.29


def test_both_measures_stand_side_by_side():
    cells = tables.findings(findings({0.2: {ADAPTED: 0.37}}).query("claim == 4"))
    assert list(cells) == ["Runs", "By the leak", "By the paper's score"]
    assert [cell.split(":")[0] for cell in cells.iloc[0, 1:]] == ["did not hold", "held"]


def test_runs_without_a_leak_are_counted_and_judged_by_the_papers_score_alone():
    found = findings(leak=False).query("claim == 1")
    assert list(found.verdict) == ["too few runs", "held"] and "9 of 9" in found.evidence.iloc[0]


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
    assert findings(**about).empty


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
    assert by_claim(findings(changes))[number] == "did not hold"


def test_a_difference_within_the_seeds_spread_is_unclear():
    # The pair's rise of 0.30 is two standard errors at a deviation of 0.184.
    assert by_claim(findings(noise=0.18))[1] == "held"
    assert list(by_claim(findings(noise=0.19)))[:5] == ["unclear"] * 5


def test_two_seeds_are_too_few():
    assert set(findings(seeds=2).verdict) == {"too few runs"}


def test_the_strengths_of_one_seed_count_as_one_seed():
    runs = [
        DATA
        | {"method": "BetaVAE", "recipe": "BetaVAE", "paired": False}
        | {"sigma": sigma, "seed": seed, PAIR: leak + strength / 100, OTHERS: 0.1}
        for sigma, leak in (("0.2", 1.0), ("inf", 0.1))
        for seed in range(2)
        for strength in range(6)
    ]
    assert set(judge(pd.DataFrame(runs)).verdict) == {"too few runs"}
