seed_everything: 0
format: 1
init_from: null
model:
  class_path: lightning_corrdis.models.VAE
  init_args:
    latents: 3
    encoder:
      class_path: my_models.FlatEncoder
      init_args:
        pixels: 192
        latents: 3
    decoder:
      class_path: my_models.FlatDecoder
      init_args:
        latents: 3
    prior: gaussian
    likelihood: bernoulli
    noise_std: 0.1
    label_weight: 200.0
    teacher_weight: 500.0
    learning_rate: 0.001
    compile: false
    optimizer: null
    lr_scheduler: null
data:
  class_path: lightning_corrdis.datamodules.CorrelatedDataModule
  init_args:
    source: shapes3d_rendered
    pair:
    - object_size
    - azimuth
    sigma: 0.2
    kernel: gaussian
    invert: false
    confounder: null
    table: null
    resolution: 8
    observed: null
    labels: null
    continuous: null
    discrete: null
    layout: null
    held_out: 0.2
    cache: null
    split: own
    factors: null
    framing: stretch
    encoding: null
    labelled: 20
    batch_size: 8
    num_workers: 0
optimizer: null
lr_scheduler: null
evaluation:
  every_n_steps: null
  at_end: true
  train_rows: 200
  test_rows: 100
  trees: xgboost
  independent: false
  extra: null
  figures: false
  batch_size: 256
  metrics: null
adaptation:
  labels: null
  maps: null
checkpoint:
  every_n_steps: 1000
  keep_every_n_steps: null
wandb:
  project: null
  entity: null
  group: null
  name: null
  mode: null
trainer:
  accelerator: auto
  strategy: auto
  devices: 1
  num_nodes: 1
  precision: 32
  logger: false
  callbacks: null
  fast_dev_run: false
  max_epochs: null
  min_epochs: null
  max_steps: 3
  min_steps: null
  max_time: null
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  limit_predict_batches: null
  overfit_batches: 0.0
  val_check_interval: null
  check_val_every_n_epoch: 1
  num_sanity_val_steps: null
  log_every_n_steps: null
  enable_checkpointing: null
  enable_progress_bar: false
  enable_model_summary: false
  accumulate_grad_batches: 1
  gradient_clip_val: null
  gradient_clip_algorithm: null
  deterministic: null
  benchmark: null
  inference_mode: true
  use_distributed_sampler: true
  profiler: null
  detect_anomaly: false
  barebones: false
  plugins: null
  sync_batchnorm: false
  reload_dataloaders_every_n_epochs: 0
  enable_autolog_hparams: true
  model_registry: null
