import numpy as np
import pytest

from lightning_corrdis import metrics


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def score_all():
    """A function that gives every array score, fitted on the first two thirds of the rows."""

    def score(codes, factors, continuous=None):
        cut = 2 * len(codes) // 3
        train, test = (codes[:cut], factors[:cut]), (codes[cut:], factors[cut:])
        flags = {"continuous": continuous}
        trees = metrics.fit_trees(*train, **flags)
        information = metrics.mutual_information(*train, **flags)
        return {
            "disentanglement": metrics.disentanglement(trees.importance),
            "completeness": metrics.completeness(trees.importance),
            "informativeness": trees.accuracy(*test).mean(),
            "mig": metrics.mig(information, metrics.entropy(train[1], **flags)),
            "modularity": metrics.modularity(information),
            "sap": metrics.sap(metrics.sap_matrix(*train, *test, **flags)),
            "explicitness": metrics.explicitness(*train, *test, **flags).mean(),
            "irs": metrics.irs(*train),
            "entanglement": metrics.off_diagonal_mean(
                metrics.pairwise_entanglement(trees.importance)
            ),
            "parity": metrics.off_diagonal_mean(metrics.demographic_parity(trees, *test)),
            "total_correlation": metrics.total_correlation(train[0]),
            "wasserstein": metrics.wasserstein_correlation(train[0]),
            "wasserstein_norm": metrics.wasserstein_correlation(train[0], normalize=True),
            "latent_information": metrics.latent_information(train[0]),
        }

    return score
