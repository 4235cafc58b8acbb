# Small dense networks on sprites at 16 px, which take seconds. They separate scale from position
# where the two are independent, and tangle them where they are correlated.
model:
  class_path: lightning_corrdis.models.BetaTCVAE
  init_args:
    beta: 10
    latents: 8
    hidden: [128, 128]
    learning_rate: 0.004
lr_scheduler:
  class_path: lightning_corrdis.models.OneCycle
data:
  class_path: lightning_corrdis.datamodules.CorrelatedDataModule
  init_args:
    source: dsprites_rendered
    pair: [scale, position_x]
    resolution: 16
trainer:
  max_steps: 8000
  precision: 32-true
evaluation:
  train_rows: 2000
  test_rows: 4000
  independent: false
