# python -m app sweep --config sweeps/techniques
# A narrower fast/cifar10, with one technique taken out or put in, on the validation split.
# Cost: 11 runs of 5 epochs for each seed.
config: fast/cifar10
settings:
  model.blocks: [[32, 32], [128, 128], [128, 128]]
  model.train_scales: [1]
  model.optimizer.lr: 0.1
  data.val_size: 10000
  trainer.max_epochs: 5
  trainer.check_val_every_n_epoch: 5
  test_after_fit: false
cases:
  - {}
  - {model.whiten: false}
  - {model.optimizer: {class_path: torch.optim.AdamW, init_args: {lr: 0.004, weight_decay: 0.05}}, model.lr_scheduler.warmup: 0.1}
  - {model.label_smoothing: 0}
  - {model.activation: relu}
  - {data.augment.flip: true}
  - {model.train_scales: [0.75, 1]}
  - {data.augment.cutout: 8}
  - {data.augment.mixup: 0.2}
  - {data.augment.cutmix: 0.2}
  - {trainer.callbacks: [{class_path: lightning.pytorch.callbacks.EMAWeightAveraging, init_args: {decay: 0.95}}]}
seeds: [0, 1, 2]
