# python -m app fit --config configs/paper/maxout-mnist-pi.yaml
# Published: 0.94% error.
# Cost: 1.2 M multiply-adds an image, for several hundred epochs.
seed_everything: 0
published: {data: mnist, error: 0.0094}
model:
  class_path: modules.maxout.MaxoutNet
  init_args:
    dense:
      - {units: 240, pieces: 5}
      - {units: 240, pieces: 5}
    max_norm: 1.9365
    input_dropout: 0.2
    dropout: 0.5
    optimizer:
      class_path: modules.optim.ClassicalMomentum
      init_args: {lr: 0.1, momentum: 0.5}
    lr_scheduler:
      class_path: modules.optim.MaxoutSchedule
      init_args: {decay_factor: 1.000004, final_momentum: 0.7}
data:
  class_path: datamodules.MNIST
  init_args:
    batch_size: 100
    val_size: 10000
    val_split: last
patience: 100
second_stage: {start: best, until: dropout_loss, lr: schedule, momentum: hold}
trainer:
  max_epochs: 2000  # a cap on both stages together; their own rules end them sooner
