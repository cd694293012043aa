"""Fits preprocessing once for each data set and recipe, and keeps the result beside the prepared data."""

import hashlib
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from datamodules.files import atomic_write, is_writable
from datamodules.prepared import locked
from datamodules.preprocessing import fit_steps


def _load(steps: nn.Sequential, path: Path) -> bool:
    try:
        with np.load(path) as arrays:
            steps.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile):  # absent or damaged: fit again
        return False
    return True


def fit_or_load(steps: nn.Sequential, batches: Callable[[], Iterator[Tensor]], folder: Path, images_key: str) -> None:
    recipe = [(type(step), {k: v for k, v in vars(step).items() if not k.startswith("_")}) for step in steps]
    path = folder / f"preprocess-{hashlib.sha256(f'{images_key} {recipe}'.encode()).hexdigest()[:16]}.npz"
    if _load(steps, path):
        return
    if not is_writable(folder):
        fit_steps(steps, batches)
        return
    with locked(folder):
        if not _load(steps, path):
            fit_steps(steps, batches)
            with atomic_write(path) as file:
                np.savez(file, **{name: tensor.numpy() for name, tensor in steps.state_dict().items()})
