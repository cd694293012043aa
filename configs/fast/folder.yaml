# python -m app fit --config fast/folder --data.root my-images/
# A half-width DCTI net for your own images: 65 M multiply-adds an image.
# Result: 9.27% error with 1 pass, after 6 epochs. See docs/results.md.
seed_everything: 0
model:
  class_path: modules.dcti.DCTINet
  init_args:
    width: 32
    dropout: [0, 0, 0.1, 0.1, 0]
    head_dropout: 0.2
    optimizer:
      class_path: torch.optim.AdamW
      init_args: {lr: 0.002, weight_decay: 0.05}
    lr_scheduler:
      class_path: modules.optim.WarmupDecay
data:
  class_path: datamodules.ImageFolder
  init_args:
    image_size: 32
    batch_size: 64
    preprocess:
      - class_path: datamodules.preprocessing.Standardise
        init_args: {per_channel: true}
    augment: {crop: 2, crop_fill: reflect}  # add `flip: true` if a mirror image keeps its class
trainer:
  max_epochs: 30
