"""A whole run of fast/cifar10, against the time that a stock net of airbench's shape takes for 400,000 images."""

import statistics
import tempfile
from pathlib import Path

import torch
from torch import nn

from app.process import keep_freed_memory
from app.run_folder import RunFolder
from benchmarks.stock import bare_step
from benchmarks.timing import Setup, Table, ratio_cell, take_turns
from benchmarks.waits import run

IMAGES, BATCH = 400_000, 500


def stock_net() -> nn.Sequential:
    net = nn.Sequential(nn.Conv2d(3, 24, 2).requires_grad_(False), nn.GELU())
    for inputs, width in (24, 64), (64, 256), (256, 256):
        net.extend([nn.Conv2d(inputs, width, 3, padding=1, bias=False), nn.MaxPool2d(2)])
        net.extend([nn.BatchNorm2d(width), nn.GELU()])
        net.extend([nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.GELU()])
    return net.extend([nn.MaxPool2d(3), nn.Flatten(), nn.Linear(256, 10, bias=False)])


def table(setup: Setup) -> Table:
    """The rivals take their turns before and after the run, which is kept in runs/."""
    images, labels = (
        torch.randn(BATCH, 3, 32, 32, device=setup.device),
        torch.randint(10, (BATCH,), device=setup.device),
    )
    rivals = {
        f"{form}, {dtype}": bare_step(stock_net(), form, images, labels, getattr(torch, dtype))
        for dtype in ("float32", "bfloat16")
        for form in ("channels-last", "compiled")[: 1 + setup.compiles]
    }
    untuned = {"channels-last, float32, default allocator": rivals["channels-last, float32"]}
    rates = take_turns(untuned, 2 * setup.rounds, 1.0)
    keep_freed_memory()  # which cannot be undone
    before = take_turns(rivals, setup.rounds, 1.0)
    Path("runs").mkdir(exist_ok=True)
    folder = tempfile.mkdtemp(prefix="benchmark-", dir="runs")
    flags = ["--config=fast/cifar10", f"--data.root={setup.root}", f"--run_dir={folder}", "--trainer.devices=1"]
    run("-m", "app", "fit", *flags)
    result = RunFolder.at(Path(folder)).read_result()
    assert result is not None
    ours = result["total_seconds"]
    rates |= {form: before[form] + after for form, after in take_turns(rivals, setup.rounds, 1.0).items()}
    for form, turns in rates.items():
        seconds = [IMAGES / BATCH / rate for rate in turns]
        yield {
            "Stock form": form,
            "Its 400,000 images, s": f"{statistics.median(seconds):,.0f}",
            "Our whole command, s": f"{ours:,.0f}",
            "Ratio (range)": ratio_cell([each / ours for each in seconds]),
        }
