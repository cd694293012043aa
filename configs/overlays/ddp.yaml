# python -m app fit --config CONFIG --config overlays/ddp [--trainer.devices N] [--trainer.num_nodes M]
# One process for each GPU, or N processes on CPUs. The batch size stays global.
trainer:
  strategy: ddp
  devices: auto
