# Factorised support on the quickstart's data.
model:
  class_path: lightning_corrdis.models.HFSVAE
  init_args:
    gamma: 1
    beta: 8
    learning_rate: 0.001
data:
  class_path: lightning_corrdis.datamodules.CorrelatedDataModule
  init_args:
    source: shapes3d_rendered
    pair: [object_size, azimuth]
    resolution: 32
trainer:
  max_steps: 4000
