"""A user's own images."""

import contextlib
import hashlib
import os
import unicodedata
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from datamodules import prepared
from datamodules.base import ImageDataModule, checked_size
from datamodules.decoding import decode_all
from datamodules.folder_layout import Layout, scan
from datamodules.prepared import DataError, Split

MAX_CLASSES = 5000


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def _stamp(path: str) -> str:
    with contextlib.suppress(OSError):  # decoding names a broken link
        status = os.stat(path)  # noqa: PTH116
        return f"{path} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return path


class ImageFolder(ImageDataModule):
    """A folder of class folders, with or without train, val and test folders above them.

    Args:
        image_size: Stretch every image to this side, or [height, width].
        channels: 3 for colour, or 1 for grey.
        test_size: With no test folder, hold out this fraction of each class. 1 makes every image a test image.
        classes: The class names, in the order of the labels. The default is the training folders' names, sorted.
    """

    name = "folder"

    def __init__(
        self,
        image_size: int | tuple[int, int] = 32,
        channels: int = 3,
        test_size: float = 0.15,
        classes: list[str] | None = None,
        **kwargs: Any,
    ) -> None:
        if channels not in (1, 3) or not 0 < test_size <= 1:
            raise ValueError(f"channels must be 1 or 3 and test_size above 0 and up to 1, not {channels}, {test_size}")
        self.stored_shape = (*checked_size("image_size", image_size, (0, 0)), channels)
        super().__init__(**kwargs)
        self.test_size, self.classes = test_size, classes or sorted(self.layout.get("train", {}))
        if not 2 <= len(set(self.classes)) == len(self.classes) <= MAX_CLASSES:
            raise DataError(
                f"training needs from 2 to {MAX_CLASSES:,} different classes, and {self.root} has "
                f"{len(self.classes):,} to train on: {', '.join(self.classes[:5])}"
            )

    @cached_property
    def layout(self) -> Layout:
        return scan(self.root)

    @cached_property
    def files(self) -> dict[str, list[tuple[str, int]]]:
        """Each split's paths and labels. Names are ordered by their hash, so that a split is a fair sample."""
        labels = {name: label for label, name in enumerate(self.classes)}
        files: dict[str, list[tuple[str, int]]] = {"train": [], "val": [], "test": []}
        for split, by_class in self.layout.items():
            if unknown := sorted(by_class.keys() - labels):
                raise DataError(f"{self.root} has {split} images of classes that training lacks: {', '.join(unknown)}")
            for name, paths in sorted(by_class.items()):
                paths = sorted(
                    paths, key=lambda path: _digest(unicodedata.normalize("NFC", path.rpartition(os.sep)[2]))
                )
                held = (
                    len(paths) if self.test_size == 1 else min(int(len(paths) * self.test_size + 0.5), len(paths) - 1)
                )
                kept = len(paths) - held * (split == "train" and "test" not in self.layout)
                files[split] += [(path, labels[name]) for path in paths[:kept]]
                files["test"] += [(path, labels[name]) for path in paths[kept:]]
        return files

    @property
    def official_sizes(self) -> dict[str, int]:  # type: ignore[override]
        return {split: len(files) for split, files in self.files.items()}

    @property
    def training_splits(self) -> list[str]:
        return ["train", "val"] if "val" in self.layout else ["train"]

    @property
    def title(self) -> str:
        return self.name

    def found_settings(self) -> dict[str, Any]:
        return super().found_settings() | {"classes": list(self.classes)}

    def choose_validation(self) -> np.ndarray:
        if "val" not in self.layout or self.val_size == 0:
            return super().choose_validation()
        return np.repeat([False, True], [len(self.files["train"]), len(self.files["val"])])

    @cached_property
    def folder(self) -> Path:
        """A cache for the files as they are now. Those of their earlier states are removed."""
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "small-image-classifiers")
        source = _digest(f"{self.root.resolve()} {self.stored_shape} {self.test_size} {self.classes}")
        state = _digest("\n".join(_stamp(path) for files in self.files.values() for path, _ in files))
        for old in (cache / source).glob("*/*.np[yz]"):
            if old.parent.name != state:
                with contextlib.suppress(OSError):
                    old.unlink()
        return cache / source / state

    def split(self, name: str) -> Split:
        if not self.files[name]:
            raise DataError(f"{self.root} leaves no {name} images: add more, or change data.test_size")
        if name not in self._splits and not prepared.paths(self.folder, name)[1].exists():
            self._prepare_every_split()
        return super().split(name)

    def _prepare_every_split(self) -> None:
        """So that one message names the unreadable images of them all."""
        errors = []
        for name in (name for name, files in self.files.items() if files):
            try:
                super().split(name)
            except DataError as error:
                errors.append(f"{name}: {error}")
        if errors:
            raise DataError("\n".join(errors))

    def source_file(self, part: str, position: int) -> str:
        return (self.files["test"] if part == "test" else self.files["train"] + self.files["val"])[position][0]

    def read(self, split: str, scratch: Path) -> Split:
        paths, labels = zip(*self.files[split], strict=True)
        return Split(decode_all(paths, self.stored_shape, scratch), np.array(labels, np.int64))
