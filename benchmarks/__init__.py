"""The product beside stock PyTorch, in one run: `python -m benchmarks`."""
