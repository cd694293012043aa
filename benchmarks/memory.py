"""The most memory that tensors hold during one forward and backward pass, above the weights and the batch."""

import os
from itertools import accumulate

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.profiler import ProfilerActivity, profile

from app.cli import Experiment
from benchmarks import stock
from benchmarks.commands import HEADLINES
from benchmarks.timing import Setup, Table


def peak_bytes(net: nn.Module, images: Tensor, labels: Tensor) -> int:
    def step() -> None:
        with stock.autocast(images.device):
            loss = F.cross_entropy(net(images), labels)
        loss.backward()

    if images.is_cuda:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        step()
        return torch.cuda.max_memory_allocated() - before
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        step()
    events = [event for event in profiler.profiler.kineto_results.events() if event.name() == "[memory]"]
    return int(max(accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns()))))


def table(setup: Setup) -> Table:
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # the profiler reports each start and stop
    for config in setup.chosen(HEADLINES):
        experiment = Experiment("fit", setup.flags(config))
        images, labels = (part.to(setup.device) for part in next(iter(experiment.datamodule.train_dataloader()))[:2])
        forms = ("eager", "channels-last")
        theirs = min(
            peak_bytes(*stock.in_form(stock.stock_net(experiment.model), form, images), labels) for form in forms
        )
        ours = peak_bytes(experiment.model.to(setup.device), images, labels)
        yield {
            "Config": config,
            "Stock, MB": f"{theirs / 1e6:,.0f}",
            "Ours": f"{ours / 1e6:,.0f}",
            "Ours / stock": f"**{ours / theirs:.2f}**",
        }
