# The paper's six findings on rendered Shapes3D at 32 px, small enough for two cores.
# This is not the paper's protocol: the runs are short, and there are few of them.
config: quickstart
set:
  data.kernel: band
  evaluation.extra: [ood]
axes:
  seed_everything: [0, 1, 2]
parts:
  strong:
    set:
      adaptation.labels: [100]
      adaptation.maps: [linear, gp, mlp]
    axes:
      data.sigma: [0.2, 0.4]
  mild:
    axes:
      data.sigma: [0.7, .inf]
  pairs:
    config: weak
    set:
      data.mode: observational
      data.sigma: 0.2
  beta:
    axes:
      data.sigma: [0.2, .inf]
    models:
      BetaVAE: {beta: 8}
