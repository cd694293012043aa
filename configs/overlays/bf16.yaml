# python -m app fit --config CONFIG --config overlays/bf16
# bfloat16 arithmetic on float32 weights. It is already the default on GPUs that have it.
trainer:
  precision: bf16-mixed
