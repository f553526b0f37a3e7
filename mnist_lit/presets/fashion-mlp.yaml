# An MLP on Fashion-MNIST, with flips and small shifts.
model:
  class_path: ManualMLP
  init_args:
    hidden: [512, 256]
    weight_decay: 0.0001
    label_smoothing: 0.1
data:
  class_path: FashionMNISTDataModule
  init_args:
    batch_size: 256
    val_fraction: 0
    flip: true
    shift: 0.6 # Rounded to whole pixels: one image in six moves along each axis.
trainer:
  max_epochs: 50
