# A small MLP on MNIST, in a fifth of a second.
model:
  class_path: ManualMLP
  init_args:
    hidden: [128, 64]
    activation: gelu
    optimizer: adamw
    lr: 0.01
    momentum: 0.8
    beta2: 0.95
    label_smoothing: 0.1
    standardize: false
data:
  class_path: MNISTDataModule
  init_args:
    batch_size: 128
    val_fraction: 0
trainer:
  max_epochs: 2
