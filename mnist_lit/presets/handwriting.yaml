# A ConvNet for people's own digits: MNIST and drawn styles, strongly augmented.
model:
  class_path: ConvNet
  init_args:
    stages: [[24], [48], [96, 96]]
    hidden: []
    optimizer: muon
    lr: 0.004
    weight_decay: 0.05
    label_smoothing: 0.1
data:
  class_path: MNISTDataModule
  init_args:
    val_fraction: 0
    drawn: 20000
    shift: 1.5
    rotate: 10
    zoom: 0.18
    shear: 0.2
    elastic: 0.7
    gamma: 0.7
trainer:
  max_epochs: 5
