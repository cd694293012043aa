import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from modules import muon
from modules.muon import Muon, orthogonalised


@given(st.integers(1, 20), st.integers(1, 20), st.integers(1, 5))
def test_orthogonalising_applies_the_quintic_to_each_singular_value(rows, columns, steps):
    matrix = torch.randn(rows, columns, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    left, values, right = torch.linalg.svd(matrix, full_matrices=False)
    values = values / values.norm()
    for _ in range(steps):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(muon, "has_bfloat16", lambda _: False)
        torch.testing.assert_close(orthogonalised(matrix, steps), left * values @ right)


def test_filters_follow_torchs_muon_and_the_rest_its_adamw():
    net = nn.Sequential(nn.Conv2d(5, 8, 3), nn.Linear(4, 3)).to(memory_format=torch.channels_last)
    stock, matrix = copy.deepcopy(net), nn.Parameter(net[0].weight.detach().flatten(1).clone())
    ours = Muon(net.parameters(), lr=0.1, momentum=0.7, dense_lr=0.01, bias_lr=0.03, weight_decay=0.5)
    biases = {"params": [stock[0].bias, stock[1].bias], "lr": 0.03, "weight_decay": 0}
    adam = torch.optim.AdamW([{"params": [stock[1].weight]}, biases], 0.01, (0.85, 0.95), weight_decay=0.5)
    torchs = torch.optim.Muon([matrix], 0.1, weight_decay=0, momentum=0.7, ns_steps=3)
    for _ in range(4):
        for mine, theirs in zip(net.parameters(), stock.parameters(), strict=True):
            mine.grad = theirs.grad = torch.randn_like(mine)
        matrix.grad = net[0].weight.grad.flatten(1).clone()
        matrix.data *= 8**0.5 / matrix.data.norm()
        for optimizer in ours, adam, torchs:
            optimizer.step()
        ours.load_state_dict(ours.state_dict())
    assert (net[0].weight.flatten(1) - matrix).norm() < 0.01 * matrix.norm()  # torch's works in bfloat16
    torch.testing.assert_close(list(net.parameters())[1:], list(stock.parameters())[1:])
