"""Truong, Nguyen and Tran, "Lightweight Deep Convolutional Network for Tiny Object Recognition" (DCTI)."""

from typing import Any

from torch import nn

from modules.classifier import require_positive
from modules.layers import Conv2d, Dropout
from modules.parts import Activation, PaperNet, Pooling

# Each phase's 3x3 convolutions, in multiples of `width`.
PHASES = (
    (1, 1),  # (64, 32, 32)
    (2, 2),  # (128, 16, 16)
    (4, 4, 4),  # (256, 8, 8)
    (8, 8),  # (512, 4, 4)
    (8,),  # (512, 2, 2)
)


class DCTINet(PaperNet):
    """The DCTI net.

    Args:
        width: The filters in the first phase.
        dropout: The rate after each convolution, by phase.
        head_dropout: The rate on the pooled vector.
        pieces: The pieces of a maxout activation.
        pool_early: Pool straight after a phase's last convolution, so that batch norm has a smaller map.
    """

    family = "dcti"
    takes_any_size = True

    def __init__(
        self,
        width: int = 64,
        dropout: tuple[float, float, float, float, float] = (0.3, 0.3, 0.4, 0.4, 0.0),
        head_dropout: float = 0.5,
        pooling: Pooling = "max2x2",
        activation: Activation = "relu",
        pieces: int = 2,
        batch_norm: bool = True,
        pool_early: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(pooling=pooling, activation=activation, batch_norm=batch_norm, **kwargs)
        require_positive(width=width, pieces=pieces)
        channels, size = self.first_channels, tuple(self.image_shape[1:])

        for phase, (multiples, rate) in enumerate(zip(PHASES, dropout, strict=True), start=1):
            pool = self.make_pool(size) if phase < len(PHASES) else None
            for n, multiple in enumerate(multiples, start=1):
                filters = self.filters(width * multiple, pieces)
                conv = Conv2d(channels, filters, 3, padding=1, bias=not batch_norm)  # batch norm cancels a bias
                nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
                self.add_convolution(f"{phase}_{n}", conv, pieces, pool if pool_early and n == len(multiples) else None)
                self.net.add(f"{phase}_{n}", dropout=Dropout(rate))
                channels = width * multiple
            self.net.add(phase, pool=None if pool_early else pool)
            size = pool.sizes(*size) if pool else size

        self.net.add(
            average=nn.AdaptiveAvgPool2d(1),
            flatten=nn.Flatten(),  # (512,)
            dropout=Dropout(head_dropout),
            output=nn.Linear(channels, self.num_classes),
        )
