"""Holds a set of images as uint8 and gathers batches from it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from datamodules.prepared import Split

RESIDENT_BYTES = 2**30  # the limit for main memory, where each rank would hold a copy


class Pixels:
    """Splits joined end to end: on `device` where they fit, and otherwise read from their memory maps."""

    def __init__(self, splits: Sequence[Split], device: torch.device) -> None:
        self.device, self.parts = device, [split.images for split in splits]
        self.labels = torch.from_numpy(np.concatenate([split.labels for split in splits])).to(device)
        limit = torch.cuda.mem_get_info(device)[0] // 4 if device.type == "cuda" else RESIDENT_BYTES
        self.resident: Tensor | None = None
        if sum(part.nbytes for part in self.parts) <= limit:
            self.resident = torch.from_numpy(np.concatenate(self.parts)).to(device).permute(0, 3, 1, 2).contiguous()

    def images(self, positions: Tensor) -> Tensor:
        """(N, C, H, W) uint8."""
        if self.resident is not None:
            return self.resident.index_select(0, positions)
        wanted = positions.cpu().numpy()
        batch = np.empty((len(wanted), *self.parts[0].shape[1:]), np.uint8)
        for part in self.parts:
            here = (wanted >= 0) & (wanted < len(part))
            batch[here] = part[wanted[here]]
            wanted = wanted - len(part)
        return torch.from_numpy(batch).to(self.device).permute(0, 3, 1, 2).contiguous()
