# The paper's main finding in a few minutes on two cores. This is not the paper's protocol:
# the images are rendered and half the size, and training is short.
model:
  class_path: lightning_corrdis.models.BetaTCVAE
  init_args:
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
