from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from datamodules import ImageFolder


def write(folder, count, shade):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number in range(count):
        Image.new("RGB", (5 + number % 3, 9), (shade, number, 0)).save(Path(folder, f"{number}.png"))


def content(data, split):
    images, labels = data.split(split)
    return [(int(label), *image[0, 0, :2].tolist()) for image, label in zip(images, labels, strict=True)]


def test_class_folders_are_split_in_proportion_and_left_untouched():
    write("mine/car", 40, 10)
    write("mine/train", 20, 20)  # a class, since it holds the images itself
    before, data = sorted(Path("mine").rglob("*")), ImageFolder(root="mine", image_size=(4, 6))
    train, test = content(data, "train"), content(data, "test")
    assert data.classes == ["car", "train"] and data.image_shape == (3, 4, 6)
    assert np.bincount([row[0] for row in test]).tolist() == [6, 3] and len({*train, *test}) == len(train + test) == 60
    assert all(shade == 10 + 10 * label for label, shade, _ in train + test)
    assert sorted(Path("mine").rglob("*")) == before and not data.is_partial(["train", "test"])


def test_given_splits_are_kept_and_a_missing_class_shifts_no_label():
    for name, shade in ("a", 1), ("b", 2), ("e\u0301", 3):
        write(f"mine/Train/{name}", 4, shade)
    write("mine/valid/b", 2, 2)
    write("mine/test/\u00e9", 3, 3)
    data = ImageFolder(root="mine")
    assert {row[:2] for row in content(data, "test")} == {(2, 3)}
    assert [len(data.positions(part)) for part in ("train", "val", "test")] == [12, 2, 3]
    assert next(iter(data.batches("val"))).labels.tolist() == [1, 1]


def test_the_cache_serves_until_a_file_changes(monkeypatch):
    write("mine/a", 8, 1)
    write("mine/b", 8, 2)
    first = content(ImageFolder(root="mine"), "train")
    with monkeypatch.context() as patch:
        patch.setattr(Image, "open", None)
        assert content(ImageFolder(root="mine"), "train") == first
    write("mine/b", 8, 7)
    assert {row[1] for row in content(ImageFolder(root="mine"), "train")} == {1, 7}
    assert len(list(Path("cache").rglob("train-images.npy"))) == 1


@pytest.mark.parametrize(
    "folders, cause",
    [([], "no folder"), (["a"], "has 1 to train on"), (["a", "b", "."], "not in a class folder"),
     (["train/a", "train/b", "test/c"], "training lacks: c"), (["train/a", "train/b", "extra/a"], "also in extra")],
)  # fmt: skip
def test_a_wrong_layout_is_explained(folders, cause):
    for folder in folders:
        write(f"mine/{folder}", 8, 0)
    with pytest.raises(ValueError, match=cause):
        ImageFolder(root="mine").split("test")
