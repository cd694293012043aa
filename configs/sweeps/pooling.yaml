# python -m app sweep --config sweeps/pooling
# The FMP paper's four variants against 2x2 max-pooling, on MNIST without augmentation, as in the paper.
# The 2x2 net has the layers that its field allows.
# Cost: 15 runs of 3 epochs.
config: fast/fmp-mnist
settings:
  trainer.max_epochs: 3
  data.augment: {crop: 0, scale: 0, shear: 0}
  model.test_margin: null
  published: null
cases:
  - {model.sequence: random, model.windows: overlapping}
  - {model.sequence: random, model.windows: disjoint}
  - {model.sequence: pseudorandom, model.windows: overlapping}
  - {model.sequence: pseudorandom, model.windows: disjoint}
  - {model.pooling: max2x2, model.depth: 4, model.width: 52}  # about as many parameters
seeds: [0, 1, 2]
