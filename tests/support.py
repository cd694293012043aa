"""Small configs, and ways to run the command line and read what it leaves."""

import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from app.__main__ import main
from datamodules import Digits

PROJECT = Path(__file__).parent.parent
CPU = ["--trainer.accelerator=cpu", "--trainer.enable_progress_bar=false"]
FMP = {"class_path": "modules.fmp.FMPNet", "init_args": {"width": 4, "depth": 3, "dropout": 0.2, "test_passes": 3}}
DCTI = {"class_path": "modules.dcti.DCTINet", "init_args": {"width": 2}}
MAXOUT = {
    "class_path": "modules.maxout.MaxoutNet",
    "init_args": {
        "conv": [{"units": 4, "pieces": 2, "kernel": 3, "pad": 1, "pool": 2, "pool_stride": 2, "max_norm": 0.9}],
        "dense": [{"units": 16, "pieces": 3}],
        "optimizer": {"class_path": "modules.optim.ClassicalMomentum", "init_args": {"lr": 0.5}},
        "lr_scheduler": {
            "class_path": "modules.optim.MaxoutSchedule",
            "init_args": {"decay_factor": 1.01, "final_momentum": 0.7, "ramp_epochs": 6},
        },
    },
}
COMPACT = {"class_path": "modules.compact.CompactNet", "init_args": {"blocks": [[8, 8], [16]]}}
FAST = [
    *("--model.batch_norm=true", "--model.whiten=true", "--model.label_smoothing=0.1"),
    *("--model.optimizer=modules.muon.Muon", "--model.optimizer.lr=0.1", "--model.optimizer.dense_lr=0.01"),
    *("--model.lr_scheduler=modules.optim.WarmupDecay", "--model.test_margin=0.5"),
]
NO_HIDDEN_LAYERS = ["--model.conv=[]", "--model.dense=[]"]  # MAXOUT then learns within a few steps


def tiny(model=FMP, epochs=2):
    """`fit` on the digits, with 5 steps an epoch."""
    config = {
        "name": "tiny",
        "model": model,
        "data": {"class_path": "datamodules.Digits", "init_args": {"batch_size": 256, "augment": {"crop": 1}}},
        "trainer": {"max_epochs": epochs, "log_every_n_steps": 2},
    }
    path = Path(f"tiny-{model['class_path']}-{epochs}.yaml")
    path.write_text(json.dumps(config))
    return ["fit", f"--config={path}", *CPU]


class Command:
    """Runs the command line in this process."""

    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, *args, code=0):
        self.capsys.readouterr()
        actual = main([str(arg) for arg in args])
        self.out, self.err = self.capsys.readouterr()
        assert actual == code, self.err
        return self.out

    def fails(self, *args):
        self(*args, code=1)
        assert "Traceback" not in self.err
        return self.err[self.err.index("error: ") :]


def start(*args, launcher=("-m", "app"), **environment):
    """The command line as its own process."""
    return subprocess.Popen(
        [sys.executable, *launcher, *map(str, args)],
        env={**os.environ, "PYTHONPATH": str(PROJECT), **environment},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process, code=0):
    try:
        output, _ = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == code if code is not None else process.returncode != 0, output
    return output


def wait_for(path, process):
    deadline = time.monotonic() + 240
    while not Path(path).exists():
        assert process.poll() is None and time.monotonic() < deadline, finish(process)
        time.sleep(0.01)


def result(folder):
    return json.loads(Path(folder, "result.json").read_text())


def checkpoint(folder, name="last"):
    return torch.load(Path(folder, "checkpoints", f"{name}.ckpt"), weights_only=True, map_location="cpu")


def rows(folder):
    """metrics.csv without its timings and empty cells."""
    with Path(folder, "metrics.csv").open() as file:
        return [{k: float(v) for k, v in row.items() if v and "second" not in k[6:]} for row in csv.DictReader(file)]


def assert_same_run(one, other):
    torch.testing.assert_close(checkpoint(one)["state_dict"], checkpoint(other)["state_dict"], rtol=0, atol=0)
    torch.testing.assert_close(rows(one), rows(other), rtol=1e-5, atol=0)
    first, second = ({k: v for k, v in result(folder).items() if "seconds" not in k} for folder in (one, other))
    assert first == second


def write_prepared(name, shape, classes, root="data", **counts):
    """Random pixels in the prepared form."""
    random, folder = np.random.default_rng(0), Path(root, "prepared", name)
    folder.mkdir(parents=True, exist_ok=True)
    for split, count in counts.items():
        np.save(folder / f"{split}-images.npy", random.integers(0, 256, (count, *shape), dtype=np.uint8))
        np.save(folder / f"{split}-labels.npy", np.arange(count) % classes)
    return folder


def write_all_prepared():
    write_prepared("mnist", (28, 28, 1), 10, train=40, test=4)
    for name, classes in ("cifar10", 10), ("cifar100", 100):
        write_prepared(name, (32, 32, 3), classes, train=40, test=4)
    write_prepared("svhn", (32, 32, 3), 10, train=40, extra=20, test=4)


def write_digit_folders(root, split="test", names=tuple("0123456789")):
    """One of the digits' splits as PNG files in class folders."""
    images, labels = Digits().split(split)
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        Path(root, names[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[..., 0]).save(Path(root, names[label], f"{number}.png"))
