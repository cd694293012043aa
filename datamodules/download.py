"""Finding or fetching one official file, verified by its checksum."""

import http.client
import os
import shutil
import socket
from collections.abc import Sequence
from pathlib import Path

from torchvision.datasets.utils import check_integrity, download_url

from datamodules.files import is_writable
from datamodules.prepared import DataError

MIRROR_VARIABLE = "APP_DATA_MIRROR"
TIMEOUT_SECONDS = 10


def fetch(path: Path, md5: str, urls: Sequence[str], scratch: Path) -> Path:
    """The verified file: `path` if it is whole, or else a download, which is kept at `path` where that is writable."""
    if check_integrity(path, md5):
        return path
    if mirror := os.environ.get(MIRROR_VARIABLE):
        urls = [f"{mirror.rstrip('/')}/{path.name}"]
    failures = []
    timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(TIMEOUT_SECONDS)  # torchvision would wait for ever
    try:
        for url in urls:
            try:
                download_url(url, scratch, path.name, md5)
            except (OSError, http.client.HTTPException) as error:
                failures.append(f"{url}: {getattr(error, 'reason', error)}")
            except RuntimeError:
                failures.append(f"{url}: the checksum does not match")
            else:
                return Path(shutil.move(scratch / path.name, path)) if is_writable(path.parent) else scratch / path.name
    finally:
        socket.setdefaulttimeout(timeout)
    state = "is damaged (its checksum does not match)" if path.exists() else "is missing"
    raise DataError(f"{path} {state}, and the download failed ({'; '.join(failures)}).")
