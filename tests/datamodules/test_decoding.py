from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from datamodules import decoding
from datamodules.decoding import decode, decode_all, find_images

RAMP = np.arange(0, 240, 5, dtype=np.uint8).reshape(6, 8)
COLOUR = np.stack([RAMP, RAMP[::-1], RAMP // 2], axis=2)


@pytest.mark.parametrize(
    "name, mode, slack",
    [("a.PNG", "RGB", 0), ("a.bmp", "RGB", 0), ("a.tif", "CMYK", 0), ("a.webp", "RGB", 0), ("a.png", "RGBA", 0),
     ("a.png", "P", 0), ("a.JPG", "RGB", 4), ("a.jpeg", "CMYK", 4)],
)  # fmt: skip
def test_formats_and_modes_give_the_same_pixels(name, mode, slack):
    image = Image.fromarray(COLOUR).convert(mode, palette=Image.Palette.ADAPTIVE)
    image.save(name, **({} if "tif" in name else {"lossless": True, "quality": 100, "subsampling": 0}))
    np.testing.assert_allclose(decode(name, (6, 8, 3)).astype(int), COLOUR, atol=slack)


@pytest.mark.parametrize("name, values", [("a.png", RAMP * np.uint16(257)), ("a.tiff", RAMP / np.float32(255))])
def test_deep_images_are_scaled(name, values):
    Image.fromarray(values).save(name)
    assert np.array_equal(decode(name, (6, 8, 3)), RAMP[..., None].repeat(3, axis=2))


def test_exif_rotation_and_transparency():
    exif = Image.Exif()
    exif[0x0112] = 6  # show it turned clockwise
    Image.fromarray(np.rot90(RAMP)).save("turned.png", exif=exif)
    assert np.array_equal(decode("turned.png", (6, 8, 1))[..., 0], RAMP)
    Image.fromarray(np.stack([0 * RAMP, RAMP], axis=2)).save("ink.png")
    assert np.array_equal(decode("ink.png", (6, 8, 1))[..., 0], 255 - RAMP)


def test_one_message_names_every_unreadable_file(monkeypatch):
    monkeypatch.setattr(decoding, "MAX_PIXELS", 100)
    Image.fromarray(COLOUR).save("good.png")
    Image.new("L", (11, 10)).save("large.png")
    Path("cut.png").write_bytes(Path("good.png").read_bytes()[:50])
    Path("text.jpg").write_text("no")
    with pytest.raises(ValueError, match=r"(?s)3 of 4.*cut.png.*large.png: it has over 100 pixels.*text.jpg"):
        decode_all(list(find_images(Path())), (6, 8, 3), Path())


def test_litter_and_loops_are_passed_over():
    for name in "b/é x.PNG", "a.jpg", ".DS_Store", "b/._x.png", "Thumbs.db", ".ipynb_checkpoints/c.png", "b/notes.txt":
        Path("root", name).parent.mkdir(parents=True, exist_ok=True)
        Path("root", name).touch()
    Path("root/b/loop").symlink_to("..")
    assert list(find_images(Path("root"))) == ["root/a.jpg", "root/b/é x.PNG"]
