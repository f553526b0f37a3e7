# Four convolutions on Fashion-MNIST, with flips and shifts, in about five minutes.
model:
  class_path: ConvNet
  init_args:
    stages: [[32], [64, 64], [128]]
    first_kernel: 3
    weight_decay: 0.05
    label_smoothing: 0.1
data:
  class_path: FashionMNISTDataModule
  init_args:
    val_fraction: 0
    flip: true
    shift: 1
trainer:
  max_epochs: 22
