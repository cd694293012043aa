import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn import metrics
from torch import nn
from torchmetrics.functional.classification import multiclass_calibration_error

from modules.custom import CustomNet
from modules.dcti import DCTINet
from modules.ensemble import Ensemble
from modules.fmp import FMPNet
from modules.layers import shared_draws
from modules.maxout import MaxoutNet
from modules.metrics import EnsembleReport

SHAPES = {"image_shape": (1, 12, 12), "num_classes": 7}


@pytest.fixture
def net():
    net = FMPNet(width=4, depth=4, **SHAPES).net.eval().requires_grad_(False)
    net.output.weight *= 30
    return net


@pytest.fixture
def x():
    return torch.randn(60, 1, 12, 12)


def members(net, x, passes, seed=5):
    out = []
    for index in range(passes):
        with shared_draws(net, seed, index):
            out.append(net(x).softmax(dim=1))
    return torch.stack(out)


def test_averages_equal_their_definitions(net, x):
    p = members(net, x, 6)
    mean, geometric, vote = (Ensemble(6, 5, average)(net, x) for average in ("mean", "geometric", "vote"))
    assert len(p.argmax(2).unique(dim=0)) > 1
    torch.testing.assert_close(mean.log_probabilities.exp(), p.mean(0))
    torch.testing.assert_close(geometric.log_probabilities, p.log().mean(0).log_softmax(1))
    assert torch.equal(mean.by_size, p.cumsum(0).argmax(2)) and torch.equal(mean.by_pass, p.argmax(2))
    assert torch.equal(vote.by_size[-1], (F.one_hot(p.argmax(2), 7).sum(0) + p.mean(0) / 2).argmax(1))


def test_views_leave_the_single_pass_unaltered(net, x):
    down, up = (x[:, :, cells][..., cells] for cells in ([2, 1, *range(10)], [*range(2, 12), 10, 9]))
    p = torch.stack([members(net, view, 2) for image in (x, down, up) for view in (image, image.flip(3))])
    prediction = Ensemble(2, 5, flip=True, shift=2)(net, x)
    torch.testing.assert_close(prediction.log_probabilities.exp(), p.mean((0, 1)))
    assert torch.equal(prediction.by_pass, p[0].argmax(2))


@pytest.mark.parametrize("average", ["mean", "geometric", "vote"])
def test_an_image_leaves_the_ensemble_once_it_is_settled(net, x, average):
    wholes = [Ensemble(passes, 5, average)(net, x) for passes in range(1, 7)]
    leads = torch.stack([-whole.log_probabilities.exp().topk(2).values.diff()[:, 0] for whole in wholes])
    margin, sizes = float(leads[0].quantile(0.71)), []
    net.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    selective = Ensemble(6, 5, average, margin=margin)(net, x)
    needed = [next((n for n in range(6) if lead[n] >= margin), 5) for lead in leads.T]
    assert len(set(needed)) > 2 and sizes == [sum(last >= n for last in needed) for n in range(6)]
    for image, last in enumerate(needed):
        torch.testing.assert_close(selective.log_probabilities[image], wholes[last].log_probabilities[image])
        assert selective.by_size[-1, image] == wholes[last].by_size[-1, image]
        assert selective.by_pass[:, image].tolist() == wholes[last].by_pass[:, image].tolist() + [-1] * (5 - last)
    labels, report = torch.arange(60) % 7, EnsembleReport(7, 6, selective=True)
    report.update(selective, labels, torch.arange(60))
    assert report.compute()["error_single_pass"] == int((wholes[0].by_pass != labels).sum()) / 60


@pytest.mark.parametrize("sampled_dropout", [False, True])
def test_an_image_does_not_depend_on_its_batch(net, x, sampled_dropout):
    if sampled_dropout:
        net = MaxoutNet(dense=[{"units": 9, "pieces": 2}], sample_dropout=True, **SHAPES).net.eval()
    whole = Ensemble(3)(net, x).log_probabilities
    torch.testing.assert_close(whole, torch.cat([Ensemble(3)(net, part).log_probabilities for part in x.split(7)]))
    assert not torch.equal(whole, Ensemble(3, seed=1)(net, x).log_probabilities)


def test_evaluation_is_float32_under_autocast(net, x):
    with torch.autocast("cpu", torch.bfloat16):
        under_autocast = Ensemble(2)(net, x).log_probabilities
    assert torch.equal(under_autocast, Ensemble(2)(net, x).log_probabilities)


def test_only_random_nets_run_many_passes():
    foreign = nn.Sequential(nn.FractionalMaxPool2d(2, 8), nn.Flatten(), nn.LazyLinear(7))
    nets = [
        (DCTINet(width=2, **SHAPES), 1),
        (DCTINet(width=2, pooling="stochastic", **SHAPES), 1),
        (DCTINet(width=2, pooling="fmp", **SHAPES), 12),
        (FMPNet(width=2, depth=3, pooling="max2x2", dropout=0.5, **SHAPES), 1),
        (MaxoutNet(**SHAPES), 1),
        (MaxoutNet(sample_dropout=True, **SHAPES), 12),
        (CustomNet(foreign, **SHAPES), 12),
    ]
    assert [model.eval().ensemble(12).passes for model, _ in nets] == [passes for _, passes in nets]


def test_the_report_equals_independent_metrics(net, x):
    labels, report = torch.randint(7, (60,)), EnsembleReport(7, 4)
    for part in torch.arange(60).split(17):
        report.update(Ensemble(4, 5)(net, x[part]), labels[part], part)
    figures, each = report.compute(), members(net, x, 4)
    p, answers = each.mean(0), each.mean(0).argmax(1)
    assert figures["count"] == 60 and figures["passes"] == 4
    assert figures["error"] == pytest.approx(1 - metrics.accuracy_score(labels, answers))
    assert figures["error_single_pass"] == pytest.approx((each.argmax(2) != labels).float().mean())
    assert figures["error_by_passes"] == pytest.approx((each.cumsum(0).argmax(2) != labels).float().mean(1).tolist())
    assert figures["top5_error"] == pytest.approx(1 - metrics.top_k_accuracy_score(labels, p, k=5))
    assert figures["nll"] == pytest.approx(F.nll_loss(p.log(), labels).item(), rel=1e-5)
    assert figures["calibration_error"] == pytest.approx(
        multiclass_calibration_error(p, labels, 7, 15).item(), abs=1e-6
    )
    assert figures["confusion"] == metrics.confusion_matrix(labels, answers).tolist()
    np.testing.assert_allclose(figures["class_accuracy"], metrics.recall_score(labels, answers, average=None))
    wrong = [i for i in p[range(60), labels].argsort().tolist() if answers[i] != labels[i]]
    assert [mistake["position"] for mistake in figures["worst_mistakes"]] == wrong[:32]
