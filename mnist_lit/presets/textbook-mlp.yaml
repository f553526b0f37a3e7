# The textbook MLP on MNIST, by autograd.
model:
  class_path: MLP
  init_args:
    hidden: [128, 128, 64]
    init: pytorch
    lr: 0.1
    momentum: 0
    weight_decay: 0
    schedule: constant
    dropout: 0
    label_smoothing: 0
    standardize: false
data:
  class_path: MNISTDataModule
  init_args:
    batch_size: 64
    val_fraction: 0
trainer:
  max_epochs: 10
