config: quickstart
set:
  model.latents: 2
  model.encoder: my_models.FlatEncoder
  model.encoder.latents: 2
  model.decoder: my_models.FlatDecoder
  model.decoder.latents: 2
  data.resolution: 8
  data.batch_size: 8
  trainer.max_steps: 3
  trainer.precision: 32
  trainer.logger: false
  evaluation.train_rows: 200
  evaluation.test_rows: 100
  evaluation.independent: false
  evaluation.figures: false
axes:
  data.sigma: [0.2, .inf]
