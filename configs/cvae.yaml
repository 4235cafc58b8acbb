# Complete scikit-learn's handwritten digits from their bottom-left quadrant.
model:
  class_path: lightning_corrdis.models.CVAE
  init_args:
    latents: 16
    hidden: [256, 256]
    learning_rate: 0.001
data:
  class_path: lightning_corrdis.datamodules.ConditionalDataModule
  init_args:
    source: digits
    task: completion
    quadrants: 1
    batch_size: 128
trainer:
  max_steps: 20000
