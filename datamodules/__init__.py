"""The LightningDataModules."""

from datamodules.base import ImageDataModule
from datamodules.cifar import CIFAR10, CIFAR100
from datamodules.digits import Digits
from datamodules.mnist import MNIST
from datamodules.svhn import SVHN

__all__ = ["CIFAR10", "CIFAR100", "MNIST", "SVHN", "Digits", "ImageDataModule"]
