# The remedies on the official dSprites, in the small regime. The paper's pair has orientation,
# which so short a run is unlikely to learn, so scale stands in for it.
config: quickstart
set:
  data.source: dsprites
  data.pair: [scale, position_x]
  data.kernel: band
axes:
  seed_everything: [0, 1, 2]
parts:
  maps:
    set:
      adaptation.labels: [100]
      adaptation.maps: [linear, gp, unmix]
  labels:
    axes:
      data.labelled: [100, 1000]
  priors:
    models:
      BetaVAE: {beta: 8, prior: [standard, flow]}
  observed:
    set:
      data.observed: [scale, position_x]
    models:
      BetaVAE: {beta: 8, prior: conditional}
  unlabelled:
    config: [qlae, hfs, weak]
