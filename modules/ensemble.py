"""Several random passes of one net, combined into one answer."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from modules.layers import FractionalMaxPool2d, shared_draws
from modules.layers.draws import derive_seed, seed_global_generators

Average = Literal["mean", "geometric", "vote"]
MAX_PASSES = 10_000


class Prediction(NamedTuple):
    log_probabilities: Tensor  # (N, classes), float32
    by_size: Tensor  # (passes, N): the answer of the first 1, 2, ... passes together
    by_pass: Tensor  # (passes, N): each pass's own answer, on the unaltered image


def is_random(net: nn.Module, images: Tensor) -> bool:
    """Whether `net`, in its present mode, draws random numbers."""
    if any(isinstance(layer, FractionalMaxPool2d) for layer in net.modules()):
        return True

    def state() -> Tensor:
        device = [] if images.is_cpu else [torch.get_device_module(images.device).get_rng_state()]
        return torch.cat([torch.get_rng_state(), *device])

    before = state()
    with torch.no_grad():
        net(images)
    return not torch.equal(before, state())


@contextmanager
def _in_float32(device: str) -> Iterator[None]:
    """Without autocast, and without cuDNN's rounding of a convolution's inputs to 10 bits."""
    before, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        with torch.autocast(device, enabled=False) if torch.is_autocast_enabled(device) else nullcontext():
            yield
    finally:
        torch.backends.cudnn.allow_tf32 = before


@dataclass(frozen=True)
class Ensemble:
    passes: int
    seed: int = 0
    average: Average = "mean"
    flip: bool = False
    shift: int = 0

    def views(self, images: Tensor) -> Iterator[Tensor]:
        """The image itself first, then its two diagonal shifts; and the mirror of each."""
        for step in (0, self.shift, -self.shift) if self.shift else (0,):
            view = F.pad(images, (step, -step, step, -step)) if step else images
            yield view
            if self.flip:
                yield view.flip(-1)

    def _members(self, net: nn.Module, views: list[Tensor], index: int) -> Tensor:
        """(views, N, classes) log-probabilities of one pass."""
        seed_global_generators(derive_seed(self.seed, index), views[0].device)  # for other libraries' random layers
        with shared_draws(net, self.seed, index), _in_float32(views[0].device.type):
            return torch.stack([net(view) for view in views]).float().log_softmax(dim=2)

    def __call__(self, net: nn.Module, images: Tensor) -> Prediction:
        views = list(self.views(images))
        log_sum = images.new_full((), -math.inf, dtype=torch.float32)
        sum_of_logs = votes = torch.zeros_like(log_sum)
        by_size, by_pass = [], []
        for index in range(self.passes):
            members, count = self._members(net, views, index), (index + 1) * len(views)
            if self.average == "geometric":
                sum_of_logs = sum_of_logs + members.sum(dim=0)
                score = combined = (sum_of_logs / count).log_softmax(dim=1)
            else:
                log_sum = torch.logaddexp(log_sum, members.logsumexp(dim=0))
                score = combined = log_sum - math.log(count)
            if self.average == "vote":  # the mean probability breaks ties
                votes = votes + F.one_hot(members.argmax(dim=2), members.shape[2]).sum(dim=0)
                score = combined.masked_fill(votes < votes.amax(dim=1, keepdim=True), -math.inf)
            by_size.append(score.argmax(dim=1))
            by_pass.append(members[0].argmax(dim=1))
        return Prediction(combined, torch.stack(by_size), torch.stack(by_pass))
