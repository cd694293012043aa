"""The base of the data sets that torchvision downloads and reads."""

from pathlib import Path

from datamodules import prepared
from datamodules.base import ImageDataModule
from datamodules.download import MIRROR_VARIABLE, fetch
from datamodules.prepared import DataError

OfficialFile = tuple[Path, str, list[str]]  # where torchvision keeps it, its md5, and its addresses


class OfficialDataModule(ImageDataModule):
    def official_files(self) -> dict[str, list[OfficialFile]]:
        """By split."""
        raise NotImplementedError

    def fetch(self, split: str, scratch: Path) -> list[Path]:
        """The split's verified files."""
        files = self.official_files()
        try:
            return [fetch(*file, scratch) for file in files[split]]
        except DataError as error:
            splits = [s for s in (*self.training_splits, "test") if not prepared.paths(self.folder, s)[1].exists()]
            needed = {path: urls[0] for name in {*splits, split} for path, _, urls in files[name]}
            listing = "".join(f"\n  {path}  from {url}" for path, url in sorted(needed.items()))
            raise DataError(
                f"{error}\nPut these files in place:{listing}\nOr copy {self.folder} from a machine where "
                f"`python -m app prepare {self.name}` has run, or set {MIRROR_VARIABLE} to a server that has them."
            ) from None
