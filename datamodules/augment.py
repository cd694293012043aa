"""Augmentation of whole batches (N, C, H, W), with a separate draw for each image."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Generator, Tensor


@dataclass
class Augment:
    """What to do to training images.

    Args:
        flip: Mirror half of the images. With `alternate`, each image is mirrored in every second epoch.
        crop: Pad by this many pixels, then cut the image's size back out at a random place.
        crop_fill: What the padding holds.
        scale: Stretch each axis by a factor within 1 ± scale.
        shear: Apply an x-shear, a y-shear or a rotation (radians), by an amount within ± shear.
        keep_size: Let `scale` and `shear` crop the image, instead of growing the canvas.
        shift: Move the image on its canvas by up to this many whole pixels on each axis.
        colour: Standard deviations, on the 0-255 scale, of each channel's offset, contrast, x slope and y slope.
        cutout: Blank a square of this side.
        mixup: Blend pairs of images and labels, with weights from Beta(mixup, mixup).
        cutmix: Paste a box from another image, with an area from Beta(cutmix, cutmix). With both, a batch gets either.
        plain_last_epochs: Switch augmentation off for this many epochs at the end.
    """

    flip: bool | Literal["alternate"] = False
    crop: int = 0
    crop_fill: Literal["zeros", "reflect"] = "zeros"
    scale: float = 0.0
    shear: float = 0.0
    keep_size: bool = False
    shift: int = 0
    colour: tuple[float, float, float, float] | None = None
    cutout: int = 0
    mixup: float = 0.0
    cutmix: float = 0.0
    plain_last_epochs: int = 0

    def check(self, size: tuple[int, int]) -> None:
        limits: dict[str, float] = {"crop": min(size), "scale": 1, "shear": 1, "shift": 512, "cutout": min(size)}
        limits |= dict.fromkeys(["mixup", "cutmix", "plain_last_epochs"], math.inf)
        for name, limit in limits.items():
            if not 0 <= getattr(self, name) < limit:
                bound = f"the image's side, {limit}" if name in ("crop", "cutout") else limit
                raise ValueError(f"augment.{name} must be at least 0 and below {bound}, not {getattr(self, name)}")

    def _warped_size(self, height: int, width: int) -> tuple[int, int]:
        """Holds any warp of the image, with the half pixel that interpolation adds on each side."""
        if self.keep_size or not (self.scale or self.shear):
            return height, width

        def grown(side: int, other: int) -> int:
            return side + 2 * math.ceil(((1 + self.scale) * (side + 1 + self.shear * (other + 1)) - 1 - side) / 2)

        return grown(height, width), grown(width, height)

    def canvas(self, size: tuple[int, int]) -> tuple[int, int]:
        """The smallest canvas on which no warp or shift crops the image."""
        height, width = self._warped_size(*size)
        return height + 2 * self.shift, width + 2 * self.shift

    def recolour(self, x: Tensor, generator: Generator) -> Tensor:
        """Graham's colour distortion, on raw values from 0 to 255."""
        if self.colour is None:
            return x
        draws = torch.randn(4, *x.shape[:2], 1, 1, generator=generator, device=x.device)
        offset, contrast, x_slope, y_slope = (draw * sigma for draw, sigma in zip(draws, self.colour, strict=True))
        rows, columns = (_centred(side, x.device) for side in x.shape[2:])
        ramp = (offset - 128 * contrast + y_slope * rows[:, None]) + x_slope * columns
        return ramp.addcmul_(x, 1 + contrast).clamp_(0, 255)

    def move(self, x: Tensor, canvas: tuple[int, int], generator: Generator, kept: Tensor | None = None) -> Tensor:
        """The geometric steps, on preprocessed images, whose background is 0. `kept` is 0 for an image to mirror."""
        if self.flip:
            kept = torch.rand(len(x), generator=generator, device=x.device).round() if kept is None else kept
            x = x.flip(3).lerp_(x, kept.to(x.dtype).view(-1, 1, 1, 1))  # exact at weights 0 and 1; `where` is slower
        if self.crop:
            padded = F.pad(x, [self.crop] * 4, mode="constant" if self.crop_fill == "zeros" else "reflect")
            x = _cut(padded.contiguous(), x.shape, *_random_corners(padded, x, self.crop, generator))
        if self.cutout:
            x = x * _outside_squares(x, self.cutout, generator)
        if self.scale or self.shear:
            x = warp(x, self.draw_matrices(len(x), generator), self._warped_size(*x.shape[2:]))
        if not self.shift:
            return centre(x, canvas)
        out = x.new_zeros(*x.shape[:2], *canvas)
        windows = out.unfold(2, x.shape[2], 1).unfold(3, x.shape[3], 1).permute(0, 2, 3, 1, 4, 5)
        windows[torch.arange(len(x), device=x.device), *_random_corners(out, x, self.shift, generator)] = x
        return out

    def mix(self, x: Tensor, labels: Tensor, classes: int, seed: int) -> tuple[Tensor, Tensor]:
        """Mixup or CutMix, with one draw for the batch. The labels become (N, classes) probabilities."""
        if not (self.mixup or self.cutmix):
            return x, labels
        from torchvision.transforms import v2  # slow to import

        kinds = (v2.MixUp, self.mixup), (v2.CutMix, self.cutmix)
        either = v2.RandomChoice([kind(alpha=float(alpha), num_classes=classes) for kind, alpha in kinds if alpha])
        with torch.random.fork_rng([]):  # torchvision draws from the CPU's global generator
            torch.default_generator.manual_seed(seed)
            x, labels = either(x, labels)
        return x, labels

    def draw_matrices(self, count: int, generator: Generator) -> Tensor:
        """(count, 2, 2) maps of (x, y): a stretch, then one of x-shear, y-shear and rotation."""
        draws = torch.rand(4, count, generator=generator, device=generator.device)
        stretch, amount = 1 + self.scale * (2 * draws[:2] - 1), self.shear * (2 * draws[2] - 1)
        x_shear, rotation = draws[3] < 1 / 3, draws[3] >= 2 / 3
        diagonal = torch.where(rotation, amount.cos(), 1)
        upper = torch.where(rotation, -amount.sin(), amount * x_shear)
        lower = torch.where(rotation, amount.sin(), amount * ~x_shear)
        return torch.stack([diagonal, upper, lower, diagonal], dim=1).view(-1, 2, 2) * stretch.T[:, None, :]


