"""The rival: a config's net in stock `torch.nn` layers, in the papers' order, in a bare loop."""

import copy
import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from app.trainer import default_precision
from modules import layers
from modules.classifier import Classifier


class Maxout(nn.Module):
    def __init__(self, pieces: int) -> None:
        super().__init__()
        self.pieces = pieces

    def forward(self, x: Tensor) -> Tensor:
        return x.unflatten(1, (-1, self.pieces)).max(dim=2).values


def _stock_layer(layer: nn.Module, x: Tensor, out: Tensor) -> nn.Module:
    """The counterpart of `layer`, which turned x into out."""
    match layer:
        case layers.Conv2d() | layers.Linear():
            stock = copy.deepcopy(layer)
            stock.__class__ = type(layer).__mro__[1]  # torch's class, on the same weights
            return stock
        case layers.CentreInField():
            rows, columns = layer.height - x.shape[2], layer.width - x.shape[3]
            return nn.ZeroPad2d((columns // 2, columns - columns // 2, rows // 2, rows - rows // 2))
        case layers.FractionalMaxPool2d():
            height, width = (math.ceil(n / m) for n, m in zip(x.shape[2:], out.shape[2:], strict=True))
            return nn.FractionalMaxPool2d((height, width), (out.shape[2], out.shape[3]))
        case layers.MaxPool2d():
            return nn.MaxPool2d(layer.size, layer.stride, ceil_mode=True)
        case layers.Maxout():
            return Maxout(layer.pieces)
        case layers.Dropout():
            return nn.Dropout(layer.p) if layer.p else nn.Identity()
        case layers.ChannelDropout():
            return nn.Dropout2d(1 - layer.kept / layer.channels) if layer.kept < layer.channels else nn.Identity()
    return copy.deepcopy(layer)


@torch.no_grad()
def stock_net(model: Classifier) -> nn.Sequential:
    x, net = torch.zeros(1, *model.image_shape, device=model.device), nn.Sequential()
    for name, layer in model.net.eval().named_children():
        out = layer(x)
        follows_pool = name.startswith("activation") and isinstance(net[-1], nn.FractionalMaxPool2d | nn.MaxPool2d)
        net.insert(len(net) - follows_pool, _stock_layer(layer, x, out))
        x = out
    model.train()
    return net.train().to(memory_format=torch.contiguous_format)  # type: ignore[call-overload,no-any-return]


def training_dtype(device: torch.device) -> torch.dtype:
    """That of `fit` at default settings."""
    return torch.bfloat16 if default_precision(device.type) == "bf16-mixed" else torch.float32


def autocast(device: torch.device, dtype: torch.dtype | None = None) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=(dtype or training_dtype(device)) == torch.bfloat16)


def in_form(net: nn.Sequential, form: str, images: Tensor) -> tuple[nn.Sequential, Tensor]:
    """`form` is eager, channels-last or compiled. The compiler starts from channels-last."""
    net.to(images.device)
    if form != "eager":
        net.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        images = images.contiguous(memory_format=torch.channels_last)
    return net, images


def bare_step(net: nn.Sequential, form: str, images: Tensor, labels: Tensor, dtype: torch.dtype) -> Callable[[], None]:
    net, images = in_form(net, form, images)
    forward = torch.compile(net) if form == "compiled" else net
    optimizer = torch.optim.SGD(net.parameters(), lr=1e-4, momentum=0.9, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        with autocast(images.device, dtype):
            loss = F.cross_entropy(forward(images), labels)
        loss.backward()
        optimizer.step()

    return step


def training_step(model: Classifier, form: str, images: Tensor, labels: Tensor) -> Callable[[], None]:
    net = stock_net(model)
    update = bare_step(net, form, images, labels, training_dtype(images.device))
    limited = [p for p in net.parameters() if p.dim() in (2, 4) and model.family == "maxout"]

    def step() -> None:
        update()
        for weight in limited:
            weight.detach().renorm_(2, 0, 1.9365)

    return step


def test_step(model: Classifier, form: str, images: Tensor, labels: Tensor) -> Callable[[], None]:
    net, images = in_form(stock_net(model), form, images)
    torch.backends.cudnn.allow_tf32 = False  # both sides test in float32
    forward = torch.compile(net.eval()) if form == "compiled" else net.eval()

    @torch.no_grad()
    def step() -> None:
        answers = torch.stack([forward(images).softmax(dim=1) for _ in range(model.test_passes)]).sum(dim=0)
        answers.argmax(dim=1).eq(labels).sum()

    return step
