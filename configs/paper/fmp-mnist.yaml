# python -m app fit --config configs/paper/fmp-mnist.yaml
# Published: 0.32% error with 12 passes, 0.50% with one.
# Cost: 20 M multiply-adds an image, for 250 epochs.
seed_everything: 0
published: {data: mnist, error: 0.0032, passes: 12}
model:
  class_path: modules.fmp.FMPNet
  init_args:
    width: 32
    depth: 6
    ratio: 1.4142135623730951  # √2
    sequence: random
    windows: overlapping
    dropout: 0
    test_passes: 12
    optimizer:  # 0.003 · exp(-0.01 e) in epoch e, counted from 1
      class_path: torch.optim.SGD
      init_args: {lr: 0.0029701, momentum: 0.99, nesterov: true}
    lr_scheduler:
      class_path: torch.optim.lr_scheduler.ExponentialLR
      init_args: {gamma: 0.9900498}
data:
  class_path: datamodules.MNIST
  init_args:
    batch_size: 100
    val_size: 0
    preprocess:
      - class_path: datamodules.preprocessing.Scale
        init_args: {centre: 0, unit: 255, background: 2}
trainer:
  max_epochs: 250
