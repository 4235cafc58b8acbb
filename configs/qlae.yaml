# Quantised latents on the quickstart's data, with twice as many latents as factors.
model:
  class_path: lightning_corrdis.models.QLAE
  init_args:
    latents: 12
    learning_rate: 0.001
data:
  class_path: lightning_corrdis.datamodules.CorrelatedDataModule
  init_args:
    source: shapes3d_rendered
    pair: [object_size, azimuth]
    resolution: 32
trainer:
  max_steps: 4000
