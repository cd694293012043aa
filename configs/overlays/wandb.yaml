# python -m app fit --config CONFIG --config overlays/wandb
# Logs to Weights & Biases. It needs WANDB_API_KEY or `wandb login`; without a connection, add --wandb.mode offline.
wandb:
  tags: []
