import math
from collections import Counter
from fractions import Fraction

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from modules.layers import regions

CPU = torch.device("cpu")
sizes = st.integers(2, 120).flatmap(lambda n: st.tuples(st.just(n), st.integers(1, n - 1)))


def step_strings(sequence, windows="disjoint", n=25, m=18):
    spans = regions.fractional_regions(n, m, sequence, windows, 4000, CPU).spans
    return Counter("".join(map(str, steps)) for steps in (spans[..., 1] - spans[..., 0]).tolist())


def test_the_papers_25_to_18_sequences():
    seen = step_strings("pseudorandom")
    assert len(seen) == 18
    assert {"112112121121211212", "212112121121121211", "211211212112121121"} <= set(seen)
    assert "211112112211112122" not in seen  # the paper's random example


def test_random_steps_are_a_uniform_shuffle():
    seen = step_strings("random", n=7, m=5)
    assert len(seen) == math.comb(5, 2)
    assert all(sorted(steps) == list("11122") and 320 < count < 480 for steps, count in seen.items())


@given(sizes, st.fractions(0, Fraction(999, 1000), max_denominator=1000))
def test_integer_boundaries_equal_the_formula(size, u):
    n, m = size
    alpha = Fraction(n, m)
    expected = [math.floor(alpha * (i + u)) - math.floor(alpha * u) for i in range(m + 1)]
    assert regions.pseudorandom_boundaries(n, m, torch.tensor([[math.floor(n * u)]]))[0].tolist() == expected


@pytest.mark.parametrize("sequence", ["random", "pseudorandom"])
@pytest.mark.parametrize("windows", ["overlapping", "disjoint", "extended"])
@given(sizes)
def test_windows_cover_the_input_in_legal_steps(sequence, windows, size):
    n, m = size
    drawn = regions.fractional_regions(n, m, sequence, windows, 4, CPU)
    for spans in drawn.spans.tolist():
        cells = [cell for start, end in spans for cell in range(start, end)]
        widths, steps = {b - a for a, b in spans}, {b[0] - a[0] for a, b in zip(spans, spans[1:], strict=False)}
        assert len(spans) == m and set(cells) == set(range(n)) and max(widths) <= drawn.widest
        if windows == "overlapping":
            assert widths == {max(2, math.ceil(n / m))}
            assert not steps or (min(steps) >= 1 and max(steps) - min(steps) <= 1)
        else:
            assert steps <= {n // m, math.ceil(n / m)}
            assert len(cells) == n + (m - 1) * (windows == "extended")


@pytest.mark.parametrize("n, ratio, m", [(93, 2 ** (1 / 3), 74), (35, 2**0.5, 25), (3, 1.01, 2), (3, 50, 1)])
def test_output_size_rounds_to_nearest(n, ratio, m):
    assert regions.output_size(n, ratio) == m
