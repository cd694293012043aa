"""One epoch of `fit` on ever more random images in SVHN's layout, with a net so small that the data's cost shows."""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.timing import Setup, Table
from benchmarks.waits import run

COUNTS = (75_000, 150_000, 300_000, 600_000)
SMALL_NET = ["--model.conv=[]", "--model.dense=[]", "--model.optimizer.lr=0.001", "--trainer.devices=1"]
MEASURED = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[2:]], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=open(sys.argv[1], "w"))
"""


def _write(folder: Path, count: int) -> None:
    folder.mkdir(parents=True)
    random = np.random.default_rng(0)
    for split, size in {"train": 10_000, "extra": count - 10_000, "test": 100}.items():
        np.save(folder / f"{split}-images.npy", random.integers(0, 256, (size, 32, 32, 3), dtype=np.uint8))
        np.save(folder / f"{split}-labels.npy", np.arange(size) % 10)


def table(setup: Setup) -> Table:
    for count in COUNTS:
        with tempfile.TemporaryDirectory() as root:
            _write(Path(root, "prepared", "svhn"), count)
            flags = ["--config=paper/maxout-svhn", f"--data.root={root}", f"--run_dir={root}/run", *SMALL_NET]
            start = time.perf_counter()
            run("-c", MEASURED, f"{root}/peak", "-m", "app", "fit", *flags, "--trainer.max_epochs=1")
            seconds = time.perf_counter() - start
            epoch = json.loads(Path(root, "run", "result.json").read_bytes())["train_seconds"]
            peak = int(Path(root, "peak").read_text()) * (1 if sys.platform == "darwin" else 1024)
        yield {
            "Images": f"{count:,}",
            "Their size, MB": f"{count * 3072 / 1e6:,.0f}",
            "Whole command, s": f"{seconds:.1f}",
            "The epoch, s": f"{epoch:.1f}",
            "Peak resident memory, MB": f"{peak / 1e6:,.0f}",
        }
