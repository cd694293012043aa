"""The update rule and schedules that `torch.optim` does not have."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler


class ClassicalMomentum(Optimizer):
    """v ← momentum·v - lr·g, then w ← w + v, as in pylearn2.

    `torch.optim.SGD` keeps the learning rate outside v, so the two differ while the rate changes.
    """

    def __init__(self, params: Iterable, lr: float = 0.1, momentum: float = 0.5) -> None:
        if not (lr >= 0 and 0 <= momentum < 1):
            raise ValueError(f"lr must be at least 0 and momentum from 0 to below 1, not {lr} and {momentum}")
        super().__init__(params, {"lr": lr, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            if weights := [w for w in group["params"] if w.grad is not None]:
                for w in weights:
                    if "velocity" not in self.state[w]:
                        self.state[w]["velocity"] = torch.zeros_like(w)
                velocities = [self.state[w]["velocity"] for w in weights]
                torch._foreach_mul_(velocities, group["momentum"])
                torch._foreach_add_(velocities, [w.grad for w in weights], alpha=-group["lr"])
                torch._foreach_add_(weights, velocities)
        return loss


class MaxoutSchedule(LRScheduler):
    """The Maxout paper's momentum ramp and its two decay rules.

    Args:
        decay_factor: The exponential rule: divide the learning rate by this after every update.
        min_lr: The exponential rule's floor, before any per-layer scale.
        final_fraction: The linear rule: fall each epoch, to this fraction of the first rate.
        decay_epochs: The epoch from which the linear rule stays at `final_fraction`.
        final_momentum: Raise the optimiser's momentum each epoch, to this value.
        ramp_epochs: The epoch, counted from 1, in which momentum reaches `final_momentum`.
    """

    interval = "step"

    def __init__(
        self,
        optimizer: Optimizer,
        decay_factor: float = 1.0,
        min_lr: float = 1e-6,
        final_fraction: float = 1.0,
        decay_epochs: int = 500,
        final_momentum: float | None = None,
        ramp_epochs: int = 250,
    ) -> None:
        if decay_factor < 1 or final_fraction < 0 or decay_epochs < 1 or ramp_epochs < 2:
            raise ValueError(
                "MaxoutSchedule needs decay_factor ≥ 1, final_fraction ≥ 0, decay_epochs ≥ 1, ramp_epochs ≥ 2"
            )
        if final_momentum is not None and "momentum" not in optimizer.defaults:
            raise ValueError(f"final_momentum needs an optimiser with momentum, which {type(optimizer).__name__} lacks")
        self.decay_factor, self.min_lr = decay_factor, min_lr
        self.final_fraction, self.decay_epochs = final_fraction, decay_epochs
        self.final_momentum, self.ramp_epochs = final_momentum, ramp_epochs
        self.epochs = 0  # finished ones, counted by `Classifier`; torch's `last_epoch` counts updates here
        super().__init__(optimizer)

    def step(self, epoch: int | None = None) -> None:
        super().step(epoch)
        if self.final_momentum is not None:
            first, done = self.optimizer.defaults["momentum"], min(1, self.epochs / (self.ramp_epochs - 1))
            for group in self.optimizer.param_groups:
                group["momentum"] = first + (self.final_momentum - first) * done

    def get_lr(self) -> list[Any]:
        exponential = self.decay_factor**-self.last_epoch
        linear = 1 - (1 - self.final_fraction) * min(1, (self.epochs + 1) / self.decay_epochs)
        return [
            linear * max(g["initial_lr"] * exponential, min(g["initial_lr"], self.min_lr * g.get("lr_scale", 1)))
            for g in self.optimizer.param_groups
        ]


class WarmupDecay(LRScheduler):
    """Rise linearly, then fall linearly to zero at the end of the run, however long that is.

    Args:
        warmup: The fraction of the run spent rising.
    """

    interval = "step"

    def __init__(self, optimizer: Optimizer, warmup: float = 0.1) -> None:
        if not 0 <= warmup < 1:
            raise ValueError(f"warmup is a fraction of the run, from 0 to below 1, not {warmup}")
        self.warmup, self.total_steps = warmup, math.inf
        super().__init__(optimizer)

    def end_after(self, steps: float) -> None:
        """Reach zero after this many more steps. `Classifier` keeps it told."""
        self.total_steps = self.last_epoch + max(1, steps)
        self._last_lr = self.get_lr()
        for group, lr in zip(self.optimizer.param_groups, self._last_lr, strict=True):
            group["lr"] = lr

    def get_lr(self) -> list[Any]:
        if self.last_epoch > 0 and self.total_steps == math.inf:
            raise ValueError("WarmupDecay needs the run's length: set trainer.max_epochs or trainer.max_steps")
        done = (self.last_epoch + 0.5) / self.total_steps
        factor = done / self.warmup if done < self.warmup else max(0, (1 - done) / (1 - self.warmup))
        return [group["initial_lr"] * factor for group in self.optimizer.param_groups]
