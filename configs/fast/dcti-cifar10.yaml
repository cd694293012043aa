# python -m app fit --config fast/dcti-cifar10
# The paper's layers at three quarters of their width, with fast/cifar10's recipe in place of dropout.
# Result: 5.19% error with up to 6 views, after 24 epochs. See docs/results.md.
seed_everything: 0
published: {data: cifar10, error: 0.0566}
model:
  class_path: modules.dcti.DCTINet
  init_args:
    width: 48
    dropout: [0, 0, 0, 0, 0]
    head_dropout: 0
    pool_early: true
    activation: hardswish
    whiten: true
    label_smoothing: 0.2
    train_scales: [0.75, 1, 1]
    test_flip: true
    test_shift: 1
    test_margin: 0.6
    optimizer:
      class_path: modules.muon.Muon
      init_args: {lr: 0.07}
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
    augment: {flip: alternate, crop: 2, crop_fill: reflect, cutout: 8}
trainer:
  max_epochs: 24
