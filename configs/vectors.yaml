# A table in place of images: scikit-learn's 569 biopsies, with 29 measurements of each. The
# factors are the diagnosis and the mean texture, which is coarser in malignant tissue.
model:
  class_path: lightning_corrdis.models.BetaTCVAE
  init_args:
    beta: 4
    latents: 6
    noise_std: 0.5
    learning_rate: 0.001
data:
  class_path: lightning_corrdis.datamodules.CorrelatedDataModule
  init_args:
    source: breast_cancer
    pair: [diagnosis, mean_texture]
    sigma: null
    held_out: 0.5
trainer:
  max_steps: 1000
  precision: 32
