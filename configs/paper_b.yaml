# The paper's variant B at its full settings, on the official images.
model:
  class_path: lightning_corrdis.models.BetaVAE
  init_args:
    beta: 4
data:
  class_path: lightning_corrdis.datamodules.CorrelatedDataModule
  init_args:
    source: dsprites
    pair: [orientation, position_x]
    kernel: band
trainer:
  max_steps: 300000
evaluation:
  every_n_steps: 50000
