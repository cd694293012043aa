"""A short, wide net for the least training time, in the shape of Jordan's airbench."""

from typing import Any

from torch import nn

from modules.classifier import require_positive
from modules.layers import Conv2d, GlobalMaxPool2d
from modules.parts import Activation, PaperNet, Pooling


class CompactNet(PaperNet):
    """Blocks of 3x3 convolutions, each with pooling after its first, then a maximum over positions.

    Args:
        blocks: The widths of each block's convolutions.
        pieces: The pieces of a maxout activation.
    """

    family = "compact"
    takes_any_size = True

    def __init__(
        self,
        blocks: tuple[tuple[int, ...], ...] = ((64, 64), (256, 256), (256, 256)),
        pooling: Pooling = "max2x2",
        activation: Activation = "hardswish",
        pieces: int = 2,
        batch_norm: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(pooling=pooling, activation=activation, batch_norm=batch_norm, **kwargs)
        channels, size = self.first_channels, tuple(self.image_shape[1:])

        for block, widths in enumerate(blocks, start=1):  # CIFAR-10: (64, 16, 16), (256, 8, 8), (256, 4, 4)
            for n, width in enumerate(widths, start=1):
                require_positive(blocks=width, pieces=pieces)
                conv = Conv2d(channels, self.filters(width, pieces), 3, padding=1, bias=not batch_norm)
                pool = self.make_pool(size) if n == 1 else None
                self.add_convolution(f"{block}_{n}", conv, pieces, pool)
                channels, size = width, pool.sizes(*size) if pool else size

        output = nn.Linear(channels, self.num_classes)
        nn.init.normal_(output.weight, std=1 / channels)
        self.net.add(largest=GlobalMaxPool2d(), output=output)
