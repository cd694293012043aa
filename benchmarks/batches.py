"""Augmented CIFAR-10 batches on the CPU, against torchvision's per-image transforms in a DataLoader."""

import os
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from app import process
from benchmarks.timing import Comparison, Setup, Table, take_turns
from datamodules import CIFAR10
from datamodules.augment import Augment

BATCH = 128
CASES = {
    "crop and flip": (
        Augment(crop=4, flip=True),
        [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip()],
    ),
    "affine and colour": (
        Augment(flip=True, scale=0.2, shear=0.2, colour=(25, 0.15, 2, 2)),
        [
            transforms.ColorJitter(brightness=0.2, contrast=0.15),
            transforms.RandomHorizontalFlip(),
            transforms.Pad(8),  # the same 48x48 canvas
            transforms.RandomAffine(
                11, scale=(0.8, 1.2), shear=11, interpolation=transforms.InterpolationMode.BILINEAR
            ),
        ],
    ),
}


class PerImage(Dataset):
    """What `torchvision.datasets.CIFAR10` does."""

    def __init__(self, images: np.ndarray, labels: np.ndarray, steps: list[Any]) -> None:
        self.images, self.labels = np.array(images), labels.tolist()
        self.transform = transforms.Compose([*steps, transforms.ToTensor()])

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.transform(Image.fromarray(self.images[index])), self.labels[index]


def _epoch(loader: Iterable[Any]) -> Callable[[], int]:
    """Whole short epochs, so that no worker prepares batches in another's turn."""
    return lambda: sum(1 for _ in loader)


def table(setup: Setup) -> Table:
    process.keep_freed_memory()  # as `fit` does, and for both sides
    count, cores = 40 * BATCH, min(os.cpu_count() or 1, 8)
    for name, (augment, steps) in CASES.items():
        data = CIFAR10(str(setup.root), BATCH, val_size=0, augment=augment)
        ours = data.train_dataloader()
        ours.positions = ours.positions[torch.randperm(len(ours.positions))[:count]]
        images, labels = (array[:count] for array in data.split("train"))
        rivals = {"ours": _epoch(ours)}
        for n in 0, cores:
            loader = DataLoader(PerImage(images, labels, steps), BATCH, True, num_workers=n, persistent_workers=n > 0)
            rivals[f"{n} workers"] = _epoch(loader)
        yield {"Augmentation": name, **Comparison(take_turns(rivals, setup.rounds, 0.3)).cells(count)}
