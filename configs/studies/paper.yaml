# The 4,260 models of Träuble et al. (ICML 2021), on the official datasets.
set:
  data.kernel: band
  evaluation.extra: [standard, intervention, ood]
axes:
  data.sigma: [0.2, 0.4, 0.7, .inf]
  seed_everything: [0, 1, 2, 3, 4]
parts:
  unsupervised:
    config: [paper_a, paper_b, paper_c]
    set: &adapted
      adaptation.labels: [100, 1000, 10000]
      adaptation.maps: [linear, mlp]
    models: &unsupervised
      BetaVAE: {beta: [1, 2, 4, 6, 8, 16]}
      AnnealedVAE: {c_max: [5, 10, 25, 50, 75, 100]}
      FactorVAE: {gamma: [10, 20, 30, 40, 50, 100]}
      BetaTCVAE: {beta: [1, 2, 4, 6, 8, 10]}
      DIPVAE: {variant: [i, ii], weight: [1, 2, 5, 10, 20, 50]}
  unsupervised_color:
    config: [paper_d, paper_e]
    set: *adapted
    axes:
      data.sigma: [0.2, 0.4]
    models: *unsupervised
  observational:
    config: [paper_a, paper_d, paper_e]
    set: {data: PairedDataModule, data.mode: observational}
    models: &paired
      AdaGVAE: {beta: [1, 2, 4, 6, 8, 16]}
  confounded:
    config: [paper_a, paper_d, paper_e]
    set: {data: PairedDataModule, data.mode: confounded}
    axes:
      seed_everything: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    models: *paired
  causal:
    config: paper_a
    set: {data: PairedDataModule, data.mode: causal}
    axes:
      data.sigma: [0.1, 0.2, 0.4, 0.7, .inf]
      seed_everything: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    models: *paired
