# python -m app sweep --config sweeps/dropout
# FMP with and without dropout, on CIFAR-100.
# Cost: 6 runs of paper/fmp-cifar100.
config: paper/fmp-cifar100
settings: {published: null}
grid:
  model.dropout: [0, 0.5]
seeds: [0, 1, 2]
