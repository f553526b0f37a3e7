# Six convolutions for DATA such as CIFAR-10's folders, with flips, in under half an hour.
model:
  class_path: ConvNet
  init_args:
    stages: [[32], [48, 96], [96, 192], [192]]
    first_kernel: 3
    hidden: []
    head: mean
    optimizer: muon
    weight_decay: 0.03
    label_smoothing: 0.1
    mirror: true
    nudge: 2
data:
  class_path: FilesDataModule
  init_args:
    batch_size: 256
    val_fraction: 0.02
    choose_epoch: false
    shift: 2
    flip: true
    erase: 0.3
trainer:
  max_epochs: 40
  check_val_every_n_epoch: 5
