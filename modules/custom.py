"""A user's own `nn.Module`, with the same training and testing as the papers' nets."""

from typing import Any

import torch
from torch import nn

from modules.classifier import Classifier, shrunk


class CustomNet(Classifier):
    """Your own net.

    Args:
        net: A module from images (N, C, H, W) to logits (N, classes).
    """

    takes_any_size = True  # which `_probe` checks

    def __init__(self, net: nn.Module, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.net = net
        images = torch.zeros(2, *self.image_shape)
        self._probe(images, "")
        for scale in sorted({*self.train_scales} - {1}):
            self._probe(shrunk(images, scale), ", which train_scales asks for")
        net.train()

    @torch.no_grad()
    def _probe(self, images: torch.Tensor, reason: str) -> None:
        """This also gives lazy layers their shapes."""
        name, batch = type(self.net).__name__, f"a batch of shape {tuple(images.shape)}{reason}"
        try:
            logits = self.net.eval()(images)
        except RuntimeError as error:
            raise ValueError(f"{name} cannot take {batch}: {error}") from error
        if getattr(logits, "shape", None) != (2, self.num_classes):
            given = tuple(logits.shape) if isinstance(logits, torch.Tensor) else f"a {type(logits).__name__}"
            raise ValueError(f"{name} must give logits of shape {(2, self.num_classes)}, and gave {given} for {batch}")
