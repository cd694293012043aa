"""The LightningDataModules. Each is imported on first use, since Lightning takes seconds to load."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from datamodules.base import ImageDataModule
    from datamodules.cifar import CIFAR10, CIFAR100
    from datamodules.digits import Digits
    from datamodules.folder import ImageFolder
    from datamodules.mnist import MNIST
    from datamodules.svhn import SVHN

__all__ = ["CIFAR10", "CIFAR100", "MNIST", "SVHN", "Digits", "ImageDataModule", "ImageFolder"]
_FILES = dict(zip(__all__, ["cifar", "cifar", "mnist", "svhn", "digits", "base", "folder"], strict=True))


def __getattr__(name: str) -> Any:
    if name not in _FILES:
        raise AttributeError(f"module 'datamodules' has no attribute {name!r}")
    return getattr(importlib.import_module(f"datamodules.{_FILES[name]}"), name)
