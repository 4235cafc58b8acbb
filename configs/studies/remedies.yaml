# Every remedy beside the models that it is meant to mend, in the laptop study's regime at σ = 0.2.
config: quickstart
set:
  data.kernel: band
  evaluation.extra: [ood]
axes:
  seed_everything: [0, 1, 2]
parts:
  maps:
    set:
      adaptation.labels: [100]
      adaptation.maps: [linear, gp, mlp, unmix]
  labels:
    axes:
      data.labelled: [100, 1000]
  beta:
    models:
      BetaVAE: {beta: 8}
  priors:
    models:
      BetaVAE: {beta: 8, prior: flow}
  observed:
    set:
      data.observed: [object_size, azimuth]
    models:
      BetaVAE: {beta: 8, prior: conditional}
  quantised:
    config: qlae
  support:
    config: hfs
  long_pairs:
    config: weak
  pairs:
    config: weak
    set:
      trainer.max_steps: 12000
    axes:
      data.mode: [observational, confounded, causal]
  precision_weighted:
    config: weak
    set:
      trainer.max_steps: 12000
    models:
      AdaMLVAE: {beta: 2}
