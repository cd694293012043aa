"""A user's own `nn.Module`, with the same training and testing as the papers' nets."""

from typing import Any

import torch
from torch import nn

from modules.classifier import Classifier


class CustomNet(Classifier):
    """Your own net.

    Args:
        net: A module from images (N, C, H, W) to logits (N, classes).
    """

    takes_any_size = True  # or else its own error says why not

    def __init__(self, net: nn.Module, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.net = net
        shape, name = (2, *self.image_shape), type(net).__name__
        try:
            with torch.no_grad():  # this also gives lazy layers their shapes
                logits = net.eval()(torch.zeros(shape))
        except RuntimeError as error:
            raise ValueError(f"{name} cannot take a batch of shape {shape}: {error}") from error
        if getattr(logits, "shape", None) != (2, self.num_classes):
            given = tuple(logits.shape) if isinstance(logits, torch.Tensor) else f"a {type(logits).__name__}"
            raise ValueError(f"{name} must map {shape} to logits of shape {(2, self.num_classes)}, and gave {given}")
        net.train()
