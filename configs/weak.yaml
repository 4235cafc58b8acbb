# Weak supervision: the quickstart's data in pairs that differ in one factor.
model:
  class_path: lightning_corrdis.models.AdaGVAE
  init_args:
    beta: 2
    learning_rate: 0.001
data:
  class_path: lightning_corrdis.datamodules.PairedDataModule
  init_args:
    source: shapes3d_rendered
    pair: [object_size, azimuth]
    resolution: 32
    mode: observational
    batch_size: 32
trainer:
  max_steps: 18000
