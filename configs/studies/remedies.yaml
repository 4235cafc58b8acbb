# The remedies beside a β-VAE, in the laptop study's regime at σ = 0.2.
config: quickstart
set:
  data.kernel: band
  evaluation.extra: [ood]
axes:
  seed_everything: [0, 1, 2]
parts:
  beta:
    models:
      BetaVAE: {beta: 8}
  support:
    config: hfs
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