def _centred(side: int, device: torch.device) -> Tensor:
    return torch.arange(side, device=device) - (side - 1) / 2


def _outside_squares(x: Tensor, side: int, generator: Generator) -> Tensor:
    """(N, 1, H, W) flags that are false in one square, which lies inside the image."""

    def outside(length: int) -> Tensor:
        first = torch.randint(length - side + 1, (len(x), 1, 1), generator=generator, device=x.device)
        offsets = torch.arange(length, device=x.device) - first
        return (offsets < 0) | (offsets >= side)

    return outside(x.shape[2])[..., None] | outside(x.shape[3])[..., None, :]


def _random_corners(large: Tensor, small: Tensor, reach: int, generator: Generator) -> tuple[Tensor, Tensor]:
    """For each image, a top and a left within `reach` of those that centre `small` in `large`."""
    down, right = torch.randint(-reach, reach + 1, (2, len(small)), generator=generator, device=small.device)
    return down + (large.shape[2] - small.shape[2]) // 2, right + (large.shape[3] - small.shape[3]) // 2


def _cut(x: Tensor, shape: torch.Size, top: Tensor, left: Tensor) -> Tensor:
    """Each image's window at (top, left), copied a row at a time."""
    starts = torch.arange(0, x.numel(), x.shape[3], device=x.device).view(x.shape[:3])[..., : shape[2]]
    starts = starts + (top * x.shape[3] + left)[:, None, None]
    return x.view(-1).unfold(0, shape[3], 1).index_select(0, starts.view(-1)).view(shape)


def warp(x: Tensor, matrices: Tensor, size: tuple[int, int]) -> Tensor:
    """Move each image by its matrix about its centre, bilinearly, onto zeros of `size`."""
    a, b, c, d = matrices.flatten(1).T[..., None, None]
    rows, columns = _centred(size[0], x.device)[:, None], _centred(size[1], x.device)
    y_unit, x_unit = (2 / (side * (a * d - b * c)) for side in x.shape[2:])  # grid_sample spans -1 to 1
    grid = torch.stack([d * x_unit * columns - b * x_unit * rows, a * y_unit * rows - c * y_unit * columns], dim=3)
    return F.grid_sample(x, grid, align_corners=False)


def centre(x: Tensor, canvas: tuple[int, int]) -> Tensor:
    rows, columns = canvas[0] - x.shape[2], canvas[1] - x.shape[3]
    return F.pad(x, (columns // 2, columns - columns // 2, rows // 2, rows - rows // 2)) if rows or columns else x
