# python -m app fit --config configs/paper/fmp-cifar10.yaml
# Published: 3.47% error with 100 passes.
# Cost: 14.8 G multiply-adds an image, for 810 epochs.
seed_everything: 0
published: {data: cifar10, error: 0.0347, passes: 100}
model:
  class_path: modules.fmp.FMPNet
  init_args:
    width: 160
    depth: 12
    ratio: 1.2599210498948732  # ∛2
    sequence: pseudorandom
    windows: overlapping
    dropout: 0.5
    test_passes: 100
    optimizer:  # 0.0015 · exp(-0.005 e) in epoch e, counted from 1
      class_path: torch.optim.SGD
      init_args: {lr: 0.0014925, momentum: 0.99, nesterov: true}
    lr_scheduler:
      class_path: torch.optim.lr_scheduler.ExponentialLR
      init_args: {gamma: 0.9950125}
data:
  class_path: datamodules.CIFAR10
  init_args:
    batch_size: 50
    val_size: 0
    preprocess:
      - class_path: datamodules.preprocessing.Scale
        init_args: {centre: 128, unit: 128, background: 2}
    canvas: 94
    augment:
      flip: true
      scale: 0.2
      shear: 0.2
      shift: 16
      colour: [25, 0, 2, 2]
      plain_last_epochs: 10
trainer:
  max_epochs: 810
