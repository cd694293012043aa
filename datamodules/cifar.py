"""CIFAR-10 and CIFAR-100 (Krizhevsky, Nair and Hinton)."""

from pathlib import Path
from typing import ClassVar

import numpy as np
from torchvision import datasets
from torchvision.datasets.utils import extract_archive

from datamodules.official import OfficialDataModule, OfficialFile
from datamodules.prepared import Split


class _CIFAR(OfficialDataModule):
    source: ClassVar[type[datasets.CIFAR10]]
    stored_shape = (32, 32, 3)
    official_sizes = {"train": 50_000, "test": 10_000}

    def official_files(self) -> dict[str, list[OfficialFile]]:
        archive = [(self.root / self.source.filename, self.source.tgz_md5, [self.source.url])]
        return {"train": archive, "test": archive}

    def read(self, split: str, scratch: Path) -> Split:
        try:  # torchvision checks each file's md5 before it unpickles
            data = self.source(self.root, train=split == "train")
        except RuntimeError:
            extract_archive(self.fetch(split, scratch)[0], scratch)
            data = self.source(scratch, train=split == "train")
        return Split(data.data, np.array(data.targets, dtype=np.int64))


class CIFAR10(_CIFAR):
    """Ten kinds of object, 32x32 and in colour."""

    name = "cifar10"
    source = datasets.CIFAR10
    classes = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")


class CIFAR100(_CIFAR):
    """A hundred kinds of object, 32x32 and in colour."""

    name = "cifar100"
    source = datasets.CIFAR100
    classes = tuple(
        """apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge bus butterfly camel can
        castle caterpillar cattle chair chimpanzee clock cloud cockroach couch crab crocodile cup dinosaur dolphin
        elephant flatfish forest fox girl hamster house kangaroo keyboard lamp lawn_mower leopard lion lizard lobster
        man maple_tree motorcycle mountain mouse mushroom oak_tree orange orchid otter palm_tree pear pickup_truck
        pine_tree plain plate poppy porcupine possum rabbit raccoon ray road rocket rose sea seal shark shrew skunk
        skyscraper snail snake spider squirrel streetcar sunflower sweet_pepper table tank telephone television tiger
        tractor train trout tulip turtle wardrobe whale willow_tree wolf woman worm""".split()
    )
