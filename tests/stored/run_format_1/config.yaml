seed_everything: 0
trainer:
  accelerator: auto
  strategy: auto
  devices: 1
  num_nodes: 1
  precision: null
  logger: null
  callbacks: null
  fast_dev_run: false
  max_epochs: 2
  min_epochs: null
  max_steps: -1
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
  default_root_dir: null
  enable_autolog_hparams: true
  model_registry: null
model:
  class_path: mnist_lit.ConvNet
  init_args:
    stages:
    - - 4
    - - 8
    first_kernel: 5
    first_stride: 1
    hidden:
    - 12
    optimizer: adamw
    lr: null
    momentum: 0.9
    nesterov: true
    beta2: 0.999
    weight_decay: 0.0005
    schedule: linear
    warmup: 0.1
    dropout: 0.1
    label_smoothing: 0.05
    standardize: true
    fast_path: true
data:
  class_path: mnist_lit.CSVDataModule
  init_args:
    train: /tmp/digits/t.csv
    test: null
    label_column: null
    image_shape: null
    pixel_range: null
    transpose: null
    batch_size: 16
    val_fraction: 0.1
    split_seed: 0
    shift: 0.0
    rotate: 0.0
    zoom: 0.0
    shear: 0.0
    elastic: 0.0
    flip: false
    test_each_epoch: false
seeds: 2
