# wandb sweep deploy/wandb-sweep.yaml
# It tunes on validation error, and never sees the test set.
project: small-image-classifiers
program: app
method: bayes
run_cap: 20
metric: {name: best_validation.error, goal: minimize}
parameters:
  model.optimizer.lr: {distribution: log_uniform_values, min: 0.0005, max: 0.02}
  model.sequence: {values: [random, pseudorandom]}
command:
  - ${env}
  - ${interpreter}
  - -m
  - ${program}
  - fit
  - --config=quickstart
  - --config=overlays/wandb
  - --test_after_fit=false
  - ${args}
