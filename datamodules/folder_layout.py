"""Reads the layout of a user's folder: ROOT/CLASS/image, or ROOT/SPLIT/CLASS/image."""

import os
import unicodedata
from pathlib import Path

from datamodules.decoding import find_images
from datamodules.prepared import DataError

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
Layout = dict[str, dict[str, list[str]]]  # split, class, files


def scan(root: Path) -> Layout:
    """Class folders directly under `root` count as the training split."""
    if not root.is_dir():
        raise DataError(f"there is no folder {root}: give --data.root a folder of class folders")
    start = len(str(root).rstrip(os.sep)) + 1
    files = [(path, unicodedata.normalize("NFC", path[start:]).split(os.sep)) for path in find_images(root)]  # noqa: PTH206
    if not files:
        raise DataError(f"{root} holds no images: give --data.root a folder of class folders")
    if all(len(parts) == 1 for _, parts in files):
        raise DataError(f"{root} holds images but no class folders: give --data.root the folder above them")
    tops = {parts[0] for _, parts in files}
    splits = {parts[0] for _, parts in files if parts[0].lower() in SPLIT_NAMES and len(parts) > 2}
    if splits and (others := sorted(top for top in tops if top.lower() not in SPLIT_NAMES)):
        raise DataError(
            f"{root} has images in the split folder {min(splits)}, and also in {', '.join(others[:5])}. "
            "Keep only train, val and test there, or only class folders."
        )
    layout: Layout = {}
    for path, parts in files:
        split, below = (SPLIT_NAMES[parts[0].lower()], parts[1:]) if splits else ("train", parts)
        if len(below) < 2:
            raise DataError(f"{path} is not in a class folder, so it has no label: move it into one, or out of {root}")
        layout.setdefault(split, {}).setdefault(below[0], []).append(path)
    return layout
