# python -m app fit --config configs/paper/dcti-cifar100.yaml
# Published: 73.65% accuracy.
# Cost: 257 M multiply-adds an image, for 500 epochs.
seed_everything: 0
published: {data: cifar100, error: 0.2635}
model:
  class_path: modules.dcti.DCTINet
  init_args:
    optimizer:
      class_path: torch.optim.SGD
      init_args: {lr: 0.1, momentum: 0.9, weight_decay: 0.0005}
    lr_scheduler:
      class_path: torch.optim.lr_scheduler.ExponentialLR
      init_args: {gamma: 0.9817}
data:
  class_path: datamodules.CIFAR100
  init_args:
    batch_size: 64
    val_size: 0
    preprocess:
      - class_path: datamodules.preprocessing.Standardise
      - class_path: datamodules.preprocessing.ZCA
        init_args: {epsilon: 0.1}
    augment: {crop: 4, crop_fill: reflect, flip: true}
trainer:
  max_epochs: 500
