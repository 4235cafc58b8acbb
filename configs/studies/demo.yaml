# Correlation tangles two factors that otherwise come apart: the same small model at four σ.
config: dense
set:
  evaluation.figures: false
axes:
  data.sigma: [0.2, 0.4, 0.7, .inf]
  seed_everything: [0, 1, 2]
