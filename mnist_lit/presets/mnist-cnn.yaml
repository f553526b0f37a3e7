# Five convolutions on augmented MNIST, in about five minutes.
model:
  class_path: ConvNet
  init_args:
    stages: [[32], [64, 64], [128, 128]]
    hidden: []
    weight_decay: 0.05
    label_smoothing: 0.1
data:
  class_path: MNISTDataModule
  init_args:
    val_fraction: 0
    shift: 1.5
    rotate: 10
    zoom: 0.1
trainer:
  max_epochs: 16
