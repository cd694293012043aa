"""Steps from raw values (N, C, H, W), 0 to 255, to a net's input. What a step fits lives in its buffers."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

MAX_ZCA_FEATURES = 64 * 64 * 3


class Step(nn.Module):
    """A preprocessing step."""


class FittedStep(Step):
    """A step with statistics of the training images."""

    def fit(self, batches: Iterable[Tensor]) -> None:
        raise NotImplementedError

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        for name, buffer in self.named_buffers():  # their shapes are known only after fitting
            if prefix + name in state_dict:
                setattr(self, name, torch.empty_like(state_dict[prefix + name], device=buffer.device))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


def fit_steps(steps: nn.Sequential, batches: Callable[[], Iterator[Tensor]]) -> None:
    """Fit each step on the output of those before it."""
    for position, step in enumerate(steps):
        if isinstance(step, FittedStep):
            step.fit(map(steps[:position], batches()))


class Scale(Step):
    """(x - centre) / unit.

    Args:
        centre: The raw value that becomes 0, the background.
        unit: The raw distance that becomes 1.
        background: Pixels within this many levels of `centre` in every channel become exactly 0.
    """

    def __init__(self, centre: float = 0.0, unit: float = 255.0, background: float = 0.0) -> None:
        super().__init__()
        if not unit > 0:
            raise ValueError(f"Scale's unit must be above 0, not {unit}")
        self.centre, self.unit, self.background = centre, unit, background

    def forward(self, x: Tensor) -> Tensor:
        if self.centre:
            x = x - self.centre
        if self.background:
            x = x * (x.abs().amax(dim=1, keepdim=True) > self.background)
        return x / self.unit


class GCN(Step):
    """Global contrast normalisation: centre each image, then divide by sqrt(bias + its squared length).

    Args:
        scale: Multiplies the result. With the other defaults, this is each image's L2 norm.
        bias: Added under the root.
        use_variance: Use the sample variance in place of the squared length.
    """

    def __init__(self, scale: float = 55.0, bias: float = 0.0, use_variance: bool = False) -> None:
        super().__init__()
        if not (scale > 0 and bias >= 0):
            raise ValueError(f"GCN needs a scale above 0 and a bias of at least 0, not {scale} and {bias}")
        self.scale, self.bias, self.use_variance = scale, bias, use_variance

    def forward(self, x: Tensor) -> Tensor:
        x = x - x.mean(dim=(1, 2, 3), keepdim=True)
        spread = x.square().sum(dim=(1, 2, 3), keepdim=True) / (x.shape[1:].numel() - 1 if self.use_variance else 1)
        divisor = (spread + self.bias).sqrt() / self.scale
        return x / torch.where(divisor < 1e-8, 1, divisor)


class Standardise(FittedStep):
    """Give each feature (channel and position) mean 0 and variance 1. A constant feature is only centred.

    Args:
        per_channel: Use one mean and variance for all of a channel's positions.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, per_channel: bool = False) -> None:
        super().__init__()
        self.per_channel = per_channel
        self.register_buffer("mean", torch.empty(0))
        self.register_buffer("std", torch.empty(0))

    def fit(self, batches: Iterable[Tensor]) -> None:
        count, total, squares = 0, torch.zeros((), dtype=torch.float64), torch.zeros((), dtype=torch.float64)
        for x in map(Tensor.double, batches):
            count, total, squares = count + len(x), total + x.sum(dim=0), squares + x.square().sum(dim=0)
        if self.per_channel:
            total, squares = (sums.mean(dim=(1, 2), keepdim=True) for sums in (total, squares))
        mean = total / count
        std = (squares / count - mean.square()).clamp(min=0).sqrt()
        self.mean, self.std = mean.float(), torch.where(std <= 1e-6 * mean.abs(), 1, std).float()

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.std


class ZCA(FittedStep):
    """Whiten with U (Λ + epsilon)^(-1/2) Uᵀ, where U Λ Uᵀ is the training images' covariance.

    Args:
        epsilon: Added to each eigenvalue.
    """

    mean: Tensor
    matrix: Tensor

    def __init__(self, epsilon: float = 0.1) -> None:
        super().__init__()
        if not epsilon > 0:
            raise ValueError(f"ZCA's epsilon must be above 0, not {epsilon}")
        self.epsilon = epsilon
        self.register_buffer("mean", torch.empty(0))
        self.register_buffer("matrix", torch.empty(0))

    def fit(self, batches: Iterable[Tensor]) -> None:
        count = 0
        for batch in batches:
            x = batch.flatten(1).numpy()
            if not count:
                features = x.shape[1]
                if features > MAX_ZCA_FEATURES:
                    raise ValueError(
                        f"ZCA takes up to {MAX_ZCA_FEATURES} values an image, not {features}: lower image_size"
                    )
                origin, total, products = x.mean(axis=0), np.zeros(features), np.zeros((features, features))
            x = x - origin  # nearly centred, so float32 products lose nothing to the mean
            count += len(x)
            total += x.sum(axis=0, dtype=np.float64)
            products += x.T @ x  # NumPy computes only one triangle of this
        offset = total / count
        values, vectors = np.linalg.eigh(products / count - np.outer(offset, offset))
        half = vectors * (values.clip(min=0) + self.epsilon) ** -0.25
        self.mean, self.matrix = torch.from_numpy(origin + offset).float(), torch.from_numpy(half @ half.T).float()

    def forward(self, x: Tensor) -> Tensor:
        return ((x.flatten(1) - self.mean) @ self.matrix).view(x.shape)


class LCN(Step):
    """LeCun's local contrast normalisation of each channel, as pylearn2 computes it.

    With K a Gaussian of sum 1 and d = sqrt(K∗x²), the result is (x - K∗x) / max(d, the image's mean d, threshold).

    Args:
        kernel: The Gaussian's side, an odd number.
        sigma: Its standard deviation.
        threshold: The smallest divisor.
    """

    def __init__(self, kernel: int = 7, sigma: float = 2.0, threshold: float = 1e-4) -> None:
        super().__init__()
        if kernel < 1 or kernel % 2 == 0 or not (sigma > 0 and threshold > 0):
            raise ValueError("LCN needs an odd kernel, and a sigma and a threshold above 0")
        self.kernel, self.sigma, self.threshold = kernel, sigma, threshold

    def _blur(self, x: Tensor) -> Tensor:
        taps = (torch.arange(self.kernel, device=x.device, dtype=x.dtype) - self.kernel // 2) / self.sigma
        line = (-taps.square() / 2).softmax(dim=0)
        channels = x.shape[1]
        return F.conv2d(x, line.outer(line).expand(channels, 1, -1, -1), padding=self.kernel // 2, groups=channels)

    def forward(self, x: Tensor) -> Tensor:
        local = self._blur(x.square()).clamp(min=0).sqrt()
        divisor = torch.maximum(local, local.mean(dim=(2, 3), keepdim=True)).clamp(min=self.threshold)
        return (x - self._blur(x)) / divisor
