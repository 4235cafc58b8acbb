"""Agreement with disentanglement_lib's stored results. Run with -s to see each difference."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from lightning_corrdis import metrics

CASES = ["aligned", "entangled", "independent", "unlearned"]
two_cases_unless_slow = pytest.mark.parametrize(
    "case",
    ["entangled", "unlearned", *(pytest.param(c, marks=pytest.mark.slow) for c in CASES[::2])],
    indirect=True,
)
every_case = pytest.mark.parametrize("case", CASES, indirect=True)


@pytest.fixture
def case(request, reference):
    with np.load(reference / f"codes_{request.param}.npz") as file:
        codes, factors, is_test = file["codes"], file["factors"], file["is_test"]
    return SimpleNamespace(
        name=request.param,
        train=(codes[~is_test], factors[~is_test]),
        test=(codes[is_test], factors[is_test]),
        expected=json.loads((reference / f"codes_{request.param}.json").read_text()),
    )


def assert_agrees(case, within, **ours):
    gaps = {key: np.abs(value - np.array(case.expected[key])).max() for key, value in ours.items()}
    for key, gap in gaps.items():
        print(f"\n{case.name}: {key} differs by {gap:.1e}", end="")
    assert all(gap <= within for gap in gaps.values()), gaps


def dci(trees, test):
    return {
        "dci_disentanglement": metrics.disentanglement(trees.importance),
        "dci_completeness": metrics.completeness(trees.importance),
        "dci_informativeness": trees.accuracy(*test).mean(),
    }


@every_case
def test_information_and_the_scores_built_on_it(case):
    information = metrics.mutual_information(*case.train)
    assert_agrees(
        case,
        1e-4,
        mutual_information=information,
        pairwise_mi=metrics.pairwise_entanglement(information),
        mig=metrics.mig(information, metrics.entropy(case.train[1])),
        modularity=metrics.modularity(information),
    )


@every_case
def test_irs_and_the_unsupervised_scores(case):
    codes = case.train[0]
    assert_agrees(
        case,
        1e-4,
        irs=metrics.irs(*case.train),
        gaussian_total_correlation=metrics.total_correlation(codes),
        gaussian_wasserstein_correlation=metrics.wasserstein_correlation(codes),
        gaussian_wasserstein_correlation_norm=metrics.wasserstein_correlation(codes, True),
        mutual_info_score=metrics.latent_information(codes),
    )


@two_cases_unless_slow
def test_sap_and_explicitness(case):
    assert_agrees(
        case,
        0.005,
        sap=metrics.sap(metrics.sap_matrix(*case.train, *case.test)),
        explicitness_test=metrics.explicitness(*case.train, *case.test).mean(),
    )


@every_case
def test_scores_of_the_references_own_importances(case):
    importance = case.expected["importance"]
    assert_agrees(
        case,
        1e-6,
        dci_disentanglement=metrics.disentanglement(importance),
        dci_completeness=metrics.completeness(importance),
        pairwise_gbt=metrics.pairwise_entanglement(importance),
    )


@pytest.mark.parametrize(
    ("backend", "within"),
    [("xgboost", 0.015), pytest.param("sklearn", 0.005, marks=pytest.mark.slow)],
)
@two_cases_unless_slow
def test_trees(case, backend, within):
    trees = metrics.fit_trees(*case.train, backend=backend)
    assert_agrees(case, within, **dci(trees, case.test))
    assert_agrees(
        case,
        0.07 if case.name == "unlearned" else 0.035,
        importance=trees.importance,
        pairwise_gbt=metrics.pairwise_entanglement(trees.importance),
    )
