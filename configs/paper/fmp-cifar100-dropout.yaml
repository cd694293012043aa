# python -m app fit --config configs/paper/fmp-cifar100-dropout.yaml
# Published: no figure that could be checked against a source.
# Cost: 5.3 G multiply-adds an image, for 400 epochs.
seed_everything: 0
model:
  class_path: modules.fmp.FMPNet
  init_args:
    width: 96
    depth: 12
    ratio: 1.2599210498948732  # ∛2
    sequence: random
    windows: overlapping
    dropout: 0.5
    test_passes: 12
    optimizer:  # 0.0015 · exp(-0.01 e) in epoch e, counted from 1
      class_path: torch.optim.SGD
      init_args: {lr: 0.0014851, momentum: 0.99, nesterov: true}
    lr_scheduler:
      class_path: torch.optim.lr_scheduler.ExponentialLR
      init_args: {gamma: 0.9900498}
data:
  class_path: datamodules.CIFAR100
  init_args:
    batch_size: 50
    val_size: 0
    preprocess:
      - class_path: datamodules.preprocessing.Scale
        init_args: {centre: 128, unit: 128, background: 2}
trainer:
  max_epochs: 400
