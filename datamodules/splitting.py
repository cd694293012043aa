"""Which training images are held out for validation. No seed has a say."""

from typing import Literal

import numpy as np

ValSplit = Literal["stratified", "last"]


def last_of_each_class(labels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A mask of the last `counts[c]` images of each class c."""
    held = np.zeros(len(labels), dtype=bool)
    for label, count in enumerate(counts):
        members = np.flatnonzero(labels == label)
        if count > len(members):
            raise ValueError(f"cannot hold out {count} images of class {label}, which has {len(members)}")
        held[members[len(members) - count :]] = True
    return held


def held_out(labels: np.ndarray, size: float, how: ValSplit) -> np.ndarray:
    """A mask of `size` images, or of that fraction if it is below 1."""
    count = round(size * len(labels) if size < 1 else size)
    if count >= len(labels):
        raise ValueError(f"val_size {size} leaves none of the {len(labels)} training images to train on")
    if how == "last":
        return np.arange(len(labels)) >= len(labels) - count
    shares = np.bincount(labels).cumsum() * count // len(labels)
    return last_of_each_class(labels, np.diff(shares, prepend=0))
