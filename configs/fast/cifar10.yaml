# python -m app fit --config fast/cifar10
# The least time to 94% accuracy. The net and the recipe follow Jordan's airbench.
# Result: 6.02% error with up to 6 views, after 14 epochs. See docs/results.md.
seed_everything: 0
model:
  class_path: modules.compact.CompactNet
  init_args:
    blocks: [[48, 64], [192, 192], [256, 256]]
    activation: hardswish
    whiten: true
    label_smoothing: 0.2
    train_scales: [0.5, 0.75, 0.75, 1, 1]
    test_flip: true
    test_shift: 1
    test_margin: 0.6
    optimizer:
      class_path: modules.muon.Muon
      init_args: {lr: 0.065, momentum: 0.85}
    lr_scheduler:
      class_path: modules.optim.WarmupDecay
      init_args: {warmup: 0}
data:
  class_path: datamodules.CIFAR10
  init_args:
    batch_size: 500
    val_size: 0
    preprocess:
      - class_path: datamodules.preprocessing.Standardise
        init_args: {per_channel: true}
    augment: {flip: alternate, crop: 2, crop_fill: reflect}
trainer:
  max_epochs: 14
