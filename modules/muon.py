"""Muon (Jordan et al., 2024) for a whole convolutional net. `torch.optim.Muon` takes only matrices."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from modules.hardware import has_bfloat16

A, B, C = 3.4445, -4.7750, 2.0315


def orthogonalised(matrix: Tensor, steps: int) -> Tensor:
    """Moves the singular values towards 1, by Newton-Schulz steps."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T, steps).T
    x = matrix / matrix.norm().clamp(min=1e-7)
    x = x.bfloat16() if has_bfloat16(x.device.type) else x
    for _ in range(steps):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=B, alpha=C), x, beta=A)
    return x


class Muon(torch.optim.AdamW):
    """Convolution filters follow their orthogonalised Nesterov momentum. All other parameters follow AdamW.

    Before each step, a layer's filters are rescaled to a mean square length of 1, so batch norm must follow them.

    Args:
        lr: The learning rate of the filters.
        momentum: Their momentum.
        steps: Newton-Schulz steps.
        dense_lr: The learning rate of dense weights.
        bias_lr: The learning rate of biases and of batch norm.
        weight_decay: AdamW's decay of dense weights.
    """

    def __init__(
        self,
        params: Iterable,
        lr: float = 0.15,
        momentum: float = 0.6,
        steps: int = 3,
        dense_lr: float = 0.002,
        bias_lr: float = 0.02,
        weight_decay: float = 0.0,
    ) -> None:
        if not (min(lr, dense_lr, bias_lr) >= 0 and 0 <= momentum < 1 and 1 <= steps <= 20):
            raise ValueError("Muon needs learning rates of at least 0, momentum from 0 to below 1, and 1 to 20 steps")
        given = list(params)
        kinds: dict[tuple[int, ...], dict[str, Any]] = {
            (4,): {"lr": lr, "momentum": momentum, "steps": steps},
            (2,): {"lr": dense_lr, "weight_decay": weight_decay},
            (0, 1, 3, 5): {"lr": bias_lr},
        }
        groups = [
            {**settings, **group, "params": chosen}
            for dimensions, settings in kinds.items()
            for group in (given if given and isinstance(given[0], dict) else [{"params": given}])
            if (chosen := [p for p in group["params"] if p.dim() in dimensions])
        ]
        super().__init__(groups, lr, betas=(0.85, 0.95), weight_decay=0)

    def _step_filters(self, weight: Tensor, grad: Tensor, group: dict[str, Any]) -> None:
        state = self.state[weight]
        if not state:  # AdamW expects a `step` in every state that it loads
            state.update(step=torch.zeros(()), momentum_buffer=torch.zeros_like(weight))
        average = state["momentum_buffer"].lerp_(grad, 1 - group["momentum"])
        direction = grad.lerp(average, group["momentum"]).permute(0, 2, 3, 1)  # the filters are channels-last
        update = orthogonalised(direction.flatten(1), group["steps"]).unflatten(1, direction.shape[1:])
        weight.mul_(math.sqrt(len(weight)) / weight.norm().clamp(min=1e-12))
        weight.add_(update.permute(0, 3, 1, 2).to(weight.dtype), alpha=-group["lr"])

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        hidden = {}  # from AdamW, which skips a parameter that has no gradient
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.dim() == 4 and weight.grad is not None:
                    self._step_filters(weight, weight.grad, group)
                    hidden[weight], weight.grad = weight.grad, None
        super().step()
        for weight, grad in hidden.items():
            weight.grad = grad
        return loss
