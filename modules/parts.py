"""The pooling and activation choices that all families share."""

from typing import Any, Literal

from torch import nn

from modules.classifier import Classifier
from modules.layers import FractionalMaxPool2d, Maxout, MaxPool2d, StochasticPool2d
from modules.layers.regions import SequenceKind, WindowKind
from modules.layers.stack import Stack

Pooling = Literal["fmp", "max2x2", "max3x3", "stochastic"]
Activation = Literal["relu", "leaky_relu", "tanh", "maxout", "pooled_relu"]
Pool = FractionalMaxPool2d | MaxPool2d | StochasticPool2d

POOL_WINDOW = {"max2x2": 2, "max3x3": 3, "stochastic": 3}  # all with stride 2


class PaperNet(Classifier):
    """A classifier built from the shared parts.

    Args:
        pooling: Fractional, 2x2, overlapping 3x3 or stochastic 3x3 pooling. The last three have stride 2.
        ratio: FMP's input size / output size.
        sequence: How FMP orders its long and short steps.
        windows: FMP's windows: the author's 2x2 (`overlapping`), `disjoint`, or the paper's 2 or 3 (`extended`).
        activation: `pooled_relu` is maxout with a constant 0 inside the maximum.
        slope: The negative slope of `leaky_relu`.
    """

    net: Stack

    def __init__(
        self,
        pooling: Pooling | None,
        activation: Activation,
        ratio: float = 2**0.5,
        sequence: SequenceKind = "pseudorandom",
        windows: WindowKind = "overlapping",
        slope: float = 0.333,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not 1 < ratio <= 16:
            raise ValueError(f"ratio must be above 1 and at most 16, not {ratio}")
        if not 0 <= slope <= 1:
            raise ValueError(f"slope must be from 0 to 1, not {slope}")
        self.pooling, self.ratio, self.sequence, self.windows = pooling, ratio, sequence, windows
        self.activation, self.slope = activation, slope
        self.net = Stack()

    def filters(self, units: int, pieces: int) -> int:
        """How many affine outputs the activation turns into `units` values."""
        return units * pieces if self.activation in ("maxout", "pooled_relu") else units

    def make_activation(self, pieces: int) -> nn.Module:
        match self.activation:
            case "relu":
                return nn.ReLU(inplace=True)
            case "leaky_relu":
                return nn.LeakyReLU(self.slope, inplace=True)
            case "tanh":
                return nn.Tanh()
            case "maxout":
                return Maxout(pieces)
            case "pooled_relu":
                return nn.Sequential(Maxout(pieces), nn.ReLU())
        raise ValueError(f"unknown activation {self.activation!r}")

    def make_pool(self, size: tuple[int, ...], output_size: tuple[int, ...] | None = None) -> Pool:
        """The chosen pooling for a map of `size`. FMP gives `output_size`, or else shrinks by `ratio`."""
        if self.pooling != "fmp":
            layer = StochasticPool2d if self.pooling == "stochastic" else MaxPool2d
            return layer(POOL_WINDOW[str(self.pooling)], stride=2)
        if min(size) == 1:  # nothing is left to shrink
            return MaxPool2d(1, stride=1)
        return FractionalMaxPool2d(None if output_size else self.ratio, output_size, self.sequence, self.windows)

    def activate_and_pool(self, pieces: int, pool: Pool) -> dict[str, nn.Module]:
        """Every activation here is monotone, so max-pooling first gives the same values from a smaller map."""
        layers = {"activation": self.make_activation(pieces), "pool": pool}
        return layers if isinstance(pool, StochasticPool2d) else dict(reversed(layers.items()))
