"""The FMP layer, forward and backward with its draw, on every shape that the paper's nets give it."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

import configs
from app.cli import Experiment
from benchmarks.stock import training_dtype
from benchmarks.timing import Comparison, Setup, Table, take_turns
from modules.kernels import fast_paths
from modules.layers import FractionalMaxPool2d


def _pools(setup: Setup, config: str) -> Iterator[tuple[FractionalMaxPool2d, tuple[int, ...]]]:
    experiment = Experiment("fit", setup.flags(config))
    x = torch.zeros(1, *experiment.model.image_shape)
    for layer in experiment.model.net.requires_grad_(False).children():
        if isinstance(layer, FractionalMaxPool2d):
            yield layer, (experiment.datamodule.batch_size, *x.shape[1:])
        x = layer(x)


def _both_ways(pool: Callable[[Tensor], Tensor], x: Tensor) -> Callable[[], object]:
    x = x.detach().requires_grad_()
    grad = torch.randn_like(pool(x))
    return lambda: torch.autograd.grad(pool(x), x, grad)


def _ratio(setup: Setup, layer: FractionalMaxPool2d, shape: tuple[int, ...], triton: bool) -> float:
    x = torch.randn(shape, device=setup.device, dtype=training_dtype(setup.device))
    last = x.contiguous(memory_format=torch.channels_last)
    stock = partial(F.fractional_max_pool2d, kernel_size=2, output_size=layer.sizes(*shape[2:]))
    with fast_paths(True, triton):
        rivals = {"ours": _both_ways(layer, last), "eager": _both_ways(stock, x), "last": _both_ways(stock, last)}
        return Comparison(take_turns(rivals, min(setup.rounds, 3), 0.03)).ratio


def table(setup: Setup) -> Table:
    nets = setup.chosen([name.removeprefix("paper/") for name in configs.names() if name.startswith("paper/fmp")])
    for triton in (False, True) if setup.device.type == "cuda" else (False,):
        ratios = {net: [_ratio(setup, *pool, triton) for pool in _pools(setup, net)] for net in nets}
        ratios["all"] = [ratio for each in ratios.values() for ratio in each]
        for net, each in ratios.items():
            if each:
                yield {
                    "Shapes of": f"{net} ({len(each)}){', Triton' * triton}",
                    "Geometric mean of the ratios": f"**{statistics.geometric_mean(each):.1f}**",
                    "Range": f"{min(each):.1f} to {max(each):.1f}",
                }
