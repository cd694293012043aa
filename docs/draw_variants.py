"""Draws docs/fmp-variants.png: `python docs/draw_variants.py`. The photograph is Matplotlib's public-domain sample."""

from pathlib import Path

import torch
from matplotlib import cbook
from matplotlib.figure import Figure
from PIL import Image
from torchvision.transforms.functional import pil_to_tensor

from modules.layers import FractionalMaxPool2d

torch.manual_seed(0)
photograph = Image.open(cbook.get_sample_data("grace_hopper.jpg")).crop((0, 0, 512, 512)).resize((256, 256))
pictures = {"input, 256x256": pil_to_tensor(photograph) / 255}
for sequence in "pseudorandom", "random":
    for windows in "disjoint", "overlapping":
        pool = FractionalMaxPool2d(2**0.5, sequence=sequence, windows=windows)  # type: ignore[arg-type]
        pictures[f"{sequence}, {windows}"] = pool(pool(pool(pool(pictures["input, 256x256"]))))

figure = Figure(figsize=(11, 2.45), layout="constrained")
for axes, (title, picture) in zip(figure.subplots(1, 5), pictures.items(), strict=True):
    axes.imshow(picture.permute(1, 2, 0), interpolation="nearest")
    axes.set_title(title, fontsize=10)
    axes.set_axis_off()
figure.savefig(Path(__file__).with_name("fmp-variants.png"), dpi=90)
