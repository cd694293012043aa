"""MNIST (LeCun, Cortes and Burges)."""

from pathlib import Path

from torchvision import datasets
from torchvision.datasets.mnist import read_image_file, read_label_file
from torchvision.datasets.utils import check_integrity, extract_archive

from datamodules.official import OfficialDataModule, OfficialFile
from datamodules.prepared import Split

# torchvision has checksums for the archives alone, and some folders hold only what came out of them.
UNPACKED_MD5 = {
    "t10k-images-idx3-ubyte": "2646ac647ad5339dbf082846283269ea",
    "t10k-labels-idx1-ubyte": "27ae3e4e09519cfbb04c329615203637",
    "train-images-idx3-ubyte": "6bbc9ace898e44ae57da46a324031adb",
    "train-labels-idx1-ubyte": "a25bea736e30d166cdddb491f175f624",
}


class MNIST(OfficialDataModule):
    """Handwritten digits, 28x28 and grey."""

    name = "mnist"
    classes = tuple("0123456789")
    stored_shape = (28, 28, 1)
    official_sizes = {"train": 60_000, "test": 10_000}

    def official_files(self) -> dict[str, list[OfficialFile]]:
        files = [
            (self.root / "MNIST" / "raw" / name, md5, [mirror + name for mirror in datasets.MNIST.mirrors])
            for name, md5 in datasets.MNIST.resources
        ]
        return {"train": files[:2], "test": files[2:]}

    def read(self, split: str, scratch: Path) -> Split:
        images, labels = (archive.with_suffix("") for archive, _, _ in self.official_files()[split])
        if not all(check_integrity(path, UNPACKED_MD5[path.name]) for path in (images, labels)):
            for archive in self.fetch(split, scratch):
                extract_archive(archive, scratch)
            images, labels = scratch / images.name, scratch / labels.name
        return Split(read_image_file(str(images)).numpy()[..., None], read_label_file(str(labels)).numpy())
