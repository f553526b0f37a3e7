# The recipe of mnist-99, by hand-derived gradients.
model:
  class_path: ManualConvNet
  init_args:
    stages: [[16], [16], [48]]
    first_stride: 2
    hidden: [256]
    optimizer: muon
    lr: 0.008
    momentum: 0.8
    beta2: 0.95
    label_smoothing: 0.1
data:
  class_path: MNISTDataModule
  init_args:
    val_fraction: 0
trainer:
  max_epochs: 1
  limit_train_batches: 0.8
