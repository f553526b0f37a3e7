# A small MLP on MNIST, in under half a second.
model:
  class_path: ManualMLP
  init_args:
    hidden: [160, 128]
    optimizer: adamw
    lr: 0.012
    momentum: 0.8
    beta2: 0.95
    label_smoothing: 0.1
    standardize: false
data:
  class_path: MNISTDataModule
  init_args:
    batch_size: 256
    val_fraction: 0
trainer:
  max_epochs: 2
