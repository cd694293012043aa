"""The base of every data set: splits, preprocessing and batches. Subclasses say where the pixels come from."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import torch
import torch.nn.functional as F
from lightning.pytorch import LightningDataModule
from PIL import Image
from torch import Tensor, nn

from datamodules import prepared
from datamodules.augment import Augment, centre
from datamodules.batches import Batches
from datamodules.fitting import fit_or_load
from datamodules.pixels import Pixels
from datamodules.prepared import Split
from datamodules.preprocessing import FittedStep, Scale, Step
from datamodules.splitting import ValSplit, held_out

Part = Literal["train", "val", "test"]
MAX_SIDE = 1024


def checked_size(name: str, value: int | tuple[int, int] | None, default: tuple[int, int]) -> tuple[int, int]:
    height, width = default if value is None else (value, value) if isinstance(value, int) else value
    if not (1 <= height <= MAX_SIDE and 1 <= width <= MAX_SIDE):
        raise ValueError(f"{name} must be from 1 to {MAX_SIDE} pixels a side, not {height}x{width}")
    return height, width


class ImageDataModule(LightningDataModule):
    """Serves batches from uint8 arrays that stay on the training device.

    Args:
        root: The data folder. An existing torchvision folder works.
        batch_size: The global batch size, which the ranks share.
        eval_batch_size: The global batch size for evaluation. The default is 4 times `batch_size`.
        val_size: Training images held out for validation: a count, a fraction below 1, or 0.
        val_split: Hold out the last images of each class in proportion, or the last images of all.
        image_size: Resize to this side, or [height, width].
        canvas: Centre the image on zeros of this size. The default is just large enough for the augmentation.
        preprocess: Steps from `datamodules.preprocessing`. The default divides by 255.
        augment: What to do to training images.
        seed: Seeds the order of the images and their augmentation.
    """

    name: str
    classes: Sequence[str]
    stored_shape: tuple[int, int, int]  # (H, W, C)
    official_sizes: ClassVar[dict[str, int]]

    def __init__(
        self,
        root: str = "data",
        batch_size: int = 100,
        eval_batch_size: int | None = None,
        val_size: int | float = 0.1,
        val_split: ValSplit = "stratified",
        image_size: int | tuple[int, int] | None = None,
        canvas: int | tuple[int, int] | None = None,
        preprocess: list[Step] | None = None,
        augment: Augment = Augment(),  # noqa: B008
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.root = Path(root).expanduser().absolute()
        self.batch_size = batch_size
        self.eval_batch_size = 4 * batch_size if eval_batch_size is None else eval_batch_size
        if min(self.batch_size, self.eval_batch_size) < 1:
            raise ValueError("batch_size and eval_batch_size must be at least 1")
        if not (0 <= val_size < 1 or (val_size >= 1 and float(val_size).is_integer())):
            raise ValueError(f"val_size must be a count, a fraction below 1, or 0, not {val_size}")
        self.val_size, self.val_split, self.augment, self.seed = val_size, val_split, augment, seed
        self.image_size = checked_size("image_size", image_size, self.stored_shape[:2])
        augment.check(self.image_size)
        needed = augment.canvas(self.image_size)
        self.canvas = checked_size("canvas", canvas, needed)
        if self.canvas[0] < needed[0] or self.canvas[1] < needed[1]:
            raise ValueError(f"canvas {canvas} would crop the image: it needs at least {needed[0]}x{needed[1]}")
        self.preprocess = nn.Sequential(*([Scale()] if preprocess is None else preprocess))
        self.fitted = not any(isinstance(step, FittedStep) for step in self.preprocess)
        self.train_on_all = False  # a second stage of training takes in the validation images
        self._splits: dict[str, Split] = {}
        self._pixels: dict[tuple[bool, torch.device], Pixels] = {}

    # What a data set defines

    def read(self, split: str, scratch: Path) -> Split:
        """Read a split from its official files, which may be unpacked in `scratch`."""
        raise NotImplementedError

    @property
    def training_splits(self) -> list[str]:
        return ["train"]

    def found_settings(self) -> dict[str, Any]:
        """Arguments as they turned out, for the stored config: a checkpoint then works from anywhere."""
        return {"root": str(self.root)}

    def choose_validation(self) -> np.ndarray:
        labels = np.concatenate([self.split(name).labels for name in self.training_splits])
        return held_out(labels, self.val_size, self.val_split)

    # Facts for the net and the run

    @property
    def image_shape(self) -> tuple[int, int, int]:
        return self.stored_shape[2], *self.canvas

    @property
    def num_classes(self) -> int:
        return len(self.classes)

    @property
    def title(self) -> str:
        """The name, with any further training splits: `svhn+extra`."""
        return "+".join([self.name, *self.training_splits[1:]])

    @property
    def folder(self) -> Path:
        return self.root / "prepared" / self.name

    def split(self, name: str) -> Split:
        """A stored split, prepared first if need be."""
        if name not in self._splits:
            in_memory = prepared.ensure(self.folder, name, lambda scratch: self.read(name, scratch))
            self._splits[name] = in_memory or prepared.load(self.folder, name, self.stored_shape, self.num_classes)
        return self._splits[name]

    def is_partial(self, splits: Sequence[str]) -> bool:
        return any(len(self.split(name).labels) != self.official_sizes[name] for name in splits)

    def fingerprint(self, splits: Sequence[str]) -> str:
        """A hash of the splits' content."""
        digest = hashlib.sha256()
        for name in splits:
            for array in self.split(name):
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]

    @cached_property
    def validation_mask(self) -> np.ndarray:
        return self.choose_validation()

    def positions(self, part: Part) -> np.ndarray:
        if part == "test":
            return np.arange(len(self.split("test").labels))
        return np.flatnonzero(self.validation_mask == (part == "val"))

    @cached_property
    def training_fingerprint(self) -> str:
        """Identifies the training images and which of them are held out."""
        content = self.fingerprint(self.training_splits).encode()
        return hashlib.sha256(content + self.validation_mask.tobytes()).hexdigest()[:16]

    # From stored pixels to a net's input

    def pixels(self, part: Part, device: torch.device) -> Pixels:
        key = part == "test", device
        if key not in self._pixels:
            names = ["test"] if part == "test" else self.training_splits
            self._pixels[key] = Pixels([self.split(name) for name in names], device)
        return self._pixels[key]

    def stored_image(self, part: str, position: int) -> Image.Image:
        """The image at one of a batch's `positions`."""
        for name in ["test"] if part == "test" else self.training_splits:
            images = self.split(name).images
            if position < len(images):
                return Image.fromarray(images[position, ..., 0] if images.shape[3] == 1 else images[position])
            position -= len(images)
        raise IndexError(position)

    def source_file(self, part: str, position: int) -> str | None:
        """The image's own file, if it has one."""
        return None

    def _resized(self, raw: Tensor) -> Tensor:
        x = raw.float()
        return (
            x if x.shape[2:] == self.image_size else F.interpolate(x, self.image_size, mode="bilinear", antialias=True)
        )

    def transform(self, raw: Tensor, generator: torch.Generator | None = None, kept: Tensor | None = None) -> Tensor:
        """uint8 images (N, C, H, W) to the net's input; augmented if there is a generator to draw from."""
        x = self._resized(raw)
        if generator is None:
            return centre(self.preprocess(x), self.canvas)
        return self.augment.move(self.preprocess(self.augment.recolour(x, generator)), self.canvas, generator, kept)

    def fit_preprocessing(self) -> None:
        """On the training images, without those held out; unless a checkpoint has supplied the statistics."""

        def batches() -> Iterator[Tensor]:
            pixels = Pixels([self.split(name) for name in self.training_splits], torch.device("cpu"))
            for positions in torch.from_numpy(self.positions("train")).split(2048):
                yield self._resized(pixels.images(positions))

        if not self.fitted:
            fit_or_load(self.preprocess, batches, self.folder, f"{self.training_fingerprint} {self.image_size}")
            self.fitted = True

    def state_dict(self) -> dict[str, Any]:
        return {"preprocess": self.preprocess.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.preprocess.load_state_dict(state_dict["preprocess"])
        self.fitted = True

    # Batches

    def _seed(self, *numbers: int) -> int:
        return int(np.random.SeedSequence([self.seed, *numbers]).generate_state(1)[0])

    def _augments(self, epoch: int) -> bool:
        if self.trainer is None or not self.augment.plain_last_epochs:
            return True
        limits = [epochs] if (epochs := self.trainer.max_epochs or -1) > 0 else []
        if self.trainer.max_steps >= 0:
            steps_per_epoch = -(-self.trainer.num_training_batches // self.trainer.accumulate_grad_batches)
            limits.append(-(-self.trainer.max_steps // int(steps_per_epoch)))
        return not limits or epoch < min(limits) - self.augment.plain_last_epochs

    def _progress(self) -> tuple[int, int]:
        if self.trainer is None:
            return 0, 0
        return self.trainer.current_epoch, self.trainer.fit_loop.epoch_loop.batch_progress.current.ready

    def batches(self, part: Part, training: bool = False) -> Batches:
        """This rank's batches of `part`: shuffled and augmented for training, or else plain and in order."""
        trainer = self.trainer
        device = trainer.strategy.root_device if trainer else torch.device("cpu")
        rank, ranks = (trainer.global_rank, trainer.world_size) if trainer else (0, 1)
        self.fit_preprocessing()
        self.preprocess.to(device)
        pixels, generator = self.pixels(part, device), torch.Generator(device)
        parities = None
        if training and self.augment.flip == "alternate":
            generator.manual_seed(self._seed(0, 0, 0, 5))
            parities = torch.randint(2, pixels.labels.shape, generator=generator, device=device)

        def make(positions: Tensor, epoch: int, number: int) -> tuple[Tensor, Tensor]:
            raw, labels = pixels.images(positions), pixels.labels[positions]
            if not (training and self._augments(epoch)):
                return self.transform(raw), labels
            kept = None if parities is None else (parities[positions] + epoch) % 2
            images = self.transform(raw, generator.manual_seed(seed := self._seed(rank, epoch, number, 2)), kept)
            return self.augment.mix(images, labels, self.num_classes, seed + 1)

        chosen = np.arange(len(pixels.labels)) if training and self.train_on_all else self.positions(part)
        positions = torch.from_numpy(chosen).to(device)
        if not training:
            return Batches(positions, self.eval_batch_size, make, rank, ranks)
        return Batches(positions, self.batch_size, make, rank, ranks, lambda e: self._seed(0, e, 0, 3), self._progress)

    def train_dataloader(self) -> Batches:
        return self.batches("train", training=True)

    def val_dataloader(self) -> Batches | list[Batches]:
        return self.batches("val") if self.validation_mask.any() else []

    def test_dataloader(self) -> Batches:
        return self.batches("test")
