"""Disentanglement metrics as pure functions on arrays, with disentanglement_lib's definitions.

Codes are (rows, latents) and factors (rows, factors). A score that is undefined is NaN.
"""

from lightning_corrdis.metrics.checks import FEW_ROWS, MAX_CLASSES, warn_if_few_rows
from lightning_corrdis.metrics.fairness import demographic_parity, unfairness
from lightning_corrdis.metrics.identifiability import latent_correlations, mcc, probe_r2
from lightning_corrdis.metrics.infomec import (
    active_latents,
    info_explicitness,
    info_modularity,
    normalized_information,
)
from lightning_corrdis.metrics.information import discretize, entropy, mutual_information
from lightning_corrdis.metrics.interventions import (
    Represent,
    Sample,
    beta_vae_score,
    factor_vae_score,
)
from lightning_corrdis.metrics.leak import conditional_leak
from lightning_corrdis.metrics.linear import explicitness, sap_matrix
from lightning_corrdis.metrics.pairwise import (
    median_other,
    off_diagonal_mean,
    pair_score,
    pairwise_entanglement,
)
from lightning_corrdis.metrics.robustness import irs
from lightning_corrdis.metrics.summaries import completeness, disentanglement, mig, modularity, sap
from lightning_corrdis.metrics.trees.fitting import BACKENDS, Trees, fit_trees
from lightning_corrdis.metrics.unsupervised import (
    latent_information,
    total_correlation,
    wasserstein_correlation,
)

__all__ = [
    "BACKENDS",
    "FEW_ROWS",
    "MAX_CLASSES",
    "Represent",
    "Sample",
    "Trees",
    "active_latents",
    "beta_vae_score",
    "completeness",
    "conditional_leak",
    "demographic_parity",
    "discretize",
    "disentanglement",
    "entropy",
    "explicitness",
    "factor_vae_score",
    "fit_trees",
    "info_explicitness",
    "info_modularity",
    "irs",
    "latent_correlations",
    "latent_information",
    "mcc",
    "median_other",
    "mig",
    "modularity",
    "mutual_information",
    "normalized_information",
    "off_diagonal_mean",
    "pair_score",
    "pairwise_entanglement",
    "probe_r2",
    "sap",
    "sap_matrix",
    "total_correlation",
    "unfairness",
    "warn_if_few_rows",
    "wasserstein_correlation",
]
