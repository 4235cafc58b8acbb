# The paper's variant A at its full settings, on the official images.
model:
  class_path: lightning_corrdis.models.BetaVAE
  init_args:
    beta: 4
data:
  class_path: lightning_corrdis.datamodules.CorrelatedDataModule
  init_args:
    source: shapes3d
    pair: [object_size, azimuth]
    kernel: band
trainer:
  max_steps: 300000
evaluation:
  every_n_steps: 50000
