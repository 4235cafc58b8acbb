# Conditional mutual information and its two controls. Each run's read-out is frozen, and tested as
# the correlation goes from r through 0 to -r.
config: dense
set:
  trainer.max_steps: 3000
  evaluation.figures: false
axes:
  seed_everything: [0, 1, 2]
models:
  ConditionalMI: {independence: [conditional, unconditional, none]}
