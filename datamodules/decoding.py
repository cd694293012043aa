"""Finds image files and turns them into uint8 pixels, the same way for training and for `predict`."""

import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from tqdm import tqdm

from datamodules.prepared import DataError

FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "PPM")
SUFFIXES = {
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".ppm", ".pgm"),
    *(".heic", ".heif", ".avif", ".jxl", ".svg", ".dcm"),  # unreadable, and reported so that none is left out unseen
}
MAX_PIXELS = 150_000_000
CHUNK = 64


def find_images(folder: Path, above: frozenset[str] = frozenset()) -> Iterator[str]:
    """The image files at any depth, in order of name, without hidden files and folders."""
    if (real := os.path.realpath(folder)) in above:  # a link back to a parent
        return
    with os.scandir(folder) as listing:
        entries = sorted((entry for entry in listing if not is_hidden(entry.name)), key=lambda entry: entry.name)
    for entry in entries:
        if entry.is_dir():
            yield from find_images(Path(entry.path), above | {real})
        elif entry.name[entry.name.rfind(".") :].lower() in SUFFIXES:
            yield entry.path


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def _eight_bit(image: Image.Image) -> Image.Image:
    if image.mode == "F" or image.mode.startswith("I"):
        values, top = np.asarray(image), 1 if image.mode == "F" else 65535
        if not 0 <= values.min() <= values.max() <= top:
            raise ValueError(f"its values run from {values.min()} to {values.max()}, outside 0 to {top}")
        return Image.fromarray((values * np.float32(255 / top)).round().astype(np.uint8))
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image


def to_pixels(image: Image.Image, shape: tuple[int, int, int]) -> np.ndarray:
    """Upright, on white where it is transparent, and stretched to `shape` (H, W, C)."""
    height, width, channels = shape
    plain = _eight_bit(ImageOps.exif_transpose(image)).convert("L" if channels == 1 else "RGB")
    return np.asarray(plain.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=3)).reshape(shape)


def decode(path: str | Path, shape: tuple[int, int, int]) -> np.ndarray:
    with Image.open(path, formats=FORMATS) as image:
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        image.draft(None, (4 * max(shape[:2]),) * 2)  # a large JPEG is decoded at a fraction of its size
        return to_pixels(image, shape)


def _cause(error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return f"it has over {MAX_PIXELS:,} pixels"
    if isinstance(error, UnidentifiedImageError):
        return f"it is damaged, or is not one of {', '.join(FORMATS)}"
    return getattr(error, "strerror", None) or str(error)


def decode_all(paths: Sequence[str | Path], shape: tuple[int, int, int], scratch: Path) -> np.ndarray:
    """(N, H, W, C), mapped from a file in `scratch`. One error names every unreadable image."""
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is the limit
    file = scratch / "decoded"
    with file.open("wb") as out, ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        failures = []

        def work(path: str | Path) -> bytes | str:
            try:
                return decode(path, shape).tobytes()
            except Exception as error:  # each of Pillow's readers has its own kinds
                return f"\n  {path}: {_cause(error)}"

        quiet = 0.1 if sys.stderr.isatty() else 10
        with tqdm(desc="Reading", total=len(paths), unit="image", delay=1, mininterval=quiet) as bar:
            for first in range(0, len(paths), 16 * CHUNK):
                block = paths[first : first + 16 * CHUNK]
                size = max(1, min(CHUNK, len(block) // 8))
                chunks = [block[n : n + size] for n in range(0, len(block), size)]
                for outcomes in pool.map(lambda chunk: list(map(work, chunk)), chunks):
                    failures += [outcome for outcome in outcomes if isinstance(outcome, str)]
                    out.writelines(outcome for outcome in outcomes if isinstance(outcome, bytes))
                    bar.update(len(outcomes))
    if failures:
        raise DataError(f"{len(failures):,} of {len(paths):,} images cannot be read:{''.join(failures)}")
    return np.memmap(file, np.uint8, "r", shape=(len(paths), *shape))
