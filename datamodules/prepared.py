"""The prepared form: ROOT/prepared/NAME/SPLIT-images.npy (uint8, NHWC) and SPLIT-labels.npy."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock

from datamodules.files import atomic_write, is_writable


class DataError(ValueError):
    """Data is missing or damaged. The message says which file, and what to do."""


class Split(NamedTuple):
    images: np.ndarray  # (N, H, W, C) uint8
    labels: np.ndarray  # (N,) int64


def paths(folder: Path, split: str) -> tuple[Path, Path]:
    return folder / f"{split}-images.npy", folder / f"{split}-labels.npy"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system frees the lock when its holder dies."""
    with FileLock(folder / ".lock", mode=0o666):
        yield


def _map(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except Exception as error:  # NumPy's header parser raises many kinds
        raise DataError(
            f"{path} is not a whole .npy array ({error}). Replace it, or delete it to prepare it again."
        ) from error


def load(folder: Path, split: str, shape: tuple[int, int, int], num_classes: int) -> Split:
    """Memory-map a prepared split whose images should be `shape` (H, W, C)."""
    images_path, labels_path = paths(folder, split)
    images, labels = _map(images_path), _map(labels_path)
    if images.ndim == 3:
        images = images[..., None]
    if images.dtype != np.uint8 or images.shape[1:] != shape or not len(images):
        wanted = ", ".join(map(str, shape))
        raise DataError(f"{images_path} holds {images.dtype} {images.shape}, not uint8 (N, {wanted}) with N above 0")
    if labels.dtype.kind not in "iu" or labels.shape != (len(images),):
        raise DataError(
            f"{labels_path} holds {labels.dtype} {labels.shape}, not one integer for each of {len(images)} images"
        )
    if labels.min() < 0 or labels.max() >= num_classes:
        raise DataError(
            f"{labels_path} has labels from {labels.min()} to {labels.max()}, not within 0 to {num_classes - 1}"
        )
    return Split(images, np.array(labels, dtype=np.int64))


def ensure(folder: Path, split: str, read: Callable[[Path], Split]) -> Split | None:
    """Write the split unless it is there; `read` gets an empty scratch folder.

    Where `folder` is read-only, as a cluster's shared copy often is, the split is returned instead.
    """

    def exists() -> bool:
        return all(path.exists() for path in paths(folder, split))

    if exists():
        return None
    if not is_writable(folder):
        with tempfile.TemporaryDirectory() as temporary:
            return read(Path(temporary))
    with locked(folder):
        if exists():  # another job wrote it while this one waited
            return None
        scratch = folder / ".scratch"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        try:
            arrays = read(scratch)
            paths(folder, split)[1].unlink(missing_ok=True)  # old labels must never pair with new images
            for path, array in zip(paths(folder, split), arrays, strict=True):
                with atomic_write(path) as file:
                    np.save(file, np.ascontiguousarray(array))
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    return None
