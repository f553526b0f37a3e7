# Softmax regression on Fashion-MNIST, trained to its limit.
model:
  class_path: ManualMLP
  init_args:
    hidden: []
    lr: 0.02
    weight_decay: 0.001
    label_smoothing: 0
data:
  class_path: FashionMNISTDataModule
  init_args:
    batch_size: 256
    val_fraction: 0
trainer:
  max_epochs: 20
