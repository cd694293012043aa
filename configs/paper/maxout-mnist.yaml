# python -m app fit --config configs/paper/maxout-mnist.yaml
# Published: 0.45% error.
# Cost: 31 M multiply-adds an image, for several hundred epochs.
seed_everything: 0
published: {data: mnist, error: 0.0045}
model:
  class_path: modules.maxout.MaxoutNet
  init_args:
    conv:
      - {units: 48, pieces: 2, kernel: 8, pad: 0, pool: 4, pool_stride: 2, max_norm: 0.9}
      - {units: 48, pieces: 2, kernel: 8, pad: 3, pool: 4, pool_stride: 2}
      - {units: 24, pieces: 4, kernel: 5, pad: 3, pool: 2, pool_stride: 2}
    untied_bias: true
    max_norm: 1.9365
    input_dropout: 0.2
    dropout: 0.5
    optimizer:
      class_path: modules.optim.ClassicalMomentum
      init_args: {lr: 0.05, momentum: 0.5}
    lr_scheduler:
      class_path: modules.optim.MaxoutSchedule
      init_args: {decay_factor: 1.00004, final_momentum: 0.7}
data:
  class_path: datamodules.MNIST
  init_args:
    batch_size: 128
    val_size: 10000
    val_split: last
patience: 100
second_stage: {start: best, until: likelihood, lr: hold, momentum: hold}
trainer:
  max_epochs: 2000  # a cap on both stages together; their own rules end them sooner
