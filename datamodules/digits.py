"""The 8x8 handwritten digits that ship with scikit-learn (Alpaydin and Kaynak, UCI)."""

from pathlib import Path

import numpy as np

from datamodules.base import ImageDataModule
from datamodules.prepared import Split


class Digits(ImageDataModule):
    """1,797 real digits that need no download. Every fourth is a test image."""

    name = "digits"
    classes = tuple("0123456789")
    stored_shape = (8, 8, 1)
    official_sizes = {"train": 1348, "test": 449}

    def read(self, split: str, scratch: Path) -> Split:
        from sklearn.datasets import load_digits  # slow to import, and needed once

        digits = load_digits()
        chosen = (np.arange(len(digits.target)) % 4 == 3) == (split == "test")
        images = (digits.images[chosen, :, :, None] * (255 / 16)).round().astype(np.uint8)
        return Split(images, digits.target[chosen].astype(np.int64))
