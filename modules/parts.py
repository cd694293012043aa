"""The choices that all families share: pooling, activation, batch norm and whitening."""

from typing import Any, Literal, TypeVar

from torch import nn

from modules.classifier import Classifier
from modules.layers import FractionalMaxPool2d, Maxout, MaxPool2d, PatchWhitening, StochasticPool2d
from modules.layers.regions import SequenceKind, WindowKind
from modules.layers.stack import Stack

Pooling = Literal["fmp", "max2x2", "max3x3", "stochastic"]
Activation = Literal["relu", "leaky_relu", "hardswish", "tanh", "maxout", "pooled_relu"]
Pool = FractionalMaxPool2d | MaxPool2d | StochasticPool2d
Affine = TypeVar("Affine", bound=nn.Conv2d | nn.Linear)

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
        batch_norm: Put batch norm before each activation.
        whiten: Begin with a frozen layer that whitens 2x2 patches. It is fitted on the first training batch.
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
        batch_norm: bool = False,
        whiten: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not 1 < ratio <= 16:
            raise ValueError(f"ratio must be above 1 and at most 16, not {ratio}")
        if not 0 <= slope <= 1:
            raise ValueError(f"slope must be from 0 to 1, not {slope}")
        self.pooling, self.ratio, self.sequence, self.windows = pooling, ratio, sequence, windows
        self.activation, self.slope = activation, slope
        self.batch_norm = batch_norm
        whitening = PatchWhitening(self.image_shape[0]) if whiten else None
        self.first_channels = whitening.out_channels if whitening else self.image_shape[0]
        self.net = Stack()
        self.net.add(whitening=whitening)

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        """Under DDP, every rank then receives the first rank's filters."""
        if batch_idx == 0 and isinstance(first := self.net[0], PatchWhitening) and not first.filters.any():
            first.fit(batch[0])
        super().on_train_batch_start(batch, batch_idx)

    def filters(self, units: int, pieces: int) -> int:
        """How many affine outputs the activation turns into `units` values."""
        return units * pieces if self.activation in ("maxout", "pooled_relu") else units

    def make_activation(self, pieces: int) -> nn.Module:
        match self.activation:
            case "relu":
                return nn.ReLU(inplace=True)
            case "leaky_relu":
                return nn.LeakyReLU(self.slope, inplace=True)
            case "hardswish":
                return nn.Hardswish()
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

    def add_convolution(
        self, suffix: object, conv: nn.Conv2d, pieces: int, pool: Pool | None = None, **after: Any
    ) -> None:
        """`conv`, any layers in `after`, pooling, batch norm, the activation.

        The papers' activations are monotone, so max-pooling first gives their values from a smaller map.
        """
        first, last = (None, pool) if isinstance(pool, StochasticPool2d) else (pool, None)
        norm = nn.BatchNorm2d(conv.out_channels) if self.batch_norm else None
        self.net.add(suffix, conv=conv, **after, pool=first, norm=norm, activation=self.make_activation(pieces))
        self.net.add(suffix, pool=last)
