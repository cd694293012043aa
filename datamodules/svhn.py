"""Street View House Numbers (Netzer et al.)."""

from pathlib import Path
from typing import Any

import numpy as np
from torchvision import datasets

from datamodules.official import OfficialDataModule, OfficialFile
from datamodules.prepared import DataError, Split
from datamodules.splitting import last_of_each_class


class SVHN(OfficialDataModule):
    """Digits from house numbers, 32x32 and in colour.

    Args:
        extra: Also train on the extra split: 531,131 images, memory-mapped.
        val_per_class: In place of `val_size`, hold out this many of each class from [train, extra].
    """

    name = "svhn"
    classes = tuple("0123456789")
    stored_shape = (32, 32, 3)
    official_sizes = {"train": 73_257, "test": 26_032, "extra": 531_131}

    def __init__(self, extra: bool = False, val_per_class: tuple[int, int] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if val_per_class and min(val_per_class) < 0:
            raise ValueError(f"val_per_class cannot be negative: {val_per_class}")
        self.extra, self.val_per_class = extra, val_per_class

    @property
    def training_splits(self) -> list[str]:
        return ["train", "extra"] if self.extra else ["train"]

    def choose_validation(self) -> np.ndarray:
        if self.val_per_class is None or self.val_size == 0:
            return super().choose_validation()
        counts = zip(self.training_splits, self.val_per_class, strict=False)
        return np.concatenate([last_of_each_class(self.split(name).labels, np.full(10, n)) for name, n in counts])

    def official_files(self) -> dict[str, list[OfficialFile]]:
        return {split: [(self.root / name, md5, [url])] for split, (url, name, md5) in datasets.SVHN.split_list.items()}

    def read(self, split: str, scratch: Path) -> Split:
        try:
            (path,) = self.fetch(split, scratch)
        except DataError as error:
            if split != "extra":
                raise
            raise DataError(f"{error}\nTo train without SVHN's extra split, add `--data.extra false`.") from None
        data = datasets.SVHN(path.parent, split)  # torchvision turns label 10 into 0
        return Split(data.data.transpose(0, 2, 3, 1), data.labels)
