"""Runs torch's batch norm layer and the activation after it as one kernel."""

from torch import Tensor, nn

from modules.kernels import SMALL


def run_norm(norm: nn.BatchNorm2d, layers: list[nn.Module], x: Tensor) -> Tensor:
    """Apply `norm` on the CPU, and take the first of `layers` off if the kernel has applied it too."""
    usual = norm.training and norm.affine and norm.track_running_stats and norm.momentum is not None
    if not (usual and x.dtype == norm.weight.dtype and x.numel() >= max(SMALL, 2 * x.shape[1])):
        return norm(x)
    from modules.kernels.batch_norm import HARDSWISH, batch_norm  # Numba loads only where it is used

    match layers:
        case [nn.ReLU(), *_]:
            slope = 0.0
        case [nn.LeakyReLU(negative_slope=slope), *_] if 0 <= slope < 1:
            pass
        case [nn.Hardswish(), *_]:
            slope = HARDSWISH
        case _:
            slope = 1.0
    del layers[: slope != 1]
    out, mean, variance = batch_norm(x, norm.weight, norm.bias, norm.eps, float(slope))
    count, (running_mean, running_variance, batches) = x.numel() // x.shape[1], norm.buffers()
    running_mean.lerp_(mean, norm.momentum or 0)
    running_variance.lerp_(variance * (count / (count - 1)), norm.momentum or 0)
    batches.add_(1)
    return out
