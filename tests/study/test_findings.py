"""Each rule on scores that plainly meet it, and on scores that plainly miss it."""

import pytest

from lightning_corrdis.study.report.claims import judge
from lightning_corrdis.study.report.cohorts import families
from lightning_corrdis.study.report.results import Result

PAIR, OTHERS, UNFAIR = "entanglement/pair", "entanglement/median_other", "unfairness/pair"
DCI, ADAPTED = "dci/disentanglement", "adapted_100_linear/entanglement/pair"
SEEN, UNSEEN, MEAN = (f"ood/reconstruction_{rows}" for rows in ("seen", "unseen", "baseline"))

# The means are the paper's for variant A, where it gives any.
PLAIN = {
    0.2: {PAIR: 0.38, OTHERS: 0.09, DCI: 0.5, UNFAIR: 0.2, ADAPTED: 0.17}
    | {SEEN: 0.02, UNSEEN: 0.03, MEAN: 0.1},
    0.4: {PAIR: 0.26, OTHERS: 0.09, DCI: 0.55, UNFAIR: 0.1},
    "inf": {PAIR: 0.08, OTHERS: 0.08, DCI: 0.55, UNFAIR: 0.05},
}
PAIRED = {PAIR: 0.08, OTHERS: 0.02, UNFAIR: 0.02}


def findings(changes=None, noise=0.01, seeds=3):
    """Seeds lie `noise` apart, so three have the stated mean and that standard deviation."""
    runs = []
    for cell, means in [*PLAIN.items(), ("paired", PAIRED)]:
        protocol = {"method": "BetaVAE", "sigma": cell}
        if cell == "paired":
            protocol = {"method": "AdaGVAE", "sigma": 0.2, "pairing": "observational"}
        for seed in range(seeds):
            scores = {
                key: mean + (seed - 1) * noise * (-1 if key == ADAPTED else 1)
                for key, mean in (means | (changes or {}).get(cell, {})).items()
            }
            runs.append(Result(f"{cell}-{seed}", protocol | {"seed": seed}, {}, scores))
    (family,) = families(runs)
    return {finding.number: finding for finding in judge(family)}


def test_all_hold_on_the_papers_figures_and_give_them():
    found = findings()
    assert [finding.verdict for finding in found.values()] == ["held"] * 6
    assert found[1].evidence.startswith("pair 0.38 ± 0.01, 0.26 ± 0.01, 0.080 ± 0.010; others")
    assert found[1].evidence.endswith("at σ = 0.2, 0.4, inf with 3 runs each")
    assert "(d = 30.0); DCI 0.50 ± 0.01, 0.55 ± 0.01 (d = 5.0)" in found[2].evidence
    assert "72% of the excess removed" in found[4].evidence  # 0.21 of 0.29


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
