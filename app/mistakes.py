"""mistakes.png: an evaluation's worst mistakes side by side, so that a report needs no data."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from datamodules.files import atomic_write

if TYPE_CHECKING:
    from datamodules import ImageDataModule

MAX_SIDE = 96


def write(path: Path, result: dict[str, Any], data: "ImageDataModule") -> None:
    for split in "val", "test":
        if mistakes := result.get(f"{split}/worst_mistakes"):
            images = [np.asarray(data.stored_image(split, mistake["position"])) for mistake in mistakes]
            strip = Image.fromarray(np.hstack(images))
            height, width = data.stored_shape[:2]
            if (shrink := max(height, width) / MAX_SIDE) > 1:
                strip = strip.resize((len(mistakes) * max(1, round(width / shrink)), max(1, round(height / shrink))))
            with atomic_write(path) as file:
                strip.save(file, "PNG")


def read(path: Path, count: int) -> list[Image.Image]:
    with Image.open(path, formats=["PNG"]) as strip:
        width = strip.width // count
        return [strip.crop((n * width, 0, (n + 1) * width, strip.height)) for n in range(count)]
