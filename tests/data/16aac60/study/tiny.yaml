config: quickstart
set:
  model.latents: 2
  model.encoder: flat_networks.Encoder
  model.decoder: flat_networks.Decoder
  data.source: dsprites_rendered
  data.pair: [shape, scale]
  data.resolution: 8
  data.batch_size: 8
  trainer.max_steps: 3
  trainer.precision: 32
  trainer.logger: false
  evaluation.train_rows: 200
  evaluation.test_rows: 100
  evaluation.independent: false
  evaluation.figures: false
  evaluation.metrics: [leak, disentanglement]
axes:
  data.sigma: [0.2, .inf]
