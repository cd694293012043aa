# python -m app fit --config fast/cifar100
# A recipe like fast/cifar10's, with a wider net, cutout and more epochs. It has not been tuned.
# Result: 46.91% error with up to 6 views, after 4 epochs on partial data. See docs/results.md.
seed_everything: 0
model:
  class_path: modules.compact.CompactNet
  init_args:
    blocks: [[64, 64], [256, 256], [512, 512]]
    activation: hardswish
    whiten: true
    label_smoothing: 0.2
    test_flip: true
    test_shift: 1
    test_margin: 0.6
    optimizer:
      class_path: modules.muon.Muon
      init_args: {lr: 0.08}
    lr_scheduler:
      class_path: modules.optim.WarmupDecay
      init_args: {warmup: 0}
data:
  class_path: datamodules.CIFAR100
  init_args:
    batch_size: 500
    val_size: 0
    preprocess:
      - class_path: datamodules.preprocessing.Standardise
        init_args: {per_channel: true}
    augment: {flip: alternate, crop: 2, crop_fill: reflect, cutout: 8}
trainer:
  max_epochs: 30
