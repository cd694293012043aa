"""Cuts an order of images into global batches, and gives each rank its slice."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor


class Batch(NamedTuple):
    images: Tensor  # (N, C, H, W) float32, ready for the net
    labels: Tensor  # (N,), or (N, classes) probabilities after mixing
    positions: Tensor  # each image's index in its prepared split
    weight: float  # ranks × this slice's share of the global batch: the ranks' mean is then the batch's mean


@dataclass
class Batches:
    """An iterable for Lightning, with no workers.

    Args:
        positions: The images to serve.
        size: The global batch size.
        make: Builds the images and labels from (positions, epoch, batch number).
        shuffle: The seed of an epoch's permutation, the same on every rank. None keeps the order.
        progress: The (epoch, batch number) to begin at.
    """

    positions: Tensor
    size: int
    make: Callable[[Tensor, int, int], tuple[Tensor, Tensor]]
    rank: int = 0
    ranks: int = 1
    shuffle: Callable[[int], int] | None = None
    progress: Callable[[], tuple[int, int]] = lambda: (0, 0)

    def __len__(self) -> int:
        """A single image left over joins the last batch, since batch norm cannot train on one."""
        whole, rest = divmod(len(self.positions), self.size)
        return whole + (rest > 1 or (rest == 1 and whole == 0))

    def __iter__(self) -> Iterator[Batch]:
        epoch, first = self.progress()  # a generator reads this at the first `next`, after a checkpoint is restored
        order = self.positions
        if self.shuffle is not None:
            generator = torch.Generator().manual_seed(self.shuffle(epoch))
            order = order[torch.randperm(len(order), generator=generator).to(order.device)]
        for number in range(first, len(self)):
            whole = order[number * self.size : None if number == len(self) - 1 else (number + 1) * self.size]
            mine = whole.tensor_split(self.ranks)[self.rank]
            weight = self.ranks * len(mine) / len(whole)
            if not len(mine):  # every rank must take every step, so an empty slice gets a stand-in of weight 0
                mine = whole
            yield Batch(*self.make(mine, epoch, number), mine, weight)
