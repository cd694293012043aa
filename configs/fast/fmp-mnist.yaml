# python -m app fit --config fast/fmp-mnist
# The paper's net, with batch norm, Muon and a mild affine augmentation.
# Result: 0.29% error with up to 12 passes, after 15 epochs. See docs/results.md.
seed_everything: 0
published: {data: mnist, error: 0.0032, passes: 12}
model:
  class_path: modules.fmp.FMPNet
  init_args:
    width: 32
    depth: 6
    batch_norm: true
    activation: hardswish
    label_smoothing: 0.1
    test_passes: 12
    test_margin: 0.8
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
    augment: {crop: 2, scale: 0.15, shear: 0.25, keep_size: true}
trainer:
  max_epochs: 15
