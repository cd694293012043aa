"""The other things that a user waits for."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

from app import checkpoints
from app.cli import Experiment
from benchmarks.timing import Setup, Table, now
from datamodules.preprocessing import fit_steps


def run(*args: str, **environment: str) -> None:
    done = subprocess.run([sys.executable, *args], capture_output=True, text=True, env=os.environ | environment)
    if done.returncode:
        raise OSError(f"python {' '.join(args)} failed:\n{done.stderr[-3000:]}")


def _seconds(work: Callable[[], object], repeats: int) -> str:
    def once() -> float:
        start = time.perf_counter()
        work()
        return now() - start

    return f"{statistics.median(once() for _ in range(repeats)):.2f}"


def table(setup: Setup) -> Table:
    experiment = Experiment("fit", setup.flags("maxout-cifar10"))
    model, data = experiment.model.to(setup.device).eval(), experiment.datamodule
    weights = {"state_dict": model.state_dict(), "momentum": [p.detach().clone() for p in model.parameters()]}

    def one_step(cold: bool) -> None:
        with tempfile.TemporaryDirectory() as folder:
            flags = [
                *setup.flags("fmp-mnist"),
                "--trainer.max_steps=1",
                "--test_after_fit=false",
                "--trainer.devices=1",
            ]
            run("-m", "app", "fit", *flags, f"--run_dir={folder}", **({"NUMBA_CACHE_DIR": folder} if cold else {}))

    def prepare() -> None:
        with tempfile.TemporaryDirectory() as folder:
            if (setup.root / "MNIST").is_dir():
                Path(folder, "MNIST").symlink_to(setup.root / "MNIST")
            run("-m", "app", "prepare", "mnist", f"--root={folder}")

    def whiten() -> None:
        pixels = data.pixels("train", torch.device("cpu"))
        fit_steps(
            data.preprocess, lambda: (pixels.images(p).float() for p in torch.arange(len(pixels.labels)).split(2048))
        )

    def save() -> None:
        with tempfile.TemporaryDirectory() as folder:
            checkpoints.WholeFileIO().save_checkpoint(weights, Path(folder, "last.ckpt"))

    @torch.no_grad()
    def validate() -> None:
        for batch in data.batches("val"):
            model(batch.images.to(setup.device))

    cases: dict[str, tuple[Callable[[], object], int]] = {
        "`import lightning`, for scale": (lambda: run("-c", "import lightning"), 3),
        "`--help`": (lambda: run("-m", "app", "--help"), 3),
        "`fit --help`": (lambda: run("-m", "app", "fit", "--help"), 3),
        "`fit` of fmp-mnist, from start to exit with one step": (lambda: one_step(False), 3),
        "The same, when the kernels are first compiled": (lambda: one_step(True), 1),
        "`prepare mnist`, from torchvision's files": (prepare, 1),
        "Fitting GCN and ZCA on CIFAR-10": (whiten, 1),
        "Writing maxout-cifar10's weights and momentum": (save, 3),
        "Maxout-cifar10's outputs on its 10,000 validation images": (validate, 1),
    }
    for name, (work, repeats) in cases.items():
        yield {"Wait": name, "Seconds": _seconds(work, repeats)}
