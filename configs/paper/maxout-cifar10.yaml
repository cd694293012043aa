# python -m app fit --config configs/paper/maxout-cifar10.yaml
# Published: 11.68% error.
# Cost: 732 M multiply-adds an image, for two stages; the authors' second took 785 epochs.
seed_everything: 0
published: {data: cifar10, error: 0.1168}
model:
  class_path: modules.maxout.MaxoutNet
  init_args:
    conv:
      - {units: 96, pieces: 2, kernel: 8, pad: 4, pool: 4, pool_stride: 2, max_norm: 0.9}
      - {units: 192, pieces: 2, kernel: 8, pad: 3, pool: 4, pool_stride: 2}
      - {units: 192, pieces: 2, kernel: 5, pad: 3, pool: 2, pool_stride: 2}
    dense:
      - {units: 500, pieces: 5, max_norm: 1.9}
    conv_lr_scale: 0.05
    max_norm: 1.9365
    input_dropout: 0.2
    dropout: 0.5
    optimizer:
      class_path: modules.optim.ClassicalMomentum
      init_args: {lr: 0.17, momentum: 0.5}
    lr_scheduler:
      class_path: modules.optim.MaxoutSchedule
      init_args: {final_fraction: 0.01, decay_epochs: 500, final_momentum: 0.6}
data:
  class_path: datamodules.CIFAR10
  init_args:
    batch_size: 128
    val_size: 10000
    val_split: last
    preprocess:
      - class_path: datamodules.preprocessing.GCN
        init_args: {scale: 55}
      - class_path: datamodules.preprocessing.ZCA
        init_args: {epsilon: 0.1}
patience: 100
second_stage: {start: scratch, until: likelihood, max_epochs: 785}  # the authors' count for CIFAR-10
trainer:
  max_epochs: 3000  # a cap on both stages together; their own rules end them sooner
