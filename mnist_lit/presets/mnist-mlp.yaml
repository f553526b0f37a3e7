# A wide MLP on augmented MNIST, by hand-derived gradients, in about five minutes.
model:
  class_path: ManualMLP
  init_args:
    hidden: [1024, 512, 256, 256]
    activation: gelu
    lr: 0.3
    weight_decay: 0.000015
    label_smoothing: 0.2
data:
  class_path: MNISTDataModule
  init_args:
    batch_size: 256
    val_fraction: 0
    shift: 1.5
    rotate: 10
    zoom: 0.1
    elastic: 0.7
trainer:
  max_epochs: 190
