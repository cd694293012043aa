"""Half-widths of 95% intervals over seeds. One seed gives none."""

import math
import statistics
from collections.abc import Sequence

from scipy.special import stdtrit


def _variance_of_mean(values: Sequence[float]) -> float:
    return statistics.variance(values) / len(values) if len(values) > 1 else math.nan


def mean_interval(values: Sequence[float]) -> float | None:
    """Student's."""
    return float(stdtrit(len(values) - 1, 0.975)) * math.sqrt(_variance_of_mean(values)) if len(values) > 1 else None


def difference_interval(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Welch's, for the difference of two means. Without any spread there is none."""
    a, b = _variance_of_mean(first), _variance_of_mean(second)
    if not a + b > 0:
        return None
    freedom = (a + b) ** 2 / (a**2 / (len(first) - 1) + b**2 / (len(second) - 1))
    return float(stdtrit(freedom, 0.975)) * math.sqrt(a + b)
