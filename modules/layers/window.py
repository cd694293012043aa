"""Runs an FMP net on the part of its field that the image reaches.

Outside the image's reach, each layer's output is one background vector. So a window that holds the reach and a
ring of background is enough: where a pooling window leaves it, that window is clipped onto the ring.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from modules.layers.affine import Conv2d
from modules.layers.dropout import ChannelDropout
from modules.layers.fractional import FractionalMaxPool2d
from modules.layers.maxout import Maxout
from modules.layers.regions import Regions

RING = 2  # a 2x2 convolution leaves one cell of it
WORTHWHILE = 0.8  # the largest share of the field at which the bookkeeping pays
FEWEST_CELLS = 1500  # nor does it pay on less than this, in the whole batch
POINTWISE = (nn.ReLU, nn.LeakyReLU, nn.Hardswish, nn.Tanh, Maxout, ChannelDropout)


class _Axis(NamedTuple):
    """One axis of the window, in the coordinates of the whole map. The tensors are (images, 1)."""

    field: int
    size: int
    origin: Tensor
    first: Tensor  # the cells in [first, end) may differ from the background
    end: Tensor

    @staticmethod
    def around(first: Tensor, end: Tensor, field: int) -> "_Axis":
        size = min(field, int((end - first).max()) + 2 * RING)
        return _Axis(field, size, (first - RING).clamp(0, field - size), first, end)

    def cells(self) -> Tensor:
        return self.origin + torch.arange(self.size)

    def convolved(self) -> "_Axis":
        return self._replace(field=self.field - 1, size=self.size - 1, first=self.first - 1)

    def pooled(self, regions: Regions) -> tuple["_Axis", Regions]:
        """The output's window, and its pooling windows within this one."""
        spans = regions.spans.expand(len(self.origin), -1, -1)
        first, end = (spans[..., 1] <= self.first).sum(1, keepdim=True), (spans[..., 0] < self.end).sum(1, keepdim=True)
        after = _Axis.around(first, end, spans.shape[1])
        chosen = spans.gather(1, after.cells()[..., None].expand(-1, -1, 2)) - self.origin[..., None]
        clipped = [chosen[..., 0].clamp(0, self.size - 1), chosen[..., 1].clamp(1, self.size)]
        return after, Regions(torch.stack(clipped, dim=2), regions.widest)


def _reach(occupied: Tensor) -> _Axis:
    """From (images, field) flags."""
    field, flags = occupied.shape[1], occupied.to(torch.uint8)
    first = flags.argmax(dim=1, keepdim=True)
    end = torch.where(occupied.any(dim=1, keepdim=True), field - flags.flip(1).argmax(dim=1, keepdim=True), 0)
    return _Axis.around(first, end, field)


def _is_c2(layer: Conv2d) -> bool:
    return (layer.kernel_size, layer.stride, layer.padding) == ((2, 2), (1, 1), (0, 0))


def pop_slope(layers: list[nn.Module]) -> float:
    """Take a leaky ReLU off the front, for `Conv2d.pooled` to apply."""
    if layers and isinstance(layers[0], nn.LeakyReLU) and (slope := layers[0].negative_slope) > 0:
        del layers[0]
        return slope
    return 1.0


def run_in_window(layers: list[nn.Module], field: Tensor) -> Tensor:
    """Consume `layers` until the window has grown to the whole map, and return that map.

    Up to there they must be 2x2 convolutions, each followed by FMP, and pointwise layers. The gradient with respect
    to `field` itself is not computed.
    """
    if field[:, 0].numel() < FEWEST_CELLS:
        return field
    occupied = field.ne(0).any(dim=1)
    rows, columns = _reach(occupied.any(dim=2)), _reach(occupied.any(dim=1))
    if rows.size * columns.size > WORTHWHILE * rows.field * columns.field:
        return field
    windows = field.detach().unfold(2, rows.size, 1).unfold(3, columns.size, 1)
    x = windows[torch.arange(len(field)), :, rows.origin[:, 0], columns.origin[:, 0]]
    x = x.contiguous(memory_format=torch.channels_last)
    while (rows.size, columns.size) != (rows.field, columns.field):
        layer = layers.pop(0)
        if all(isinstance(part, (nn.Sequential, *POINTWISE)) for part in layer.modules()):
            x = layer(x)
        elif isinstance(layer, Conv2d) and _is_c2(layer) and isinstance(pool := layers.pop(0), FractionalMaxPool2d):
            rows, columns = rows.convolved(), columns.convolved()
            row_regions, column_regions = pool.draw(len(x), (rows.field, columns.field), x.device)
            (rows, row_regions), (columns, column_regions) = rows.pooled(row_regions), columns.pooled(column_regions)
            x = layer.pooled(x, row_regions, column_regions, pop_slope(layers))
        else:
            raise TypeError(f"{layer} cannot run in a window")
    return x
