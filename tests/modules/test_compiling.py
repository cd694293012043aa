"""What CUDA graphs need of a training step, checked without a GPU."""

import pytest
import torch
import torch.nn.functional as F

from modules.compact import CompactNet
from modules.dcti import DCTINet
from modules.fmp import FMPNet
from modules.maxout import MaxoutNet
from tests.support import MAXOUT, result, tiny

NETS = {
    "fmp": lambda **data: FMPNet(width=4, depth=3, dropout=0.5, sequence="random", **data),
    "maxout": lambda **data: MaxoutNet(conv=MAXOUT["init_args"]["conv"], dense=MAXOUT["init_args"]["dense"], **data),
    "dcti": lambda **data: DCTINet(width=2, pooling="fmp", **data),
    "compact": lambda **data: CompactNet(blocks=((4, 4),), whiten=True, **data),
}


@pytest.mark.parametrize("family", NETS)
def test_a_net_compiles_as_one_graph(family):
    model, x = NETS[family](image_shape=(3, 12, 12), num_classes=5), torch.randn(4, 3, 12, 12)
    torch.compile(model.net, fullgraph=True, backend="aot_eager")(x).square().sum().backward()
    assert all(p.grad is not None for p in model.parameters())


@pytest.mark.parametrize("family", NETS)
def test_a_step_reads_no_value_on_the_host(family):
    """A tensor on the meta device has no values, so reading one raises."""
    model = NETS[family](image_shape=(3, 12, 12), num_classes=5).to("meta")
    F.cross_entropy(model(torch.empty(4, 3, 12, 12, device="meta")), torch.zeros(4, device="meta").long()).backward()
    assert all(p.grad.is_meta for p in model.parameters())


def test_fit_trains_through_the_compiler(app, monkeypatch):
    graphs, compile_ = [], torch.compile
    monkeypatch.setattr(torch, "compile", lambda f, mode: compile_(f, backend=lambda g, _: graphs.append(g) or g))
    app(*tiny(epochs=1), "--model.compile_mode=default", "--data.val_size=68", "--run_dir=run")
    assert len(graphs) == 1 and result("run")["steps"] == 5
