"""Two processes that work only when it is their turn: the real command, and the stock loop.

They are separate because the command tunes its memory allocator. Each reads a line when its turn comes, and answers
with a line of JSON: the images a second of each of its forms.
"""

import json
import os
import sys
import time
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch.utils.flop_counter import FlopCounterMode

from app.cli import Experiment
from benchmarks import stock
from benchmarks.timing import now, rate

SECONDS = 0.3 if torch.cuda.is_available() else 1.0
WARM_UP_STEPS = 2


def answer(figures: dict[str, float]) -> None:
    """Report, and wait for the next turn."""
    print(json.dumps(figures), flush=True)
    if not sys.stdin.readline():
        os._exit(0)


class Turns(Callback):
    """A turn holds everything from the end of one step to the end of a later one: data, logging and progress."""

    def __init__(self) -> None:
        self.steps, self.images, self.start = 0, 0, 0.0

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, *_: Any, **__: Any
    ) -> None:
        self.steps, self.images = self.steps + 1, self.images + len(batch.labels)
        if self.steps >= WARM_UP_STEPS and time.perf_counter() - self.start >= SECONDS:
            answer({"ours": self.images / (now() - self.start)})
            self.images, self.start = 0, now()

    on_test_batch_end = on_train_batch_end


def run_stock(command: str, forms: str, *flags: str) -> None:
    experiment = Experiment("fit", list(flags))
    device = "cuda" if torch.cuda.is_available() else "cpu"
    images, labels = (tensor.to(device) for tensor in next(iter(experiment.datamodule.train_dataloader()))[:2])
    make = stock.training_step if command == "fit" else stock.test_step
    steps = {form: make(experiment.model, form, images, labels) for form in forms.split(",")}
    with FlopCounterMode(display=False) as counter:
        make(experiment.model, "eager", images[:2].repeat(2, 1, 1, 1)[:2], labels[:1].repeat(2))()
    torch.backends.cudnn.benchmark = True
    for form, step in steps.items():
        if command == "fit" or form == "compiled":  # a test's first pass warms up its other eleven
            step()
    answer({"flops": counter.get_total_flops() / 2})
    while True:
        answer({form: len(labels) * rate(step, SECONDS) for form, step in steps.items()})


if __name__ == "__main__":
    run_stock(*sys.argv[1:])
