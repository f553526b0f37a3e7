# A small ConvNet past 99% on MNIST, in one epoch.
model:
  class_path: ConvNet
  init_args:
    stages: [[16], [32], [64]]
    first_stride: 2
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
