# FactorVAE with the paper's network and schedule, on rendered Shapes3D.
model:
  class_path: lightning_corrdis.models.FactorVAE
  init_args:
    gamma: 30
data:
  class_path: lightning_corrdis.datamodules.CorrelatedDataModule
  init_args:
    source: shapes3d_rendered
    pair: [object_size, azimuth]
trainer:
  max_steps: 300000
evaluation:
  every_n_steps: 50000
