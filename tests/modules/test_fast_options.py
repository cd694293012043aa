"""The options of the fast recipes, in every family."""

import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_sample_image

from modules.classifier import Classifier
from modules.custom import CustomNet
from modules.layers import GlobalMaxPool2d, PatchWhitening
from tests.support import COMPACT, CPU, DCTI, FAST, FMP, MAXOUT, checkpoint, finish, result, rows, start, tiny


def test_whitened_patches_are_uncorrelated_and_lose_nothing():
    photo = torch.tensor(load_sample_image("china.jpg")[::8, ::8] / 128 - 1).permute(2, 0, 1)[None]
    x, layer = photo + 0.3 * torch.randn_like(photo), PatchWhitening(3).double()
    layer.fit(x)
    out = layer(x)
    components = (out[0, :12] - out[0, 12:]).flatten(1).T
    torch.testing.assert_close(components.T @ components / len(components), torch.eye(12).double(), atol=0.01, rtol=0)
    patches = F.unfold(F.pad(x, (0, 1, 0, 1), mode="replicate"), 2)[0].T
    assert out.shape[2:] == x.shape[2:] and out.min() == 0
    torch.testing.assert_close(components @ torch.linalg.lstsq(components, patches).solution, patches)


@given(st.tuples(*[st.integers(1, 14)] * 4))
def test_the_global_maximum_equals_torchs(shape):
    x = torch.randn(shape, requires_grad=True)
    outputs = GlobalMaxPool2d()(x), F.adaptive_max_pool2d(x, 1).flatten(1)
    torch.testing.assert_close(*([out, *torch.autograd.grad(out.square().sum(), x)] for out in outputs))


@pytest.mark.parametrize("model", [FMP, MAXOUT, DCTI, COMPACT], ids=["fmp", "maxout", "dcti", "compact"])
def test_every_family_learns_with_them_all(app, model):
    wider = {
        "FMPNet": ["--model.width=12"],
        "DCTINet": ["--model.width=8", "--model.dropout=[0, 0, 0, 0, 0]"],
        "MaxoutNet": ["--model.max_norm=null"],
    }
    flags = wider.get(model["class_path"].rpartition(".")[2], [])
    app(*tiny(model, 5), *FAST, *flags, "--data.batch_size=64", "--data.augment.crop=0", "--run_dir=run")
    assert result("run")["test/error"] < 0.2


def test_the_loss_is_smoothed_and_images_grow_in_equal_parts(app, monkeypatch):
    seen, forward, step = [], Classifier.forward, Classifier.training_step
    monkeypatch.setattr(
        Classifier, "forward", lambda self, x: seen.append([x.shape[2], forward(self, x)]) or seen[-1][1]
    )
    monkeypatch.setattr(Classifier, "training_step", lambda self, b, i: (step(self, b, i), seen[-1].append(b[1]))[0])
    flags = ["--model.train_scales=[0.5, 0.75, 1]", "--model.label_smoothing=0.3", "--trainer.log_every_n_steps=1"]
    app(*tiny(COMPACT, 3), *flags, "--run_dir=run")
    assert [side for side, *_ in seen] == [4] * 5 + [6] * 5 + [8] * 5
    _, logits, labels = seen[0]
    expected = -((0.7 * F.one_hot(labels, 10) + 0.03) * logits.log_softmax(1)).sum(1).mean()
    assert rows("run")[0]["train/loss"] == pytest.approx(expected.item(), rel=1e-5)
    assert "only one image size" in app.fails(*tiny(FMP), flags[0])
    assert "run's length" in app.fails(*tiny(COMPACT, -1), flags[0])
    assert "patience" in app.fails(*tiny(COMPACT), flags[0], "--patience=1")


@pytest.mark.parametrize("batch_size", [64, 700])
def test_schedules_reach_their_end_from_a_checkpoint_with_another_batch_size(app, monkeypatch, batch_size):
    sides, forward = [], Classifier.forward
    monkeypatch.setattr(Classifier, "forward", lambda self, x: sides.append(x.shape[2]) or forward(self, x))
    app(*tiny(COMPACT, 2), *FAST, "--model.train_scales=[0.5, 1]", "--run_dir=first")
    further = [f"--data.batch_size={batch_size}", "--trainer.max_epochs=5", "--trainer.log_every_n_steps=1"]
    app("fit", "--ckpt_path=first/checkpoints/last.ckpt", *further, "--run_dir=run", *CPU)
    steps, rates = result("run")["steps"], [row["train/lr"] for row in rows("run") if "train/lr" in row]
    assert sides[-1] == 8 and rates[-1] == pytest.approx(0.1 * 0.5 / steps / 0.9, rel=1e-4)


def test_ranks_share_one_whitening():
    watch = json.dumps([{"class_path": "tests.app.watch.Watch"}])
    finish(start(*tiny(COMPACT, 1), *FAST, "--trainer.devices=2", f"--trainer.callbacks={watch}", "--run_dir=run"))
    stored = checkpoint("run")["state_dict"]["net.whitening.filters"]
    assert stored.any() and all(
        np.array_equal(torch.load(f"state-{n}.pt")["net.whitening.filters"], stored) for n in (0, 1)
    )


def test_a_net_of_ones_own_is_tried_at_each_scale():
    net = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.LazyLinear(3))
    with pytest.raises(ValueError, match=r"\(2, 1, 6, 6\), which train_scales"):
        CustomNet(net, image_shape=(1, 8, 8), num_classes=3, train_scales=(0.75, 1))
