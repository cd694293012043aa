"""Goodfellow et al., "Maxout Networks": convolutional maxout layers, dense maxout layers, softmax."""

import math
from typing import Any, NotRequired, TypedDict

from torch import nn

from modules.classifier import require_positive
from modules.layers import Conv2d, Dropout, Linear, MaxPool2d, UntiedBias, max_norm_
from modules.parts import Activation, Affine, PaperNet, Pooling

INIT_RANGE = 0.005


class DenseLayer(TypedDict):
    units: int
    pieces: int
    max_norm: NotRequired[float]


class ConvLayer(DenseLayer):
    kernel: int
    pad: int
    pool: int
    pool_stride: int


class MaxoutNet(PaperNet):
    """The Maxout net.

    Args:
        conv: The convolutional layers: units, pieces, kernel, pad, pool, pool_stride and, optionally, max_norm.
        dense: The dense layers: units, pieces and, optionally, max_norm.
        max_norm: The limit on each filter's L2 norm, for layers without their own. Null turns all limits off.
        conv_lr_scale: Multiplies the learning rate of convolution weights and biases.
        untied_bias: Give convolutions a bias for each position.
        input_dropout: The rate on the image, which is never rescaled.
        dropout: The rate on the input of every later layer.
        sample_dropout: At test, average over sampled masks instead of scaling the weights.
        pooling: Replaces the max-pooling that `conv` describes.
        pieces_as_units: With an activation that has no pieces, use units × pieces units.
    """

    family = "maxout"

    def __init__(
        self,
        conv: list[ConvLayer] | None = None,
        dense: list[DenseLayer] | None = None,
        max_norm: float | None = 1.9365,
        conv_lr_scale: float = 1.0,
        untied_bias: bool = False,
        input_dropout: float = 0.2,
        dropout: float = 0.5,
        sample_dropout: bool = False,
        pooling: Pooling | None = None,
        activation: Activation = "maxout",
        pieces_as_units: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(pooling=pooling, activation=activation, **kwargs)
        require_positive(conv_lr_scale=conv_lr_scale)
        self.max_norm, self.conv_lr_scale, self.pieces_as_units = max_norm, conv_lr_scale, pieces_as_units
        self.limits: list[tuple[nn.Conv2d | nn.Linear, float]] = []
        conv, dense = conv or [], dense or []
        channels, size = self.first_channels, self.image_shape[1:]

        self.net.add(0, dropout=Dropout(input_dropout, rescale=False, at_test=sample_dropout))
        for n, layer in enumerate(conv, start=1):  # CIFAR-10: (96, 16, 16), (192, 7, 7), (192, 5, 5)
            units, filters = self._widths(layer)
            size = _after_convolution(n, layer, size)
            pool = self.make_pool(size) if pooling else MaxPool2d(layer["pool"], layer["pool_stride"])
            convolution = Conv2d(channels, filters, layer["kernel"], padding=layer["pad"], bias=not untied_bias)
            bias = UntiedBias(filters, *size) if untied_bias else None
            self.add_convolution(
                n, self._constrained(convolution, layer.get("max_norm")), layer["pieces"], pool, bias=bias
            )
            self.net.add(n, dropout=Dropout(dropout, at_test=sample_dropout))
            channels, size = units, pool.sizes(*size)  # type: ignore[assignment]

        self.net.add(flatten=nn.Flatten())
        features = channels * math.prod(size)  # CIFAR-10: 4,800
        for n, hidden in enumerate(dense, start=len(conv) + 1):  # CIFAR-10: (500,)
            units, filters = self._widths(hidden)
            self.net.add(n, dense=self._constrained(Linear(features, filters), hidden.get("max_norm")))
            norm = nn.BatchNorm1d(filters) if self.batch_norm else None
            self.net.add(n, norm=norm, activation=self.make_activation(hidden["pieces"]))
            self.net.add(n, dropout=Dropout(dropout, at_test=sample_dropout))
            features = units
        self.net.add(output=self._constrained(Linear(features, self.num_classes), None))
        self.constrain()

    def _widths(self, layer: DenseLayer) -> tuple[int, int]:
        """The layer's width after and before its activation."""
        units, pieces = layer["units"], layer["pieces"]
        require_positive(units=units, pieces=pieces)
        if self.pieces_as_units and self.filters(units, pieces) == units:
            return units * pieces, units * pieces
        return units, self.filters(units, pieces)

    def _constrained(self, layer: Affine, own_limit: float | None) -> Affine:
        nn.init.uniform_(layer.weight, -INIT_RANGE, INIT_RANGE)
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)
        if self.max_norm is not None:
            limit = self.max_norm if own_limit is None else own_limit
            require_positive(max_norm=limit)
            self.limits.append((layer, limit))
        return layer

    def constrain(self) -> None:
        for layer, limit in self.limits:
            max_norm_(layer.weight, limit)

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        """Constrain here, before any callback can save the weights."""
        super().optimizer_step(*args, **kwargs)
        self.constrain()

    def parameter_groups(self) -> list[dict[str, Any]]:
        dense = [p for layer in self.net if isinstance(layer, nn.Linear) for p in layer.parameters()]
        conv = [p for layer in self.net if not isinstance(layer, nn.Linear) for p in layer.parameters()]
        return [{"params": dense}] + ([{"params": conv, "lr_scale": self.conv_lr_scale}] if conv else [])


def _after_convolution(n: int, layer: ConvLayer, size: tuple[int, int]) -> tuple[int, int]:
    height, width = (side + 2 * layer["pad"] - layer["kernel"] + 1 for side in size)
    if min(height, width, layer["kernel"], layer["pad"] + 1) < 1:
        raise ValueError(
            f"convolution {n} (kernel {layer['kernel']}, pad {layer['pad']}) does not fit its "
            f"{size[0]}x{size[1]} input: raise data.image_size or change the layer"
        )
    return height, width
