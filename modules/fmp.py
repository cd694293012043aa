"""Graham, "Fractional Max-Pooling": (k·nC2-FMPα)×L - C2 - C1 - output."""

import math
from typing import Any

from torch import nn

from modules.classifier import require_positive
from modules.layers import CentreInField, ChannelDropout, Conv2d
from modules.layers.regions import input_size
from modules.parts import POOL_WINDOW, Activation, Affine, PaperNet, Pooling

MAX_FIELD = 1024


class FMPNet(PaperNet):
    """The Fractional Max-Pooling net.

    Args:
        width: k. Hidden layer n, counted from 1, has k·n filters.
        depth: L, the number of pooling layers.
        dropout: The last hidden layer's rate. It rises linearly from 0 at the first.
        pieces: The pieces of a maxout activation.
    """

    family = "fmp"

    def __init__(
        self,
        width: int = 32,
        depth: int = 6,
        dropout: float = 0.0,
        pooling: Pooling = "fmp",
        activation: Activation = "leaky_relu",
        pieces: int = 2,
        **kwargs: Any,
    ) -> None:
        super().__init__(pooling=pooling, activation=activation, **kwargs)
        require_positive(width=width, depth=depth, pieces=pieces)
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout must be at least 0 and below 1, not {dropout}")
        channels, image = self.first_channels, self.image_shape[1:]
        sizes = list(zip(*(self._sides(side, depth) for side in image), strict=True))  # each C2's input
        alpha = self.ratio if pooling == "fmp" else 2

        self.net.sparse_input = pooling == "fmp" and not self.batch_norm
        self.net.add(field=CentreInField(*sizes[0]))  # MNIST: (1, 36, 36)
        for n in range(1, depth + 3):
            units, filters = width * n, self.filters(width * n, pieces)
            if n <= depth:  # C2-FMP. MNIST: (32, 25, 25), (64, 17, 17), ... (192, 2, 2)
                pool = self.make_pool(sizes[n - 1], output_size=sizes[n])
                self.add_convolution(n, _initialised(Conv2d(channels, filters, 2), (2 / alpha) ** 2), pieces, pool)
            else:  # C2, then C1. MNIST: (224, 1, 1), (256, 1, 1)
                kernel = 2 if n == depth + 1 else 1
                self.add_convolution(n, _initialised(Conv2d(channels, filters, kernel), kernel**2), pieces)
            self.net.add(n, dropout=ChannelDropout(units, dropout * (n - 1) / (depth + 1)) if dropout else None)
            channels = units
        self.net.add(flatten=nn.Flatten(), output=_initialised(nn.Linear(channels, self.num_classes), 1))

    def _sides(self, image: int, depth: int) -> list[int]:
        """One axis of each C2's input, worked backwards from 1x1. FMP raises its ratio until the image fits."""
        ratio = self.ratio
        while True:
            sides = [2]
            for _ in range(depth):
                pooled = sides[0]
                before = input_size(pooled, ratio) if self.pooling == "fmp" else 2 * pooled - 2 + self._window()
                sides.insert(0, before + 1)
                if sides[0] > MAX_FIELD:
                    raise ValueError(f"the input field would be over {MAX_FIELD} pixels wide: lower depth or ratio")
            if sides[0] >= image:
                return sides
            if self.pooling != "fmp":
                raise ValueError(
                    f"{self.pooling} pooling at depth {depth} sees {sides[0]} pixels, and the image has {image}: "
                    "raise model.depth or lower data.image_size"
                )
            ratio *= 1.001

    def _window(self) -> int:
        return POOL_WINDOW[str(self.pooling)]


def _initialised(layer: Affine, uses: float) -> Affine:
    """Glorot's rule, where the next layer reads each output `uses` times."""
    bound = math.sqrt(6 / (layer.weight[0].numel() + uses * len(layer.weight)))
    nn.init.uniform_(layer.weight, -bound, bound)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer
