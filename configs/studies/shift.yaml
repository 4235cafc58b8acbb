# Conditional mutual information and its two controls, beside an unsupervised model. Each run's
# read-out is frozen, and tested as the correlation goes from r through 0 to -r.
config: dense
set:
  evaluation.figures: false
axes:
  seed_everything: [0, 1, 2]
models:
  BetaTCVAE: {}
  ConditionalMI: {independence: [conditional, unconditional, none]}
