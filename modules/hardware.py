"""What this machine's processors can do."""

import torch


def has_bfloat16(device: str) -> bool:
    """Whether a `cpu` or `cuda` device computes in bfloat16 without emulation."""
    if device == "cuda":
        return torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported()
