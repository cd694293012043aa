"""Each reader on small files in the official layout, whose checksums stand in for the official ones."""

import gzip
import hashlib
import http.server
import os
import pickle
import shutil
import socket
import struct
import tarfile
import threading
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from torchvision import datasets

from datamodules import CIFAR10, CIFAR100, MNIST, SVHN, Digits, download, mnist, prepared
from datamodules.prepared import DataError


def md5(path):
    return hashlib.md5(Path(path).read_bytes()).hexdigest()


def pixels(shape, seed):
    return np.random.default_rng(seed).integers(0, 256, (12, *shape), dtype=np.uint8)


LABELS = np.arange(12) % 10


def official_mnist(root, patch):
    (raw := root / "MNIST" / "raw").mkdir(parents=True)
    for seed, prefix in enumerate(["train", "t10k"]):
        files = {
            f"{prefix}-images-idx3-ubyte": struct.pack(">4i", 2051, 12, 28, 28) + pixels((28, 28, 1), seed).tobytes(),
            f"{prefix}-labels-idx1-ubyte": struct.pack(">2i", 2049, 12) + LABELS.astype(np.uint8).tobytes(),
        }
        for name, content in files.items():
            (raw / name).write_bytes(content)
            (raw / f"{name}.gz").write_bytes(gzip.compress(content))
            patch.setitem(mnist.UNPACKED_MD5, name, md5(raw / name))
    patch.setattr(datasets.MNIST, "resources", [(name, md5(raw / name)) for name, _ in datasets.MNIST.resources])
    return list(raw.glob("*.gz"))


def official_cifar(source, root, patch):
    (folder := root / source.base_folder).mkdir(parents=True)
    for seed, listing in enumerate(["train_list", "test_list"]):
        name, key = getattr(source, listing)[0][0], "labels" if source is datasets.CIFAR10 else "fine_labels"
        planes = pixels((32, 32, 3), seed).transpose(0, 3, 1, 2).reshape(12, 3072)
        (folder / name).write_bytes(pickle.dumps({"data": planes, key: LABELS.tolist()}))
        patch.setattr(source, listing, [[name, md5(folder / name)]])
    (meta := folder / source.meta["filename"]).write_bytes(pickle.dumps({source.meta["key"]: list("abcdefghij")}))
    patch.setitem(source.meta, "md5", md5(meta))
    with tarfile.open(root / source.filename, "w:gz") as archive:
        archive.add(folder, source.base_folder)
    patch.setattr(source, "tgz_md5", md5(root / source.filename))
    return [root / source.filename]


def official_svhn(root, patch):
    root.mkdir()
    for seed, split in enumerate(["train", "test", "extra"]):
        url, name, _ = datasets.SVHN.split_list[split]
        arrays = {"X": pixels((32, 32, 3), seed).transpose(1, 2, 3, 0), "y": np.where(LABELS, LABELS, 10)[:, None]}
        scipy.io.savemat(root / name, arrays)
        patch.setitem(datasets.SVHN.split_list, split, [url, name, md5(root / name)])
    return list(root.glob("*.mat"))


OFFICIAL = {
    MNIST: official_mnist,
    CIFAR10: lambda *args: official_cifar(datasets.CIFAR10, *args),
    CIFAR100: lambda *args: official_cifar(datasets.CIFAR100, *args),
    SVHN: official_svhn,
}
each_set = pytest.mark.parametrize("kind", OFFICIAL)


def assert_reads(data):
    for seed, split in enumerate(["train", "test"]):
        np.testing.assert_array_equal(data.split(split).images, pixels(data.stored_shape, seed))
        np.testing.assert_array_equal(data.split(split).labels, LABELS)


@pytest.fixture
def mirror(tmp_path):
    (folder := tmp_path / "mirror").mkdir()
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), lambda *a: http.server.SimpleHTTPRequestHandler(*a, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        os.environ.update(APP_DATA_MIRROR=f"http://127.0.0.1:{server.server_port}", no_proxy="127.0.0.1")
        yield folder
        server.shutdown()


@each_set
def test_reads_a_torchvision_folder_and_then_only_the_prepared_form(kind, tmp_path, monkeypatch):
    archives = OFFICIAL[kind](tmp_path / "data", monkeypatch)
    for archive in archives if kind is not SVHN else ():
        archive.unlink()
    assert_reads(kind())
    shutil.copytree("data/prepared", "copy/prepared")
    assert_reads(kind(root="copy"))
    assert kind().is_partial(["train"])


@each_set
def test_downloads_over_a_half_written_file(kind, tmp_path, monkeypatch, mirror):
    for archive in OFFICIAL[kind](tmp_path / "source", monkeypatch):
        shutil.copy(archive, mirror)
    path, checksum, _ = kind().official_files()["train"][0]
    path.parent.mkdir(parents=True)
    path.write_bytes(b"half")
    assert_reads(kind())
    assert md5(path) == checksum


@each_set
def test_a_download_with_the_wrong_checksum_is_never_opened(kind, mirror):
    path = kind().official_files()["train"][0][0]
    (mirror / path.name).write_bytes(b"something else")
    with pytest.raises(DataError, match="checksum does not match"):
        kind().split("train")
    assert not path.exists()


@each_set
def test_offline_names_every_file_and_its_place(kind):
    with pytest.raises(DataError) as error:
        kind().split("train")
    for path, _, urls in kind().official_files()["test"] + kind().official_files()["train"]:
        assert f"{path}  from {urls[0]}" in str(error.value)


def test_a_silent_server_times_out(monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(DataError, match="timed out"):
        os.environ.update(APP_DATA_MIRROR=f"http://127.0.0.1:{server.getsockname()[1]}", no_proxy="127.0.0.1")
        MNIST().split("train")


def test_a_damaged_official_file_is_named(tmp_path, monkeypatch):
    official_svhn(tmp_path / "data", monkeypatch)
    Path("data/train_32x32.mat").write_bytes(b"x")
    with pytest.raises(DataError, match="train_32x32.mat is damaged"):
        SVHN().split("train")


def test_a_read_only_folder_is_read_in_memory(tmp_path, monkeypatch):
    official_mnist(tmp_path / "data", monkeypatch)
    monkeypatch.setattr(prepared, "is_writable", lambda folder: False)
    assert_reads(MNIST())
    assert not Path("data/prepared").exists()


def test_svhn_extra_is_memory_mapped(tmp_path, monkeypatch):
    official_svhn(tmp_path / "data", monkeypatch)
    extra = SVHN(extra=True).split("extra").images
    assert isinstance(extra, np.memmap) and np.array_equal(extra, pixels((32, 32, 3), 2))


def test_the_digits_are_all_of_scikit_learns():
    train, test = Digits().split("train"), Digits().split("test")
    assert len(train.labels) + len(test.labels) == 1797 and train.images.max() == 255
    assert not Digits().is_partial(["train", "test"])


def test_cifar100_has_its_hundred_names_in_label_order():
    assert len(set(CIFAR100.classes)) == 100 and CIFAR100.classes[:2] == ("apple", "aquarium_fish")
