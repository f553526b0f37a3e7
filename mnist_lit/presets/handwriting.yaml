# A line reader for people's own numbers, trained on lines composed from MNIST and drawn digits.
model:
  class_path: LineReader
  init_args:
    lr: 0.002
    warmup: 0.05
    weight_decay: 0.03
    label_smoothing: 0
    nudge: 1
data:
  class_path: LinesDataModule
  init_args:
    val_fraction: 0
    batch_size: 96
    shift: 1
    rotate: 6
    zoom: 0.1
    elastic: 0.5
trainer:
  max_epochs: 5
