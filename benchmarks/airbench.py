"""A whole run of fast/cifar10, against the time that a stock net of airbench's shape takes for 400,000 images."""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

from app.process import keep_freed_memory
from benchmarks.timing import Setup, Table, ratio_cell, take_turns

IMAGES, BATCH = 400_000, 500


def stock_net() -> nn.Sequential:
    net = nn.Sequential(nn.Conv2d(3, 24, 2).requires_grad_(False), nn.GELU())
    for inputs, width in (24, 64), (64, 256), (256, 256):
        net.extend([nn.Conv2d(inputs, width, 3, padding=1, bias=False), nn.MaxPool2d(2)])
        net.extend([nn.BatchNorm2d(width), nn.GELU()])
        net.extend([nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.GELU()])
    return net.extend([nn.MaxPool2d(3), nn.Flatten(), nn.Linear(256, 10, bias=False)])


def _step(device: torch.device, compiled: bool, half: bool) -> Callable[[], None]:
    net = stock_net().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    forward, optimizer = (
        torch.compile(net) if compiled else net,
        torch.optim.SGD(net.parameters(), 1e-4, 0.9, fused=True),
    )
    images = torch.randn(BATCH, 32, 32, 3, device=device).permute(0, 3, 1, 2)
    labels = torch.randint(10, (BATCH,), device=device)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=half):
            loss = F.cross_entropy(forward(images), labels)
        loss.backward()
        optimizer.step()

    return step


def table(setup: Setup) -> Table:
    """The rivals take their turns before and after the run, which is kept in runs/."""
    keep_freed_memory()
    rivals = {
        f"{'compiled' if compiled else 'channels-last'}, {'bfloat16' if half else 'float32'}": _step(
            setup.device, compiled, half
        )
        for half in (False, True)
        for compiled in (False, True)[: 1 + setup.compiles]
    }
    before = take_turns(rivals, setup.rounds, 1.0)
    Path("runs").mkdir(exist_ok=True)
    folder = tempfile.mkdtemp(prefix="benchmark-", dir="runs")
    flags = ["--config=fast/cifar10", f"--data.root={setup.root}", f"--run_dir={folder}", "--trainer.devices=1"]
    fit = subprocess.run([sys.executable, "-m", "app", "fit", *flags], capture_output=True, text=True)
    if fit.returncode:
        raise OSError(f"fit failed:\n{fit.stderr[-3000:]}")
    ours = json.loads(Path(folder, "result.json").read_bytes())["total_seconds"]
    for form, after in take_turns(rivals, setup.rounds, 1.0).items():
        seconds = [IMAGES / BATCH / rate for rate in before[form] + after]
        yield {
            "Stock form": form,
            "Its 400,000 images, s": f"{statistics.median(seconds):,.0f}",
            "Our whole command, s": f"{ours:,.0f}",
            "Ratio (range)": ratio_cell([each / ours for each in seconds]),
        }
