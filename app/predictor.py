"""A checkpoint as a classifier of image files. It needs no training data."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from app import checkpoints
from app.cli import Experiment
from app.errors import UserError
from datamodules.decoding import decode_all, find_images
from modules.ensemble import Prediction

Name = str | os.PathLike[str]


class Answer(NamedTuple):
    path: str
    label: str
    probability: float
    disagreement: float  # the share of the ensemble's passes whose own answer is another class
    top: list[tuple[str, float]]  # labels and probabilities, from the answer down


def list_images(inputs: Iterable[Name]) -> list[str]:
    """Files in the order given, with each folder's images in order of name."""
    files: list[str] = []
    for path in (Path(name).expanduser() for name in inputs):
        found = list(find_images(path)) if path.is_dir() else [str(path)]
        if not found or not path.exists():
            raise UserError(f"{path} holds no images" if path.exists() else f"there is no file or folder {path}")
        files += found
    return files


class Predictor:
    """Uses the decoding, preprocessing and ensemble of `test`.

    Args:
        ckpt_path: A checkpoint of `fit`.
        passes: The ensemble's size. The default is the checkpoint's.
        device: The default is a CUDA device if there is one.
        allow_import: Modules of yours that the checkpoint may name, separated by commas.
    """

    def __init__(
        self, ckpt_path: Name, passes: int | None = None, device: str | None = None, allow_import: str = ""
    ) -> None:
        flags = [f"--ckpt_path={os.fspath(ckpt_path)}"] + [f"--allow_import={allow_import}"] * bool(allow_import)
        with torch.random.fork_rng([]):
            experiment = Experiment("predict", flags + [f"--model.test_passes={passes}"] * (passes is not None))
        assert experiment.checkpoint is not None
        self.model, self.data = experiment.model, experiment.datamodule
        checkpoints.restore(experiment.checkpoint, self.model, self.data)
        try:
            self.model.eval().to(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        except (RuntimeError, AssertionError) as error:
            raise UserError(f"cannot use the device {device}: {str(error).splitlines()[0]}") from error
        self.data.preprocess.to(self.model.device)
        self.classes, self.ensemble = list(self.data.classes), self.model.ensemble(self.model.test_passes)

    @torch.no_grad()
    def on_pixels(self, pixels: np.ndarray) -> Prediction:
        """For uint8 images (N, H, W, C) of the size `data.stored_shape`."""
        device = self.model.device
        raw = torch.tensor(pixels, device=device).permute(0, 3, 1, 2).contiguous()
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            prediction = self.ensemble(self.model.net, self.data.transform(raw))
        if prediction.log_probabilities.isnan().any():
            raise FloatingPointError("the net's outputs are not finite")
        return prediction

    def stream(self, files: list[str], top_k: int = 3) -> Iterator[Answer]:
        """Every file is decoded before the first answer, so that a bad one is found early."""
        if top_k < 1:
            raise UserError(f"top_k must be at least 1, not {top_k}")
        size = self.data.eval_batch_size
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            pixels = decode_all(files, self.data.stored_shape, Path(scratch))
            for first in range(0, len(files), size):
                log_p, by_size, by_pass = self.on_pixels(pixels[first : first + size])
                ranked = log_p.scatter(1, by_size[-1, :, None], torch.inf).topk(min(top_k, len(self.classes))).indices
                ran = by_pass >= 0
                doubt = ((ran & (by_pass != by_size[-1])).sum(dim=0).double() / ran.sum(dim=0)).tolist()
                rows = zip(ranked.tolist(), log_p.gather(1, ranked).exp().tolist(), doubt, strict=True)
                for path, (labels, chances, others) in zip(files[first : first + size], rows, strict=True):
                    top = [(self.classes[label], chance) for label, chance in zip(labels, chances, strict=True)]
                    yield Answer(path, *top[0], others, top)

    def predict(self, inputs: Name | Iterable[Name], top_k: int = 3) -> list[Answer]:
        """One answer for each image in these files and folders."""
        files = list_images([inputs] if isinstance(inputs, str | os.PathLike) else inputs)
        return list(self.stream(files, top_k)) if files else []
