# python -m app fit --config CONFIG --config overlays/fp16
# float16 arithmetic with loss scaling, for GPUs without bfloat16, such as the V100 and T4.
trainer:
  precision: 16-mixed
