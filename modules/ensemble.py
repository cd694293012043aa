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
    by_pass: Tensor  # (passes, N): each pass's own answer, on the unaltered image; -1 if it was not run


class _Tally(NamedTuple):
    """The members so far. Each field is (N, classes)."""

    combined: Tensor  # log-probabilities
    total: Tensor  # the logarithm of the probabilities' sum, or of their product
    votes: Tensor  # counted and read only when the average is `vote`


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


def _shifted(images: Tensor, step: int) -> Tensor:
    """Moved down and right. The gap is filled by reflection, since a blank edge undoes the view's gain."""
    first, (height, width) = abs(step) - step, images.shape[2:]
    return F.pad(images, [abs(step)] * 4, mode="reflect")[..., first : first + height, first : first + width]


@dataclass(frozen=True)
class Ensemble:
    passes: int
    seed: int = 0
    average: Average = "mean"
    flip: bool = False
    shift: int = 0
    margin: float | None = None  # an image is settled once its answer's probability leads by this much

    def views(self, images: Tensor) -> Iterator[Tensor]:
        """The image itself first, then its two diagonal shifts; and the mirror of each."""
        for step in (0, self.shift, -self.shift) if self.shift else (0,):
            view = _shifted(images, step) if step else images
            yield view
            if self.flip:
                yield view.flip(-1)

    def _member(self, net: nn.Module, view: Tensor, index: int) -> Tensor:
        """(N, classes) log-probabilities of one view in one pass."""
        seed_global_generators(derive_seed(self.seed, index), view.device)  # for other libraries' random layers
        with shared_draws(net, self.seed, index), _in_float32(view.device.type):
            return net(view).float().log_softmax(dim=1)  # type: ignore[no-any-return]

    def _added(self, tally: _Tally | None, member: Tensor, count: int) -> _Tally:
        """The tally of `count` members."""
        votes = F.one_hot(member.argmax(dim=1), member.shape[1]) if self.average == "vote" else member
        if tally is None:
            return _Tally(member, member, votes)
        if self.average == "geometric":
            total = tally.total + member
            return _Tally((total / count).log_softmax(dim=1), total, votes)
        total = torch.logaddexp(tally.total, member)
        return _Tally(total - math.log(count), total, tally.votes + votes)

    def _answers(self, tally: _Tally) -> Tensor:
        if self.average != "vote":
            return tally.combined.argmax(dim=1)
        outvoted = tally.votes < tally.votes.amax(dim=1, keepdim=True)
        return tally.combined.masked_fill(outvoted, -math.inf).argmax(dim=1)  # the mean probability breaks ties

    def _in_doubt(self, net: nn.Module, view: Tensor, index: int, tally: _Tally, count: int) -> tuple[_Tally, Tensor]:
        """Add a member for the images that are not settled, and give its own answers too."""
        best, second = tally.combined.topk(2).values.exp().unbind(dim=1)
        doubtful = best - second < (self.margin or 0)
        if torch.compiler.is_exporting():  # a graph has fixed shapes, so it computes all and keeps the same ones
            member = self._member(net, view, index)
        elif doubtful.any():
            member = tally.combined.index_put((doubtful,), self._member(net, view[doubtful], index))
        else:
            return tally, torch.full_like(doubtful, -1, dtype=torch.int64)
        parts = zip(self._added(tally, member, count), tally, strict=True)
        tally = _Tally(*(torch.where(doubtful[:, None], new, old) for new, old in parts))
        return tally, torch.where(doubtful, member.argmax(dim=1), -1)

    def __call__(self, net: nn.Module, images: Tensor) -> Prediction:
        views, tally, count = list(self.views(images)), None, 0
        by_size, by_pass = [], []
        for index in range(self.passes):
            for view in views:
                count += 1
                if tally is None or self.margin is None:
                    member = self._member(net, view, index)
                    tally, own = self._added(tally, member, count), member.argmax(dim=1)
                else:
                    tally, own = self._in_doubt(net, view, index, tally, count)
                by_pass += [own] * (view is views[0])
            assert tally is not None
            by_size.append(self._answers(tally))
        return Prediction(tally.combined, torch.stack(by_size), torch.stack(by_pass))  # type: ignore[union-attr]
