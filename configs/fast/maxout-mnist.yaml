# python -m app fit --config fast/maxout-mnist
# The paper's net, with batch norm, Muon and a mild affine augmentation in place of dropout.
# Result: 0.34% error with 1 pass, after 15 epochs. See docs/results.md.
seed_everything: 0
published: {data: mnist, error: 0.0045}
model:
  class_path: modules.maxout.MaxoutNet
  init_args:
    conv:
      - {units: 48, pieces: 2, kernel: 8, pad: 0, pool: 4, pool_stride: 2}
      - {units: 48, pieces: 2, kernel: 8, pad: 3, pool: 4, pool_stride: 2}
      - {units: 24, pieces: 4, kernel: 5, pad: 3, pool: 2, pool_stride: 2}
    max_norm: null
    input_dropout: 0
    dropout: 0
    batch_norm: true
    label_smoothing: 0.1
    optimizer:
      class_path: modules.muon.Muon
      init_args: {lr: 0.07}
    lr_scheduler:
      class_path: modules.optim.WarmupDecay
      init_args: {warmup: 0}
data:
  class_path: datamodules.MNIST
  init_args:
    batch_size: 250
    val_size: 0
    augment: {crop: 1, scale: 0.15, shear: 0.25, keep_size: true}
trainer:
  max_epochs: 15
