# python -m app fit --config quickstart
# A small Fractional Max-Pooling net on scikit-learn's 1,797 digits, with no download. No paper has this experiment.
# Cost: under a minute on 2 CPU cores.
seed_everything: 0
model:
  class_path: modules.fmp.FMPNet
  init_args:
    width: 24
    depth: 4
    test_passes: 12
    optimizer:
      class_path: torch.optim.AdamW
      init_args: {lr: 0.004}
    lr_scheduler:
      class_path: modules.optim.WarmupDecay
data:
  class_path: datamodules.Digits
  init_args:
    image_size: 16
    batch_size: 32
    val_size: 0.15
trainer:
  max_epochs: 30
