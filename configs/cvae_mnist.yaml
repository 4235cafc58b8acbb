# The setting of Pyro's CVAE tutorial. The folder mnist must hold the four IDX files.
model:
  class_path: lightning_corrdis.models.CVAE
  init_args:
    latents: 200
    hidden: [500, 500]
    learning_rate: 0.001
    validate_every: 500
    baseline_steps: 50000
data:
  class_path: lightning_corrdis.datamodules.ConditionalDataModule
  init_args:
    source: mnist
    task: completion
    quadrants: 1
    batch_size: 128
evaluation:
  test_rows: 10000
trainer:
  max_steps: 100000
