# python -m app fit --config fast/maxout-cifar10
# The paper's layers with smaller filters, and fast/cifar10's recipe in place of dropout.
# Result: 7.02% error with up to 6 views, after 20 epochs. See docs/results.md.
seed_everything: 0
published: {data: cifar10, error: 0.0938}
model:
  class_path: modules.maxout.MaxoutNet
  init_args:
    conv:
      - {units: 48, pieces: 2, kernel: 5, pad: 2, pool: 3, pool_stride: 2}
      - {units: 128, pieces: 2, kernel: 5, pad: 2, pool: 3, pool_stride: 2}
      - {units: 192, pieces: 2, kernel: 5, pad: 2, pool: 4, pool_stride: 3}
    dense:
      - {units: 256, pieces: 2}
    max_norm: null
    input_dropout: 0
    dropout: 0
    batch_norm: true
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
  class_path: datamodules.CIFAR10
  init_args:
    batch_size: 500
    val_size: 0
    preprocess:
      - class_path: datamodules.preprocessing.Standardise
        init_args: {per_channel: true}
    augment: {flip: alternate, crop: 2, crop_fill: reflect, cutout: 8}
trainer:
  max_epochs: 20
