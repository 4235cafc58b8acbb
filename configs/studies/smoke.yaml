# Shows that a study runs from end to end. Its models are too briefly trained to mean anything.
config: quickstart
set:
  trainer.max_steps: 50
  evaluation.train_rows: 400
  evaluation.test_rows: 200
  evaluation.independent: false
axes:
  data.sigma: [0.2, .inf]
  seed_everything: [0, 1]
