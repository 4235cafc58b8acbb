# Does a prior that can hold the correlation disentangle the pair? The laptop study's regime.
config: quickstart
set:
  data.kernel: band
  evaluation.extra: [ood]
models:
  BetaVAE: {beta: 8}
axes:
  seed_everything: [0, 1, 2]
parts:
  unlabelled:
    axes:
      model.prior: [standard, flow]
  labelled:
    set:
      model.prior: conditional
      data.observed: [object_size, azimuth]
