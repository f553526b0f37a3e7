# Softmax regression on Fashion-MNIST, by hand-derived gradients.
model:
  class_path: ManualMLP
  init_args:
    hidden: []
    init: normal
    lr: 0.1
    momentum: 0
    weight_decay: 0
    schedule: constant
    dropout: 0
    label_smoothing: 0
    standardize: false
data:
  class_path: FashionMNISTDataModule
  init_args:
    batch_size: 256
    val_fraction: 0
    test_each_epoch: true
trainer:
  max_epochs: 5
