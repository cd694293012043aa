# python -m app fit --config fast/fmp-cifar10
# An FMP net whose field just holds the image, with fast/cifar10's recipe. It has not been tuned.
# Result: 18.35% error with up to 12 passes x 2 views, after 2 epochs. See docs/results.md.
seed_everything: 0
model:
  class_path: modules.fmp.FMPNet
  init_args:
    width: 48
    depth: 8
    ratio: 1.1  # raised until the image fits, which gives the tightest field
    batch_norm: true
    activation: hardswish
    whiten: true
    label_smoothing: 0.2
    test_passes: 12
    test_flip: true
    test_margin: 0.6
    optimizer:
      class_path: modules.muon.Muon
      init_args: {lr: 0.08}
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
  max_epochs: 30
