"""Repeatable draws for layers that stay random at test time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn

Draw = TypeVar("Draw")


def derive_seed(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


class RandomLayer(nn.Module):
    """A layer whose draw `shared_draws` can fix."""

    shared_seed: int | None = None
    remembered: dict[tuple[int, ...], Any] | None = None

    def shared_draw(self, shape: Sequence[int], make: Callable[[torch.Generator], Draw]) -> Draw:
        """The fixed draw for inputs of `shape`. It is made on the CPU, so that every device sees the same one."""
        assert self.shared_seed is not None
        known, key = {} if self.remembered is None else self.remembered, (self.shared_seed, *shape)
        if key not in known:
            known[key] = make(torch.Generator().manual_seed(self.shared_seed))
        return known[key]


@contextmanager
def shared_draws(net: nn.Module, seed: int, index: int = 0) -> Iterator[None]:
    """Make `net` member `index` of an ensemble: each layer's draw follows from (seed, index, layer) for all images."""
    layers = [layer for layer in net.modules() if isinstance(layer, RandomLayer)]
    before = [layer.shared_seed for layer in layers]
    for position, layer in enumerate(layers):
        layer.shared_seed = derive_seed(seed, index, position)
    try:
        yield
    finally:
        for layer, shared_seed in zip(layers, before, strict=True):
            layer.shared_seed = shared_seed


@contextmanager
def remembered_draws(net: nn.Module) -> Iterator[None]:
    """Make each shared draw only once, so that a later trace of `net` holds it as a constant."""
    layers = [layer for layer in net.modules() if isinstance(layer, RandomLayer)]
    for layer in layers:
        layer.remembered = {}
    try:
        yield
    finally:
        for layer in layers:
            layer.remembered = None


def seed_global_generators(seed: int, device: torch.device) -> None:
    """`torch.manual_seed` for the CPU and the current device alone, which is cheap enough for every step."""
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)
