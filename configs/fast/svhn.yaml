# python -m app fit --config fast/svhn
# A narrow CompactNet with a recipe like fast/cifar10's, without mirror images. It has not been tuned.
# Result: 5.17% error with up to 3 views, after 5 epochs on partial data. See docs/results.md.
seed_everything: 0
model:
  class_path: modules.compact.CompactNet
  init_args:
    blocks: [[32, 32], [128, 128], [128, 128]]
    activation: hardswish
    whiten: true
    label_smoothing: 0.2
    test_shift: 1
    test_margin: 0.6
    optimizer:
      class_path: modules.muon.Muon
      init_args: {lr: 0.1}
    lr_scheduler:
      class_path: modules.optim.WarmupDecay
      init_args: {warmup: 0}
data:
  class_path: datamodules.SVHN
  init_args:
    batch_size: 500
    val_size: 0
    preprocess:
      - class_path: datamodules.preprocessing.Standardise
        init_args: {per_channel: true}
    augment: {crop: 2, crop_fill: reflect, cutout: 8}
trainer:
  max_epochs: 15
