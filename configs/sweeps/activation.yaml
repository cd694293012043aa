# python -m app sweep --config sweeps/activation
# Maxout against rectifiers and tanh, on permutation-invariant MNIST. The recipe is maxout's, not tuned for the others.
# Cost: 15 runs of paper/maxout-mnist-pi.
config: paper/maxout-mnist-pi
settings: {published: null}
cases:
  - {model.activation: maxout}
  - {model.activation: pooled_relu}  # the same parameters, with a 0 inside the maximum
  - {model.activation: relu}
  - {model.activation: relu, model.pieces_as_units: true}
  - {model.activation: tanh, model.pieces_as_units: true}
seeds: [0, 1, 2]
