"""The checkpoint format: writing it whole, and reading it without running any of its code."""

import hashlib
import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from jsonargparse import _common, set_parsing_settings
from lightning.pytorch.plugins.io import TorchCheckpointIO

from app.errors import UserError
from datamodules import ImageDataModule, ImageFolder
from datamodules.files import atomic_write
from modules.classifier import Classifier

FORMAT_VERSION = 1
STORED_SECTIONS = ("seed_everything", "name", "model", "data", "published")
TRUSTED_MODULES = ["app.sections", "modules", "datamodules", "torch.optim", "lightning.pytorch.cli.ReduceLROnPlateau"]
REQUIRED_KEYS = {"config": dict, "state_dict": dict, "data": dict, "classes": list, "image_shape": list}

Checkpoint = dict[str, Any]


def describe(settings: dict[str, Any], experiment: str, model: Classifier, data: ImageDataModule) -> Checkpoint:
    """What this application adds to Lightning's checkpoint. `experiment` is the same for a run's other seeds."""
    return {
        "format_version": FORMAT_VERSION,
        "experiment": experiment,
        "config": {section: settings[section] for section in STORED_SECTIONS},
        "image_shape": list(data.image_shape),
        "classes": list(data.classes),
        "parameters": model.parameter_count,
        "data": {
            "name": data.name,
            "state": data.state_dict(),
            "fingerprint": data.training_fingerprint,
            "partial": data.is_partial(data.training_splits),
            "sizes": {part: len(data.positions(part)) for part in ("train", "val")},  # type: ignore[arg-type]
            "trained_on_val": data.train_on_all,
        },
    }


def read(path: Path) -> Checkpoint:
    if not path.is_file():
        raise UserError(f"there is no checkpoint file {path}. A run keeps them in RUN/checkpoints/.")
    try:
        with zipfile.ZipFile(path) as archive:  # torch does not verify the archive's checksums
            if damaged := archive.testzip():
                raise zipfile.BadZipFile(f"the checksum of {damaged} does not match")
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except PermissionError:
        raise
    except Exception as error:  # zip, pickle and torch each have their own kinds
        cause = "it holds Python objects" if "Weights only load failed" in str(error) else error
        raise UserError(f"{path} is damaged, or is not a checkpoint of this application: {cause}") from error
    version = checkpoint.get("format_version") if isinstance(checkpoint, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise UserError(f"{path} has format version {version}, and this release reads {FORMAT_VERSION}: upgrade it")
    if version is None or not all(isinstance(checkpoint.get(key), kind) for key, kind in REQUIRED_KEYS.items()):
        raise UserError(f"{path} was not written by `python -m app fit`")
    return dict(checkpoint)


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def stored_settings(checkpoint: Checkpoint) -> str:
    """The checkpoint's sections as JSON. Its data folder is kept only where that data set is already prepared."""
    try:
        sections = json.loads(json.dumps({section: checkpoint["config"][section] for section in STORED_SECTIONS}))
        data = sections["data"]["init_args"]
        name = checkpoint["data"]["name"]
        if not (Path(data["root"]) if name == ImageFolder.name else Path(data["root"], "prepared", name)).is_dir():
            del data["root"]
    except PermissionError:
        del data["root"]
    except (KeyError, TypeError) as error:
        raise UserError(f"the checkpoint's config is damaged: {error!r}") from error
    return json.dumps(sections, ensure_ascii=False)


@contextmanager
def imports_limited(allowed: str, source: str) -> Iterator[None]:
    """Let the parser import only trusted modules and those in `allowed`, which commas separate."""
    with patch.dict(_common.parsing_settings):  # jsonargparse has no public way to lift a limit again
        names = [name.strip() for name in allowed.split(",") if name.strip()]
        set_parsing_settings(import_path_denylist=["*"], import_path_allowlist=TRUSTED_MODULES + names)
        try:
            yield
        except Exception as error:
            if denied := re.search(r"Importing '([\w.]+)\.\w+' is not allowed", str(error)):
                raise UserError(
                    f"{source} names code in {denied[1]}, outside this project. "
                    f"If you trust that module, add --allow_import {denied[1]}"
                ) from error
            raise UserError(f"cannot use the config in {source}: {error}") from error


def restore(checkpoint: Checkpoint, model: Classifier, data: ImageDataModule) -> None:
    """Load the weights and the fitted preprocessing, if they belong with this net and data."""
    if checkpoint["data"]["name"] != data.name or checkpoint["classes"] != list(data.classes):
        raise UserError(
            f"the checkpoint is for {checkpoint['data']['name']} ({len(checkpoint['classes'])} classes), "
            f"not {data.name} ({data.num_classes} classes)"
        )
    if checkpoint["image_shape"] != list(data.image_shape):
        raise UserError(
            f"the checkpoint takes images of shape {checkpoint['image_shape']}, not {list(data.image_shape)}"
        )
    try:
        model.load_state_dict(checkpoint["state_dict"])
        data.load_state_dict(checkpoint["data"]["state"])
    except RuntimeError as error:
        first = str(error).splitlines()[1:2] or [str(error)]
        raise UserError(f"the checkpoint does not fit these settings: {first[0].strip()}") from error


def require_unseen_validation(checkpoint: Checkpoint, data: ImageDataModule) -> None:
    if checkpoint["data"]["trained_on_val"]:
        raise UserError("this checkpoint's second stage trained on the validation images: use best.ckpt, or `test`")
    if checkpoint["data"]["fingerprint"] != data.training_fingerprint:
        raise UserError(
            "the training data or its validation split differs from the checkpoint's, "
            "which may have trained on these images"
        )


def require_unseen_test(checkpoint: Checkpoint, data: ImageDataModule) -> None:
    if not isinstance(data, ImageFolder) or "test" in data.layout:  # the test images are stored apart
        return
    if data.test_size == 1 and checkpoint["config"]["data"]["init_args"]["root"] == str(data.root):
        raise UserError(f"the checkpoint was trained on {data.root}, so not all its images can be test images")
    if data.test_size < 1 and checkpoint["data"]["fingerprint"] != data.training_fingerprint:
        raise UserError(
            f"{data.root} has no test folder, and is not as it was in training, so the test split drawn from it may "
            "hold training images. If all its images are new to the checkpoint, add --data.test_size 1"
        )


class WholeFileIO(TorchCheckpointIO):
    """Lightning's own writer overwrites in place across file systems, and is silent when it fails."""

    def save_checkpoint(self, checkpoint: Checkpoint, path: Any, storage_options: Any = None) -> None:
        try:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(Path(path)) as file:
                torch.save(checkpoint, file)
        except (OSError, RuntimeError) as error:  # torch wraps a failed write in a RuntimeError
            cause = error.__context__ if isinstance(error.__context__, OSError) else error
            raise OSError(f"cannot write {path}: {cause}. Any earlier checkpoint is whole.") from error

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> Checkpoint:
        return read(Path(path))
