"""Placing an image in a net's input field."""

import torch.nn.functional as F
from torch import Tensor, nn


class CentreInField(nn.Module):
    """Pad with zeros to (height, width), with the image in the middle."""

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.height, self.width = height, width

    def forward(self, x: Tensor) -> Tensor:
        rows, columns = self.height - x.shape[-2], self.width - x.shape[-1]
        if rows < 0 or columns < 0:
            raise ValueError(f"a {x.shape[-2]}x{x.shape[-1]} image does not fit the {self.height}x{self.width} field")
        return F.pad(x, (columns // 2, columns - columns // 2, rows // 2, rows - rows // 2))

    def extra_repr(self) -> str:
        return f"{self.height}x{self.width}"
