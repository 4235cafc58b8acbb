seed_everything: 0
format: 1
model:
  class_path: lightning_corrdis.models.CVAE
  init_args:
    latents: 2
    hidden:
    - 4
    likelihood: bernoulli
    posterior: gaussian
    prior: gaussian
    components: 5
    baseline: null
    prior_network: null
    recognition: null
    generator: null
    baseline_steps: 2
    importance_samples: 4
    validate_every: 1
    patience: 10
    learning_rate: 0.001
    compile: false
data:
  class_path: lightning_corrdis.datamodules.ConditionalDataModule
  init_args:
    source: digits
    task: completion
    quadrants: 1
    factors: null
    resolution: null
    pair: null
    sigma: 0.2
    kernel: gaussian
    labels: null
    layout: null
    held_out: 0.2
    validation: 0.1
    cache: null
    batch_size: 8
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
  enable_progress_bar: null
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
