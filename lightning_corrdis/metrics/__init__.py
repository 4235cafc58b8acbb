"""Disentanglement metrics as pure functions on arrays, with disentanglement_lib's definitions.

Codes are (rows, latents) and factors (rows, factors). A score that is undefined is NaN.
"""

from lightning_corrdis.metrics.checks import FEW_ROWS, MAX_CLASSES, FewRowsWarning, warn_if_few_rows
from lightning_corrdis.metrics.fairness import demographic_parity, unfairness
from lightning_corrdis.metrics.information import (
    active_latents,
    discretize,
    entropy,
    info_modularity,
    mig,
    modularity,
    mutual_information,
    normalized_information,
)
from lightning_corrdis.metrics.interventions import (
    DrawFactors,
    EncodeFactors,
    beta_vae_score,
    factor_vae_score,
    irs,
)
from lightning_corrdis.metrics.leak import conditional_leak
from lightning_corrdis.metrics.linear import (
    explicitness,
    info_explicitness,
    latent_correlations,
    mcc,
    probe_r2,
    sap,
    sap_matrix,
)
from lightning_corrdis.metrics.pairwise import (
    median_other,
    off_diagonal_mean,
    pair_latents,
    pair_score,
    pairwise_entanglement,
    ranked_pairs,
)
from lightning_corrdis.metrics.trees import (
    BACKENDS,
    Trees,
    completeness,
    disentanglement,
    fit_trees,
)
from lightning_corrdis.metrics.unsupervised import (
    latent_information,
    total_correlation,
    wasserstein_correlation,
)

__all__ = [
    "BACKENDS",
    "FEW_ROWS",
    "MAX_CLASSES",
    "DrawFactors",
    "EncodeFactors",
    "FewRowsWarning",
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
    "pair_latents",
    "pair_score",
    "pairwise_entanglement",
    "probe_r2",
    "ranked_pairs",
    "sap",
    "sap_matrix",
    "total_correlation",
    "unfairness",
    "warn_if_few_rows",
    "wasserstein_correlation",
]
