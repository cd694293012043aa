# python -m app fit --config configs/paper/maxout-svhn.yaml
# Published: 2.47% error.
# Cost: 303 M multiply-adds an image, for about 350 epochs of 598,388 images.
# Without the extra split (a download of over 1 GB), add --data.extra false.
seed_everything: 0
published: {data: svhn+extra, error: 0.0247}
model:
  class_path: modules.maxout.MaxoutNet
  init_args:
    conv:
      - {units: 64, pieces: 2, kernel: 5, pad: 4, pool: 3, pool_stride: 2, max_norm: 0.9}
      - {units: 128, pieces: 2, kernel: 5, pad: 3, pool: 3, pool_stride: 2}
      - {units: 128, pieces: 2, kernel: 5, pad: 3, pool: 3, pool_stride: 2}
    dense:
      - {units: 400, pieces: 5, max_norm: 1.9}
    conv_lr_scale: 0.05
    max_norm: 1.9365
    input_dropout: 0.2
    dropout: 0.5
    optimizer:
      class_path: modules.optim.ClassicalMomentum
      init_args: {lr: 0.2, momentum: 0.5}
    lr_scheduler:
      class_path: modules.optim.MaxoutSchedule
      init_args: {final_fraction: 0.001, decay_epochs: 250, final_momentum: 0.6}
data:
  class_path: datamodules.SVHN
  init_args:
    batch_size: 128
    extra: true
    val_per_class: [400, 200]
    preprocess:
      - class_path: datamodules.preprocessing.GCN
        init_args: {scale: 1, bias: 10, use_variance: true}
      - class_path: datamodules.preprocessing.LCN
        init_args: {kernel: 7, sigma: 2}
patience: 100
second_stage: {start: best, until: patience, lr: 0.0086, momentum: 0.9}
trainer:
  max_epochs: 2000  # a cap on both stages together; their own rules end them sooner
